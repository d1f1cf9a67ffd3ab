"""Compiles a user's filter to a condition over metadata terms, which every backend evaluates alike."""

import sys
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any, NamedTuple

from plait.backends.base import IndexGeneration
from plait.backends.requests import AllOf, AnyOf, Condition, Not
from plait.backends.value_parsing import AMBIGUOUS_KINDS, DATE_KINDS, ValueKind, parse_scalar
from plait.errors import InputError
from plait.search import fields
from plait.search.assumptions import Assumptions
from plait.search.fields import FieldProfile
from plait.search.filter_errors import create_type_error, create_undecidable_error, is_type_mismatch
from plait.search.predicates import (
    Match,
    Operand,
    Predicate,
    build_identity_condition,
    build_match,
    join_conditions,
)

_MAX_NESTING_DEPTH = 8
_MAX_CONDITION_COUNT = 200
_MAX_VALUE_COUNT = 10_000
_RANGE_OPERATORS = ("gt", "gte", "lt", "lte")
_OPERATORS = ("eq", "ne", "in", "nin", *_RANGE_OPERATORS, "exists")
#: These name the document's own ID and source, unless a document has a metadata field of that name.
_IDENTITY_FIELDS = frozenset({"id", "source", "_id", "_source"})


class _Group(NamedTuple):
    operator: type[AllOf | AnyOf]
    operands: tuple[_Node, ...]


class _Negation(NamedTuple):
    operand: _Node


#: An integer is an index into `CompiledFilter._predicates`.
type _Node = _Group | _Negation | int


class CompiledFilter:
    """A filter with valid syntax, whose meaning depends on the fields of an index generation.

    Raises:
        InputError: The filter is malformed or exceeds a size limit.
    """

    def __init__(self, filter: Mapping[str, Any] | None) -> None:
        #: Each predicate, with whether an odd number of negations encloses it.
        self._predicates: list[tuple[Predicate, bool]] = []
        self._condition_count = 0
        self._root = None if filter is None or filter == {} else self._compile_filter(filter, 1, False)
        #: The fields whose absence the filter tests, so that it is no sign of a typo.
        self._optional_fields = {
            predicate.field
            for predicate, is_negated in self._predicates
            if predicate.type == "exists" and is_negated
        }

    def call_with_condition[T](
        self, generation: IndexGeneration, search: Callable[[Condition | None, Assumptions], T]
    ) -> T:
        """Call `search` with the condition from cached field profiles, and again if they were outdated."""
        assumptions = Assumptions(generation)
        try:
            result = search(self.resolve_condition(generation, assumptions), assumptions)
        except InputError:
            if assumptions.verify():
                raise
        else:
            if assumptions.verify():
                return result
        return search(self.resolve_condition(generation), Assumptions(generation))

    def resolve_condition(
        self, generation: IndexGeneration, assumptions: Assumptions | None = None
    ) -> Condition | None:
        """Return the condition for `generation`, or None if the filter is None or empty.

        With `assumptions`, the caller verifies them; otherwise that takes a request of its own.

        Raises:
            InputError: The filter names an unknown field, cannot match a field's type, or depends on values
                that are ambiguous or unreadable.
        """
        if self._root is None:
            return None
        profiles = self._get_profiles(generation, assumptions)
        matches = [
            self._resolve_predicate(generation, predicate, profiles) for predicate, _ in self._predicates
        ]
        certain, possible = _combine_matches(self._root, matches)
        if certain != possible:
            self._require_decidable(generation, profiles, matches, AllOf((possible, Not(certain))))
        for (predicate, is_negated), match in zip(self._predicates, matches, strict=True):
            profile = profiles[predicate.field]
            # The probe protects a value that only resembles a mistake, such as the age group ">65".
            if (
                profile.kinds
                and is_type_mismatch(predicate, profile, is_negated)
                and not any(fields.probe_conditions(generation, [match.certain]))
            ):
                raise create_type_error(generation, predicate, profile)
        return certain

    def _get_profiles(
        self, generation: IndexGeneration, assumptions: Assumptions | None
    ) -> dict[str, FieldProfile]:
        """Return the cached profiles, or current ones if a later write may have changed the outcome."""
        names = list(dict.fromkeys(predicate.field for predicate, _ in self._predicates))
        profiles = fields.get_cached_profiles(generation, names)
        expectations: dict[Condition, bool] = {}
        for name in _IDENTITY_FIELDS.intersection(names):
            expectations[fields.build_exists_condition(generation, name)] = name in profiles
            profiles.setdefault(name, FieldProfile(name, frozenset()))
        for predicate, is_negated in self._predicates:
            name = predicate.field
            if name in self._optional_fields and predicate.type == "exists" and name not in profiles:
                continue
            profile = profiles.get(name)
            if profile is None or (profile.kinds and is_type_mismatch(predicate, profile, is_negated)):
                return fields.fetch_profiles(generation, names)
            if profile.kinds and predicate.depends_on_profile:
                # The documents that were the evidence for a convention may have been deleted.
                if AMBIGUOUS_KINDS & {
                    *profile.kinds,
                    *(operand.parsed.kind for operand in predicate.operands),
                }:
                    return fields.fetch_profiles(generation, names)
                expectations[fields.build_staleness_condition(generation, profile)] = False
        if assumptions:
            assumptions.add(expectations)
        elif fields.probe_conditions(generation, expectations) != list(expectations.values()):
            return fields.fetch_profiles(generation, names)
        return {name: profiles.get(name, FieldProfile(name, frozenset())) for name in names}

    def _resolve_predicate(
        self, generation: IndexGeneration, predicate: Predicate, profiles: Mapping[str, FieldProfile]
    ) -> Match:
        profile = profiles[predicate.field]
        if not profile.kinds and predicate.field in _IDENTITY_FIELDS:
            return Match(*[build_identity_condition(generation, predicate)] * 2)
        if not profile.kinds and predicate.field not in self._optional_fields:
            raise fields.create_unknown_field_error(generation, predicate.field)
        return build_match(generation, predicate, profile)

    def _require_decidable(
        self,
        generation: IndexGeneration,
        profiles: Mapping[str, FieldProfile],
        matches: list[Match],
        undecided: Condition,
    ) -> None:
        """Raise `InputError` if a document matches `undecided`, naming the predicate that is the cause."""
        if not any(fields.probe_conditions(generation, [undecided])):
            return
        for (predicate, _), (certain, possible) in zip(self._predicates, matches, strict=True):
            cause = AllOf((undecided, possible, Not(certain)))
            profile = profiles[predicate.field]
            if certain != possible and (
                error := create_undecidable_error(generation, predicate, profile, cause)
            ):
                raise error

    def _compile_filter(self, filter: object, depth: int, is_negated: bool) -> _Node:
        if not isinstance(filter, Mapping):
            raise InputError(f'filter must be an object such as {{"lang": "en"}}, got {ascii(filter)[:60]}.')
        if depth > _MAX_NESTING_DEPTH:
            raise InputError(f"filter is nested more than {_MAX_NESTING_DEPTH} levels deep; flatten it.")
        self._count_condition()
        nodes: list[_Node] = []
        for key, value in filter.items():
            match _validate_unicode(str(key)).removeprefix("$"), value:
                case "and" | "or" as operator, list() | tuple():
                    operands = tuple(
                        self._compile_filter(operand, depth + 1, is_negated) for operand in value
                    )
                    nodes.append(_Group(AllOf if operator == "and" else AnyOf, operands))
                case "not", Mapping():
                    nodes.append(_Negation(self._compile_filter(value, depth + 1, not is_negated)))
                case _:
                    nodes += self._compile_field(str(key), value, is_negated)
        return _Group(AllOf, tuple(nodes))

    def _compile_field(self, field: str, specification: object, is_negated: bool) -> list[_Node]:
        self._count_condition()
        if not isinstance(specification, Mapping):
            specification = {"eq": specification}
        operands = {str(operator).removeprefix("$"): value for operator, value in specification.items()}
        if not operands:
            raise InputError(f"The filter on {field!r} has no operator; use {', '.join(_OPERATORS)}.")
        if unknown_operators := operands.keys() - _OPERATORS:
            raise InputError(
                f"The filter on {field!r} has the unknown operator {min(unknown_operators)!r}; use "
                f'{", ".join(_OPERATORS)}, or a dotted name such as "author.name" for a nested field.'
            )
        predicates: list[tuple[Predicate, bool]] = []
        for operator, value in operands.items():
            if operator == "exists":
                if not isinstance(value, bool):
                    raise InputError(f"exists on {field!r} must be true or false, got {ascii(value)[:60]}.")
                predicates.append((Predicate(field, "exists"), not value))
            elif operator not in _RANGE_OPERATORS:
                predicates.append((self._compile_equality(field, value), operator in ("ne", "nin")))
        # One range, so that the same element of a list must satisfy both bounds.
        if bounds := {operator: operands[operator] for operator in _RANGE_OPERATORS if operator in operands}:
            predicates.append((_compile_range(field, bounds), False))
        nodes: list[_Node] = []
        for predicate, is_excluded in predicates:
            nodes.append(_Negation(len(self._predicates)) if is_excluded else len(self._predicates))
            self._predicates.append((predicate, is_negated != is_excluded))
        return nodes

    def _compile_equality(self, field: str, operand: object) -> Predicate:
        """Return the predicate that `field` equals `operand`, or any of its elements if it is a list."""
        values = list(operand) if isinstance(operand, list | tuple | set | frozenset) else [operand]
        if len(values) > _MAX_VALUE_COUNT:
            raise InputError(
                f"The filter on {field!r} lists {len(values):,} values; the maximum is {_MAX_VALUE_COUNT:,}."
            )
        operands = []
        for value in values:
            if (parsed_operand := _parse_operand(value)) is None:
                raise InputError(
                    f"The filter on {field!r} needs a string, a finite number, a date, true or false, got "
                    f'{_format_invalid_value(value)}. For a missing field, use {{"exists": false}}.'
                )
            # A date is a range of terms, which costs the engines a clause.
            if parsed_operand.parsed.kind in DATE_KINDS and field not in _IDENTITY_FIELDS:
                self._count_condition()
            operands.append(parsed_operand)
        return Predicate(field, "equality", tuple(operands))

    def _count_condition(self) -> None:
        self._condition_count += 1
        if self._condition_count > _MAX_CONDITION_COUNT:
            raise InputError(f"filter has more than {_MAX_CONDITION_COUNT} conditions; use lists of values.")


def _compile_range(field: str, bounds: Mapping[str, Any]) -> Predicate:
    operands = []
    for value in bounds.values():
        operand = _parse_operand(value)
        if operand is None or not (operand.is_number or operand.is_date):
            raise InputError(
                f"A bound of the range on {field!r} must be a number or an ISO date, got "
                f"{_format_invalid_value(value)}."
            )
        operands.append(operand)
    if not (all(operand.is_number for operand in operands) or all(operand.is_date for operand in operands)):
        raise InputError(f"The range on {field!r} mixes a number and a date; use one type.")
    return Predicate(field, "range", tuple(operands), tuple(bounds))


def _parse_operand(value: Any) -> Operand | None:
    """Return None unless `value` is a string, a date, a boolean or a number within the range of floats."""
    if getattr(value, "shape", None) == () and not isinstance(value, date):
        value = value.item()  # Values taken from a DataFrame are NumPy scalars.
    if isinstance(value, str):
        value = _validate_unicode(str.__str__(value))
    elif isinstance(value, int | float):
        if not abs(value) <= sys.float_info.max:
            return None
        value = value if isinstance(value, bool) else int(value) if isinstance(value, int) else float(value)
    elif not isinstance(value, date) or parse_scalar(value).kind is not ValueKind.DATE:
        return None
    return Operand(value, parse_scalar(value))


def _format_invalid_value(value: object) -> str:
    # Python refuses to print a very long integer.
    return (
        "an integer above 1e308"
        if isinstance(value, int) and value.bit_length() > 1023
        else ascii(value)[:60]
    )


def _combine_matches(node: _Node, matches: list[Match]) -> Match:
    """Evaluate the filter's tree in three-valued logic, over the match of each predicate."""
    if isinstance(node, int):
        return matches[node]
    if isinstance(node, _Negation):
        certain, possible = _combine_matches(node.operand, matches)
        return Match(Not(possible), Not(certain))
    operands = [_combine_matches(operand, matches) for operand in node.operands]
    return Match(
        join_conditions(node.operator, [operand.certain for operand in operands]),
        join_conditions(node.operator, [operand.possible for operand in operands]),
    )


def _validate_unicode(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"filter contains {text!a}, which is not valid Unicode.") from None
    return text
