"""The metadata terms of format 1 generations. Indexes store them, so they never change.

Numbers are float64, and only JSON and ISO 8601 spellings are numbers and dates.
"""

import math
import re
import struct
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from plait.backends.metadata_encoding import (
    DATE_TAG,
    NUMBER_TAG,
    encode_boolean_term,
    encode_term_prefix,
    encode_text_term,
    iter_metadata_nodes,
)
from plait.backends.value_parsing import parse_iso_datetime

#: From this magnitude on, distinct integers can have the same number term.
MIN_INEXACT_INTEGER = 2**53
_NUMBER_PATTERN = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def encode_metadata_terms(metadata: Mapping[str, Any]) -> list[str]:
    """Return the distinct format 1 terms to index for `metadata`."""
    return list(
        dict.fromkeys(
            term for path, value in iter_metadata_nodes(metadata) for term in _encode_value_terms(path, value)
        )
    )


def encode_exists_term(path: str) -> str:
    return encode_term_prefix(path, "e")


def encode_number_key(number: float) -> str:
    # Adding 0.0 makes -0.0 equal to 0.0.
    [bits] = struct.unpack(">Q", struct.pack(">d", number + 0.0))
    return f"{bits ^ (2**64 - 1) if bits >> 63 else bits | 2**63:016x}"


def encode_date_key(timestamp: datetime) -> str:
    return f"{(timestamp - _EPOCH) // timedelta(microseconds=1) + 2**63:016x}"


def is_text(value: object) -> bool:
    """Return whether the scalar `value` has only its exists term and its text term."""
    return len(list(_encode_value_terms("", value))) == 2


def _encode_value_terms(path: str, value: Any) -> Iterator[str]:
    yield encode_exists_term(path)
    if isinstance(value, Mapping):
        return
    text = str(value).lower() if isinstance(value, bool) else str(value)
    yield encode_text_term(path, text)
    if text.lower() in ("true", "false"):
        yield encode_boolean_term(path, text.lower() == "true")
    elif _NUMBER_PATTERN.fullmatch(text.strip()) and math.isfinite(number := float(text.strip())):
        yield encode_term_prefix(path, NUMBER_TAG) + encode_number_key(number)
    elif timestamp := parse_iso_datetime(text.strip()):
        yield encode_term_prefix(path, DATE_TAG) + encode_date_key(timestamp)
