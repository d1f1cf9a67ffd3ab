"""Numeric and date fields as arrays of floats, for the stages that rank by them."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from plait.backends.base import IndexGeneration
from plait.backends.documents import StoredDocument
from plait.backends.metadata_encoding import iter_metadata_values
from plait.backends.value_parsing import DATE_KINDS, NUMBER_KINDS, parse_scalar
from plait.errors import InputError, UnsupportedError
from plait.search.fields import create_value_reader

type _ValueReader = Callable[[Mapping[str, Any]], Sequence[float | datetime]]
#: Creating a reader takes a round trip, and a write rarely changes a field's type.
_READER_TTL_SECONDS = 5
#: Each field's reader, after its expiry time. It holds only fields that exist.
_reader_cache: WeakKeyDictionary[IndexGeneration, dict[str, tuple[float, _ValueReader]]] = WeakKeyDictionary()


class FieldValues(NamedTuple):
    """One field's value in each of several documents."""

    #: Dates are Unix times in seconds, and missing values are NaN.
    values: np.ndarray
    has_dates: bool


def read_field_values(
    generation: IndexGeneration, field: str, ids: Sequence[str], documents: Iterable[StoredDocument]
) -> FieldValues:
    """Return the greatest value of `field` for each of `ids`, whose documents are among `documents`.

    Raises:
        InputError: No document of `generation` has a number or a date in `field`, or they are ambiguous.
    """
    read_values = _get_value_reader(generation, field)
    values = {
        document.version.id: max(read_values(document.metadata), default=None) for document in documents
    }
    return FieldValues(
        np.array([_convert_to_float(values.get(id)) for id in ids]),
        has_dates=any(isinstance(value, datetime) for value in values.values()),
    )


def validate_numeric_field(generation: IndexGeneration, field: str) -> None:
    """Raise `InputError` if `read_field_values` cannot read `field`."""
    _get_value_reader(generation, field)


def list_numeric_fields(
    generation: IndexGeneration, documents: Iterable[StoredDocument], max_count: int
) -> list[str]:
    """Return the readable fields in which `documents` have the most numbers or dates, and little text."""
    margins: Counter[str] = Counter()
    numeric_kinds = NUMBER_KINDS | DATE_KINDS
    for document in documents:
        for field, value in dict(iter_metadata_values(document.metadata)).items():
            margins[field] += 1 if parse_scalar(value).kind in numeric_kinds else -1
    fields = []
    for field in sorted(+margins, key=lambda field: (-margins[field], field))[:max_count]:
        with suppress(InputError, UnsupportedError):
            validate_numeric_field(generation, field)
            fields.append(field)
    return fields


def _get_value_reader(generation: IndexGeneration, field: str) -> _ValueReader:
    readers, now = _reader_cache.setdefault(generation, {}), time.monotonic()
    if field not in readers or readers[field][0] < now:
        readers[field] = now + _READER_TTL_SECONDS, create_value_reader(generation, field)
    return readers[field][1]


def _convert_to_float(value: float | datetime | None) -> float:
    if value is None:
        return np.nan
    if isinstance(value, datetime):
        return value.timestamp()
    # An integer may exceed the range of a float.
    return float(max(-sys.float_info.max, min(value, sys.float_info.max)))
