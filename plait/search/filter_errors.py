"""Detects the predicates that cannot match a field's type or values, and explains them."""

import re
from collections.abc import Iterable

from plait.backends import format1_encoding
from plait.backends.base import IndexGeneration
from plait.backends.metadata_encoding import iter_metadata_values
from plait.backends.requests import Condition
from plait.backends.value_parsing import (
    AMBIGUOUS_KINDS,
    DATE_KINDS,
    NUMBER_KINDS,
    TEXT_KINDS,
    ValueKind,
    parse_scalar,
)
from plait.errors import InputError
from plait.search import fields
from plait.search.fields import FieldProfile, format_value
from plait.search.predicates import Operand, Predicate

_OPERATOR_NAMES = {
    ">=": "gte",
    "≥": "gte",
    ">": "gt",
    "<=": "lte",
    "≤": "lte",
    "<>": "ne",
    "<": "lt",
    "!=": "ne",
}
#: A comparison or an interval that is written inside a string: ">2022", "2020..2022", "[1 TO 5]".
_COMPARISON_PATTERN = re.compile(rf"\s*({'|'.join(_OPERATOR_NAMES)})\s*(\S.{{0,40}})")
_INTERVAL_PATTERN = re.compile(r"\[?(\S{1,40}?)(?:\.\.| to )([^\s\]]{1,40})]?", re.IGNORECASE)


def is_type_mismatch(predicate: Predicate, profile: FieldProfile, is_negated: bool) -> bool:
    """Return whether no operand of `predicate` has a type that the field holds.

    Args:
        predicate: A predicate on the field of `profile`.
        profile: A profile with at least one kind.
        is_negated: Whether the filter excludes the matches. Excluding an absent value is harmless.
    """
    kinds, operands = profile.kinds, predicate.operands
    if predicate.type == "exists" or not operands:
        return False
    if kinds == {ValueKind.OBJECT}:
        return True
    if kinds <= {ValueKind.PLACEHOLDER, ValueKind.OBJECT}:
        return False
    if predicate.type == "range":
        compares_numbers = kinds & NUMBER_KINDS and all(operand.is_number for operand in operands)
        return not (compares_numbers or (kinds & DATE_KINDS and all(operand.is_date for operand in operands)))
    if len(operands) == 1 and kinds & (NUMBER_KINDS | DATE_KINDS) and _parse_comparison(operands[0].text):
        return True
    return not is_negated and not any(_can_equal(operand, kinds) for operand in operands)


def create_type_error(generation: IndexGeneration, predicate: Predicate, profile: FieldProfile) -> InputError:
    """Return the error for a predicate for which `is_type_mismatch` holds, with the form that works."""
    field, kinds, operand = profile.field, profile.kinds, predicate.operands[0]
    value = format_value(operand.value)
    if kinds == {ValueKind.OBJECT}:
        nested_field = fields.find_nested_field(generation, field)
        form = f'{{"{predicate.operators[0]}": {value}}}' if predicate.operators else value
        return InputError(
            f"The field {field!r} holds objects, so it cannot be compared with {value}; name a field inside "
            f"them, as in {{{format_value(nested_field)}: {form}}}."
        )
    if predicate.type == "equality" and (comparison := _parse_comparison(operand.text)):
        form = _format_bounds(comparison.items(), as_dates=not kinds & NUMBER_KINDS)
    elif kinds & DATE_KINDS:
        texts = [
            bound.text if len(bound.text) == 4 and bound.is_number else "2024-03-15"
            for bound in predicate.operands
        ]
        bounds = zip(predicate.operators, texts, strict=False)
        form = _format_bounds(bounds, as_dates=True) if predicate.operators else format_value(texts[0])
    elif kinds & NUMBER_KINDS:
        form = (
            _format_bounds((name, "2024") for name in predicate.operators) if predicate.operators else "2024"
        )
    else:
        form = "true" if ValueKind.BOOLEAN in kinds else '["a", "b"]' if predicate.operators else '"text"'
    return InputError(
        f"The field {field!r} holds {fields.describe_types(profile)}, so it cannot be compared with {value}; "
        f"use the form {{{format_value(field)}: {form}}}."
    )


def create_undecidable_error(
    generation: IndexGeneration, predicate: Predicate, profile: FieldProfile, condition: Condition
) -> InputError | None:
    """Return the error for the documents that match `condition`, which `predicate` cannot decide.

    Returns:
        None if there are none, or their values are plain text, which format 1's terms cannot
        distinguish from an unreadable number.
    """
    field, is_format1 = profile.field, generation.settings.format_version == 1
    values = [
        (id, value, parse_scalar(value).kind)
        for id, metadata in fields.sample_metadata(generation, condition).items()
        for path, value in iter_metadata_values(metadata)
        if path == field
    ]
    if not values:
        return None
    for id, value, kind in values if predicate.type == "range" else []:
        if is_format1 and kind in NUMBER_KINDS | DATE_KINDS and format1_encoding.is_text(value):
            return fields.create_format1_error(f"Reading the value {format_value(value)} of {field!r}")
        if kind is ValueKind.UNREADABLE:
            return _create_unreadable_error(field, id, value, "is not a valid number or date")
    for id, value, kind in values:
        if kind in profile.get_unresolved_kinds():
            return fields.create_ambiguity_error(profile, id, value)
    for operand in predicate.operands:
        if operand.parsed.kind in AMBIGUOUS_KINDS:
            return fields.create_ambiguity_error(profile, None, operand.value)
    for id, value, kind in values:
        if kind in NUMBER_KINDS and profile.kinds & DATE_KINDS and predicate.operands[0].is_date:
            return _create_unreadable_error(field, id, value, "may be a year, but is not a date")
        if kind in NUMBER_KINDS and is_format1:
            return fields.create_format1_error(f"An exact comparison of {field!r} with {format_value(value)}")
    return None


def _create_unreadable_error(field: str, id: str, value: object, reason: str) -> InputError:
    return InputError(
        f"The range on {field!r} cannot decide document {id!r}, because its value {format_value(value)} "
        f'{reason}. Write values such as 1250.5 or 2024-03-15 and ingest again, or add "nin": '
        f"[{format_value(value)}] to the condition to exclude it."
    )


def _can_equal(operand: Operand, kinds: frozenset[ValueKind]) -> bool:
    if isinstance(operand.value, str):
        # A field of numbers may get a placeholder or a code such as "007" at any time.
        if kinds & TEXT_KINDS or operand.parsed.kind is ValueKind.PLACEHOLDER:
            return True
        if operand.value.isdigit() and kinds & NUMBER_KINDS:
            return True
    if operand.is_number and kinds & (NUMBER_KINDS | {ValueKind.UNREADABLE}):
        return True
    return bool(operand.is_date and kinds & DATE_KINDS) or operand.parsed.kind in kinds & {ValueKind.BOOLEAN}


def _parse_comparison(text: str) -> dict[str, str]:
    """Return the operators and values that `text` spells, or an empty dict if it is an ordinary value."""
    if parse_scalar(text).readings:
        return {}
    if match := _COMPARISON_PATTERN.fullmatch(text):
        bounds = {_OPERATOR_NAMES[match[1]]: match[2]}
    elif match := _INTERVAL_PATTERN.fullmatch(text):
        bounds = {"gte": match[1], "lte": match[2]}
    else:
        return {}
    return bounds if all(parse_scalar(value).readings for value in bounds.values()) else {}


def _format_bounds(bounds: Iterable[tuple[str, str]], as_dates: bool = False) -> str:
    members = []
    for operator, text in bounds:
        parsed = parse_scalar(text)
        value = parsed.readings[0] if parsed.kind in NUMBER_KINDS and not as_dates else text
        members.append(f'"{operator}": {format_value(value)}')
    return f"{{{', '.join(members)}}}"
