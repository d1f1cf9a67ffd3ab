"""Converts a value of any source to an id, a text, a vector or JSON metadata.

Every function raises `InvalidFieldError` for a value that it cannot convert.
"""

import datetime
import math
import numbers
import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

from plait.formats.readers.base import (
    MAX_NESTING_DEPTH,
    MAX_RECORD_CHARACTERS,
    NESTING_TOO_DEEP_MESSAGE,
    RECORD_TOO_LONG_MESSAGE,
    InvalidFieldError,
)
from plait.formats.readers.json_decoding import FloatLiteral

_FLOAT32_MAX = 3.4028234663852886e38
_MAX_EXACT_FLOAT_INTEGER = 2**53
#: A long number as a spreadsheet saves it, such as 8.85909E+11.
_SCIENTIFIC_NOTATION_PATTERN = re.compile(r"\s*\d(?:[.,]\d+)?[eE]\+\d\d\s*")


def validate_text(text: str) -> str:
    """Return `text` if it is within `MAX_RECORD_CHARACTERS` and can be encoded as UTF-8."""
    if len(text) > MAX_RECORD_CHARACTERS:
        raise InvalidFieldError(RECORD_TOO_LONG_MESSAGE)
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            context = text[max(0, error.start - 15) : error.start + 15]
            raise InvalidFieldError(
                f"the text is not valid UTF-8 near {context!r}; save it as UTF-8"
            ) from None
    return text


def coerce_json(value: Any, depth: int = 0) -> Any:
    """Return `value` in JSON types, or None for a missing value. `depth` counts enclosing containers."""
    if isinstance(value, str):
        return validate_text(str.__str__(value))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        # Engines and JSON libraries support only 64 bits; a string of digits is lossless.
        return int(value) if -(2**63) <= value < 2**63 else str(Decimal(value))
    if isinstance(value, Decimal) and _is_long_integer(value):
        return coerce_json(int(value))
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        return _coerce_container(value, depth + 1)
    return _coerce_other_type(value, depth)


def _is_long_integer(value: Decimal) -> bool:
    """Return whether `value` is an integer that a float would round, as in a database's DECIMAL(20, 0)."""
    return math.isfinite(value) and abs(value) > _MAX_EXACT_FLOAT_INTEGER and value == int(value)


def _coerce_container(container: Any, depth: int) -> Any:
    if depth > MAX_NESTING_DEPTH:
        raise InvalidFieldError(NESTING_TOO_DEEP_MESSAGE)
    if isinstance(container, Mapping):
        members = ((validate_text(str(key)), coerce_json(value, depth)) for key, value in container.items())
        return {key: value for key, value in members if value is not None}
    if isinstance(container, set | frozenset):
        container = sorted(container, key=str)
    return [value for item in container if (value := coerce_json(item, depth)) is not None]


def _coerce_other_type(value: Any, depth: int) -> Any:
    # Types are compared by name, so that neither pandas nor NumPy has to be imported.
    type_name = type(value).__name__
    if type_name in ("NAType", "NaTType"):
        return None
    if type_name == "datetime64":
        return coerce_json(value.astype("datetime64[us]").item() if "n" in value.dtype.str else value.item())
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta | UUID | PurePath):
        return validate_text(str(value))
    if isinstance(value, bytes):
        return validate_text(value.decode("utf-8-sig", "surrogateescape"))
    if hasattr(value, "tolist") and type(native_value := value.tolist()) is not type(value):
        return coerce_json(native_value, depth)
    if isinstance(value, numbers.Real):
        return coerce_json(float(value))
    raise InvalidFieldError(f"a value of type {type_name} cannot be stored; convert it to text or a number")


def coerce_id(value: Any) -> str | None:
    """Return an id in its source spelling, or None for a missing or blank value."""
    if isinstance(value, FloatLiteral):
        return value.literal
    value = coerce_json(value)
    if isinstance(value, list | dict | bool):
        raise InvalidFieldError(f"an id must be text or a number, got {str(value)[:40]}")
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # pandas converts an integer column with a missing value to floats.
    return None if value is None or not str(value).strip() else str(value)


def is_rounded_code(value: Any) -> bool:
    """Return whether an id or a code has been through a floating-point format that drops digits."""
    if isinstance(value, float) and _MAX_EXACT_FLOAT_INTEGER <= abs(value) < math.inf:
        return True
    text = value.literal if isinstance(value, FloatLiteral) else value
    return isinstance(text, str) and "+" in text and bool(_SCIENTIFIC_NOTATION_PATTERN.fullmatch(text))


def coerce_text(value: Any) -> str:
    """Return a title or a text. The elements of a list are joined as paragraphs."""
    if type(value) is str:
        return validate_text(value)
    if isinstance(value, FloatLiteral):
        return value.literal
    value = coerce_json(value)
    if isinstance(value, dict):
        raise InvalidFieldError(f"expected text, found an object with the keys {str(list(value))[:80]}")
    if isinstance(value, list):
        return validate_text("\n\n".join(map(coerce_text, value)))
    return "" if value is None else str(value)


def coerce_vector(value: Any) -> list[float] | None:
    """Return the numbers of a list, an array or a CSV cell, or None for a missing or empty value."""
    if isinstance(value, str):
        value = value.strip("[] \r\n").replace(",", " ").split()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if not hasattr(value, "__len__") and coerce_json(value) is None:
        return None
    try:
        vector = list(map(float, value))
    except TypeError, ValueError, OverflowError:
        raise InvalidFieldError("the vector is not a flat list of numbers") from None
    if not math.hypot(*vector) <= _FLOAT32_MAX:
        raise InvalidFieldError("the vector contains NaN, infinity or a number too large for float32")
    return vector or None


def coerce_trec_id(value: Any, id_type: str) -> str:
    """Return a required id, as in judgments and runs. `id_type` is "query" or "document"."""
    coerced_id = coerce_id(value)
    if coerced_id is None:
        raise InvalidFieldError(f"the {id_type} id is empty")
    return coerced_id


def coerce_trec_token(value: Any, id_type: str) -> str:
    """Return a required id that is valid in a file of whitespace-separated columns."""
    token = coerce_trec_id(value, id_type)
    if token.split() != [token]:
        raise InvalidFieldError(
            f"the {id_type} id {token!r} contains whitespace, which the TREC format does not allow"
        )
    if token == "#" and id_type == "query":
        raise InvalidFieldError("the query id '#' would start a comment in the TREC format")
    return token
