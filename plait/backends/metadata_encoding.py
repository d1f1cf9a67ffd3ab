"""Metadata as terms of one keyword field.

A term is a field's path, a tag and a value, encoded so that terms sort in the order of their values. Any
number of keys then fits one mapping, a key's type may differ between documents, and a filter matches the
same documents on every backend, because backends only compare strings.

In format 2 a value has three terms, or four if it is ambiguous:

    =f<path>=<kind>     the field's name and the `ValueKind`; also the evidence for the field's convention
    <path>=s<text>      the spelling, for equality and facets
    <path>=<tag><key>   the sort key of each reading
"""

import hashlib
import unicodedata
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

from plait.backends.value_parsing import DATE_KINDS, Number, ValueKind, parse_scalar

TEXT_TAG = "s"
FOLDED_TEXT_TAG = "t"
BOOLEAN_TAG = "b"
NUMBER_TAG = "n"
DATE_TAG = "d"
#: The tags of an ambiguous value, in the order of `ParsedValue.readings`.
AMBIGUOUS_NUMBER_TAGS = ("p", "q")
AMBIGUOUS_DATE_TAGS = ("x", "y")
#: No tag is "c", "f" or "o", so the terms of a field with an empty name never collide with such prefixes.
FIELD_TERM_PREFIX = "=f"
#: Sorts after the key of every number, date and boolean.
RANGE_UPPER_BOUND = "g"

#: Longer paths and values are replaced by their digest; engines limit the length of a term.
_MAX_LITERAL_CHARACTERS = 200
_MAX_SORT_KEY_CHARACTERS = 64
#: Up to this magnitude, an integral float is the integer that it equals.
_MAX_INTEGRAL_FLOAT = 2.0**64
_MIN_DATETIME = datetime.min.replace(tzinfo=UTC)
_DIGIT_COMPLEMENTS = str.maketrans("0123456789", "9876543210")


def encode_metadata_terms(metadata: Mapping[str, Any]) -> list[str]:
    """Return the distinct format 2 terms to index for `metadata`."""
    return list(
        dict.fromkeys(
            term for path, value in iter_metadata_nodes(metadata) for term in _encode_value_terms(path, value)
        )
    )


def iter_metadata_nodes(metadata: Mapping[str, Any], path_prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each object and scalar in `metadata` with its dotted path. A list's elements share its path."""
    for key, member in metadata.items():
        path, pending = f"{path_prefix}{key}", [member]
        while pending:
            if isinstance(value := pending.pop(), list | tuple):
                pending += reversed(value)
            elif value is not None:
                yield path, value
                if isinstance(value, Mapping):
                    yield from iter_metadata_nodes(value, f"{path}.")


def iter_metadata_values(metadata: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each scalar in `metadata` with its dotted path. A list's elements share its path."""
    return (node for node in iter_metadata_nodes(metadata) if not isinstance(node[1], Mapping))


def parse_value(value: object) -> bool | int | float | datetime | str:
    """Return the reading of a scalar that needs no knowledge of its field, or else its text.

    "1.250" is 1.25, whereas "1,250" and "03/04/2024" remain text. A datetime always has a time zone.
    """
    parsed = parse_scalar(value)
    if len(parsed.readings) == 1 or parsed.kind is ValueKind.AMBIGUOUS_POINT_NUMBER:
        return parsed.readings[0]
    return str(value)


@lru_cache(maxsize=4096)
def encode_term_prefix(path: str, type_tag: str) -> str:
    """Percent-encode `path`, so that prefixes are unambiguous and safe in tantivy's query syntax."""
    return f"{hash_if_long(quote(path, safe=''))}={type_tag}"


def encode_field_term(path: str, kind: ValueKind) -> str:
    return FIELD_TERM_PREFIX + encode_term_prefix(path, kind)


def decode_field_term(term: str) -> tuple[str, ValueKind]:
    """Return the arguments of `encode_field_term`. A long path remains its digest."""
    path, _, kind = term.removeprefix(FIELD_TERM_PREFIX).partition("=")
    return unquote(path), ValueKind(kind)


def encode_text_term(path: str, text: str) -> str:
    return encode_term_prefix(path, TEXT_TAG) + hash_if_long(text)


def encode_boolean_term(path: str, value: bool) -> str:
    return encode_term_prefix(path, BOOLEAN_TAG) + str(int(value))


def encode_number_key(number: Number) -> str:
    """Return a key that orders integers of any size and floats together, exactly.

    The key is a code for the sign and the decimal exponent, then the significant digits. A negative number's
    digits are complemented, and end in a letter so that fewer digits sort later.
    """
    if not number:
        return "4"
    mantissa, _, exponent = f"{Decimal(format_number(abs(number))):e}".partition("e")
    digits = mantissa.replace(".", "").rstrip("0")
    if number > 0:
        return f"{5500 + int(exponent)}{digits}"
    return f"{3500 - int(exponent)}{digits.translate(_DIGIT_COMPLEMENTS)}a"


def encode_date_key(timestamp: datetime) -> str:
    """Return a key that orders datetimes: seconds, then any microseconds, in hexadecimal."""
    # The added day keeps the earliest time of every zone positive.
    seconds, fraction = divmod(timestamp - _MIN_DATETIME + timedelta(days=1), timedelta(seconds=1))
    return f"{seconds:010x}{fraction.microseconds:05x}" if fraction else f"{seconds:010x}"


def format_number(number: Number) -> str:
    """Return one spelling for equal integers and floats."""
    is_integral = isinstance(number, float) and number.is_integer() and abs(number) <= _MAX_INTEGRAL_FLOAT
    return str(int(number) if is_integral else number)


def hash_if_long(text: str) -> str:
    return text if len(text) <= _MAX_LITERAL_CHARACTERS else hashlib.sha256(text.encode()).hexdigest()


def _encode_value_terms(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield encode_field_term(path, ValueKind.OBJECT)
        return
    kind, readings, *_ = parse_scalar(value)
    yield encode_field_term(path, kind)
    if kind is ValueKind.BOOLEAN:
        yield encode_text_term(path, str(readings[0]).lower())
        yield encode_boolean_term(path, bool(readings[0]))
        return
    text = format_number(value) if isinstance(value, float) else str(value)
    yield encode_text_term(path, text)
    if not readings:
        yield encode_term_prefix(path, FOLDED_TEXT_TAG) + _encode_text_key(text)
        return
    tags: tuple[str, ...]
    if kind in DATE_KINDS:
        tags = AMBIGUOUS_DATE_TAGS if len(readings) > 1 else (DATE_TAG,)
    else:
        tags = AMBIGUOUS_NUMBER_TAGS if len(readings) > 1 else (NUMBER_TAG,)
    for tag, reading in zip(tags, readings, strict=True):
        key = encode_date_key(reading) if isinstance(reading, datetime) else encode_number_key(reading)
        yield encode_term_prefix(path, tag) + key


def _encode_text_key(text: str) -> str:
    """Return a key that orders texts by their start, ignoring case and accents."""
    key = text.lstrip()[:_MAX_SORT_KEY_CHARACTERS]
    if not key.isascii():
        decomposed = unicodedata.normalize("NFKD", key)
        key = "".join(character for character in decomposed if not unicodedata.combining(character))
    return key.casefold()
