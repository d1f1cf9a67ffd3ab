"""Converts metadata to a form that its mapping accepts and indexes correctly. No I/O."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from plait.backends.cluster.dialects import Json
from plait.backends.cluster.metadata_fields import MetadataField, MetadataFields, ValueCounts, ValueTrait
from plait.backends.documents import encode_original_metadata
from plait.backends.value_parsing import NUMBER_KINDS, Number, ParsedValue, ValueKind, parse_scalar

#: The engines' default limit is 20 levels.
_MAX_PATH_SEGMENTS = 10
_MAX_KEY_CHARACTERS = 255
_MAX_EXACT_DOUBLE_INTEGER = 2**53
#: The spellings that the engines parse themselves.
_PLAIN_NUMBER_PATTERN = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_PLAIN_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)?)?", re.ASCII)
#: Java parses a size such as "10D" as 10, and a date field takes any number as an epoch time.
_JAVA_NUMBER_PATTERN = re.compile(r"\s*[+-]?(0x.*|[\d.]+(e[+-]?\d+)?[df]?)\s*", re.IGNORECASE)
_LEADING_ZERO_PATTERN = re.compile(r"0\d{1,17}", re.ASCII)


class MetadataConverter:
    """Converts the metadata of a batch for `fields`, and counts the values that may extend them."""

    def __init__(self, fields: MetadataFields) -> None:
        self._fields = fields
        self.counts_by_path: defaultdict[str, ValueCounts] = defaultdict(Counter)

    def build_source_fields(self, metadata: Mapping[str, Any]) -> Json:
        """Return `metadata` as fields of `_source`, with the original of each value that had to change."""
        converted = self._convert_object("", metadata)
        return {"metadata": converted, **encode_original_metadata(metadata, converted)}

    def _convert_object(self, path_prefix: str, members: Mapping[str, Any]) -> Json:
        return {
            key: converted
            for key, value in members.items()
            if self._accept_key(path_prefix, key)
            and (converted := self._convert_value(path_prefix + key, value)) is not None
        }

    def _accept_key(self, path_prefix: str, key: str) -> bool:
        """Return whether the engines accept `key`. They read its dots as nested objects."""
        segments = key.split(".")
        if (
            len(key) > _MAX_KEY_CHARACTERS
            or path_prefix.count(".") + len(segments) > _MAX_PATH_SEGMENTS
            or not (key.isprintable() and all(map(str.strip, segments)))
        ):
            return False
        return len(segments) == 1 or all(
            self._accept_object(path_prefix + ".".join(segments[:depth])) for depth in range(1, len(segments))
        )

    def _accept_object(self, path: str) -> bool:
        if field := self._fields.get(path):
            return field.type == "object"
        self.counts_by_path[path][ValueKind.OBJECT] += 1
        return True

    def _convert_value(self, path: str, value: Any) -> Any:
        """Return None to omit `value`. That includes empty containers, which `_source.excludes` may drop."""
        if isinstance(value, list | tuple):
            return [
                item for member in value if (item := self._convert_value(path, member)) is not None
            ] or None
        if isinstance(value, dict):
            return (self._convert_object(f"{path}.", value) or None) if self._accept_object(path) else None
        field = self._fields.get(path)
        if value is None or (field and field.type == "object"):
            return None
        if field and field.type == "keyword":
            return value
        parsed, counts = parse_scalar(value), self.counts_by_path[path]
        counts[parsed.kind] += 1
        if field is None:
            if trait := _find_trait(value, parsed):
                counts[trait] += 1
            return value
        reading = _select_reading(parsed, field)
        converted = _convert_scalar(value, reading, field.type)
        if converted is not None:
            if (
                field.type == "double"
                and isinstance(reading, int)
                and abs(reading) > _MAX_EXACT_DOUBLE_INTEGER
            ):
                counts[ValueTrait.MISMATCH] += 1
            return converted
        # OpenSearch has no `ignore_malformed` for booleans.
        if field.type == "boolean" or not isinstance(value, str):
            return None
        if field.type != "date" and _LEADING_ZERO_PATTERN.fullmatch(value):
            counts[ValueTrait.MISMATCH] += 1
            return value
        if _JAVA_NUMBER_PATTERN.fullmatch(value):
            return None
        counts[ValueTrait.MISMATCH] += parsed.kind is not ValueKind.PLACEHOLDER
        return value


def _find_trait(value: object, parsed: ParsedValue) -> ValueTrait | None:
    if parsed.kind not in NUMBER_KINDS:
        return ValueTrait.DIGIT_CODE if isinstance(value, str) and value.isdigit() else None
    number = parsed.readings[0]
    if isinstance(number, float):
        return None if number.is_integer() else ValueTrait.FRACTION
    assert isinstance(number, int)
    if not _is_long(number):
        return ValueTrait.DIGIT_CODE
    return ValueTrait.LARGE_INTEGER if abs(number) > _MAX_EXACT_DOUBLE_INTEGER else None


def _select_reading(parsed: ParsedValue, field: MetadataField) -> Number | datetime | None:
    if len(parsed.readings) > 1 and field.reading_index is not None:
        return parsed.readings[field.reading_index]
    # Without evidence of another convention, "1.250" is what it would be in JSON.
    is_certain = len(parsed.readings) == 1 or parsed.kind is ValueKind.AMBIGUOUS_POINT_NUMBER
    return parsed.readings[0] if is_certain else None


def _convert_scalar(value: Any, reading: Number | datetime | None, field_type: str) -> Any:
    """Return `value` if the engine reads it as `reading`, else `reading` in JSON; None for another type."""
    if isinstance(reading, bool):
        return (value if value in ("true", "false") else reading) if field_type == "boolean" else None
    if isinstance(reading, datetime):
        if field_type != "date":
            return None
        return value if _PLAIN_DATE_PATTERN.fullmatch(value) else reading.isoformat()
    if reading is None or not (field_type == "double" or (field_type == "long" and _is_long(reading))):
        return None
    if not isinstance(value, str) or (
        _PLAIN_NUMBER_PATTERN.fullmatch(value) and float(value) == float(reading)
    ):
        return value
    return reading if _is_long(reading) else float(reading)


def _is_long(number: Number) -> bool:
    return number.is_integer() and -(2**63) <= number < 2**63
