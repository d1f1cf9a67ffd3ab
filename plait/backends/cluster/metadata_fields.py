"""Selects the engine's field type for each metadata key. No I/O.

These fields serve Kibana and the user's own queries. Plait's filters read `filters` instead.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

from plait.backends.cluster.dialects import Json
from plait.backends.value_parsing import DATE_KINDS, NUMBER_KINDS, ValueKind

#: Half of the engines' default limit. Objects and `keyword` subfields count, as they do for the engines.
MAX_FIELD_COUNT = 500
#: Longer strings are not indexed.
MAX_KEYWORD_CHARACTERS = 256
_KEYWORD_MAPPING = {"type": "keyword", "ignore_above": MAX_KEYWORD_CHARACTERS}
#: The unambiguous kinds that show a convention, in the order of `ParsedValue.readings`.
_NUMBER_CONVENTIONS = (ValueKind.DECIMAL_POINT_NUMBER, ValueKind.DECIMAL_COMMA_NUMBER)
_CONVENTIONS_BY_TYPE = {
    "double": _NUMBER_CONVENTIONS,
    "long": _NUMBER_CONVENTIONS,
    "date": (ValueKind.DAY_FIRST_DATE, ValueKind.MONTH_FIRST_DATE),
}


class ValueTrait(Enum):
    """A property of a value, besides its `ValueKind`, that affects its field's mapping."""

    FRACTION = auto()
    #: A 64-bit integer that a double would round.
    LARGE_INTEGER = auto()
    #: Digits with a leading zero, or more than 64 bits of them.
    DIGIT_CODE = auto()
    #: The field's type cannot represent it exactly.
    MISMATCH = auto()


#: How many of a field's values have each kind and trait.
type ValueCounts = Counter[ValueKind | ValueTrait]


@dataclass(frozen=True, slots=True)
class MetadataField:
    #: "object", "keyword", "double", "long", "date" or "boolean". The engines cannot change it.
    type: str
    #: The index in `ParsedValue.readings` that resolves "1,250" or "03/04/2024", once a value has shown it.
    reading_index: int | None = None
    #: Whether a subfield `keyword` indexes the spelling, for values that do not have the field's type.
    has_keyword: bool = False


#: By dotted path below `metadata`.
type MetadataFields = Mapping[str, MetadataField]


def plan_field_changes(fields: MetadataFields, counts_by_path: Mapping[str, ValueCounts]) -> MetadataFields:
    """Return the fields to add or extend for the counted values. The most frequent keys have priority."""
    changes: dict[str, MetadataField] = {}
    remaining_count = MAX_FIELD_COUNT - count_fields(fields)
    for leaf_path in sorted(counts_by_path, key=lambda path: -counts_by_path[path].total()):
        segments = leaf_path.split(".")
        for depth in range(1, len(segments) + 1):
            path = ".".join(segments[:depth])
            field = current = changes.get(path) or fields.get(path)
            counts = counts_by_path.get(path, Counter())
            if field is None:
                if remaining_count <= 0:
                    break
                field, remaining_count = MetadataField(_infer_type(counts)), remaining_count - 1
            if field.type in _CONVENTIONS_BY_TYPE:
                field = _infer_convention(field, counts)
                if counts[ValueTrait.MISMATCH] and not field.has_keyword and remaining_count > 0:
                    field, remaining_count = replace(field, has_keyword=True), remaining_count - 1
            if field != current:
                changes[path] = field
            if field.type != "object":
                break
    return changes


def count_fields(fields: MetadataFields) -> int:
    """Return the number that `MAX_FIELD_COUNT` limits."""
    return sum(1 + field.has_keyword for field in fields.values())


def build_metadata_mapping(fields: MetadataFields) -> Json:
    """Return the mapping of `metadata` with `fields`. The engines merge it into the existing one."""
    root: Json = {"type": "object", "dynamic": False}
    for path, field in sorted(fields.items()):
        mapping = root
        for segment in path.split("."):
            mapping = mapping.setdefault("properties", {}).setdefault(segment, {})
        mapping |= _KEYWORD_MAPPING if field.type == "keyword" else {"type": field.type}
        if field.type in _CONVENTIONS_BY_TYPE:
            mapping["ignore_malformed"] = True
        if field.reading_index is not None:
            mapping["meta"] = {"convention": _CONVENTIONS_BY_TYPE[field.type][field.reading_index].name}
        if field.has_keyword:
            mapping["fields"] = {"keyword": _KEYWORD_MAPPING}
    return root


def parse_metadata_mapping(mapping: Json, path_prefix: str = "") -> dict[str, MetadataField]:
    """Return the fields in the engine's `mapping` of `metadata`."""
    fields = {}
    for name, member in mapping.get("properties", {}).items():
        field_type = member.get("type", "object")
        conventions = [kind.name for kind in _CONVENTIONS_BY_TYPE.get(field_type, ())]
        convention = member.get("meta", {}).get("convention")
        reading_index = conventions.index(convention) if convention in conventions else None
        has_keyword = "keyword" in member.get("fields", {})
        fields[path_prefix + name] = MetadataField(field_type, reading_index, has_keyword)
        fields |= parse_metadata_mapping(member, f"{path_prefix}{name}.")
    return fields


def _infer_type(counts: ValueCounts) -> str:
    """Return the type of most values, not counting placeholders such as "n/a". A keyword holds any scalar."""
    total = sum(counts[kind] for kind in ValueKind if kind is not ValueKind.PLACEHOLDER)
    if 2 * counts[ValueKind.OBJECT] > total:
        return "object"
    total -= counts[ValueKind.OBJECT]
    if 2 * sum(counts[kind] for kind in NUMBER_KINDS) > total and not counts[ValueTrait.DIGIT_CODE]:
        # A long would truncate a later fraction, so it is used only where a double would be inexact already.
        return "long" if counts[ValueTrait.LARGE_INTEGER] and not counts[ValueTrait.FRACTION] else "double"
    if 2 * sum(counts[kind] for kind in DATE_KINDS) > total:
        return "date"
    return "boolean" if 0 < total == counts[ValueKind.BOOLEAN] else "keyword"


def _infer_convention(field: MetadataField, counts: ValueCounts) -> MetadataField:
    shown_indexes = [index for index, kind in enumerate(_CONVENTIONS_BY_TYPE[field.type]) if counts[kind]]
    if field.reading_index is None and len(shown_indexes) == 1:
        return replace(field, reading_index=shown_indexes[0])
    return field
