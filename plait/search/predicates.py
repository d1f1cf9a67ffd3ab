"""Builds the condition for one comparison on one field, given the field's profile. No I/O."""

import calendar
import os
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import product
from typing import Any, Literal, NamedTuple

from plait.backends import format1_encoding, metadata_encoding
from plait.backends.base import IndexGeneration
from plait.backends.filter_terms import SOURCE_TERM_BOUNDS, encode_source_term
from plait.backends.metadata_encoding import RANGE_UPPER_BOUND, encode_text_term, format_number
from plait.backends.requests import AllOf, AnyId, AnyOf, AnyTerm, Condition, Not, TermRange
from plait.backends.value_parsing import (
    AMBIGUOUS_KINDS,
    DATE_KINDS,
    NUMBER_KINDS,
    Number,
    ParsedValue,
    Precision,
    ValueKind,
)
from plait.errors import InputError
from plait.search.fields import (
    FieldProfile,
    build_exists_condition,
    build_kind_condition,
    create_format1_error,
)
from plait.utils.atomic_write import escape_path

_YEAR_PATTERN = re.compile(r"[1-9][0-9]{3}")
#: A string that may be a version, in which a trailing zero is significant: "3.10" is not "3.1".
_VERSION_PATTERN = re.compile(r"[0-9]{1,2}\.(?!0+$)[0-9]{1,3}")
#: The numbers that resemble a date in a field of dates.
_MIN_YEAR, _MAX_YEAR = 1000, 2999


class Operand(NamedTuple):
    """A value in a filter."""

    value: Any
    parsed: ParsedValue

    @property
    def is_number(self) -> bool:
        return self.parsed.kind in NUMBER_KINDS

    @property
    def is_date(self) -> bool:
        """Whether it names a period. A string such as "2025" is both a number and a year."""
        is_year = isinstance(self.value, str) and _YEAR_PATTERN.fullmatch(self.value.strip()) is not None
        return is_year or self.parsed.kind in DATE_KINDS

    @property
    def text(self) -> str:
        return format_number(self.value) if isinstance(self.value, float) else str(self.value)


class Predicate(NamedTuple):
    """A comparison on one field."""

    field: str
    type: Literal["exists", "equality", "range"]
    #: The values of which the field must equal one, or the bounds of a range.
    operands: tuple[Operand, ...] = ()
    #: The operator of each bound: "gt", "gte", "lt" or "lte".
    operators: tuple[str, ...] = ()

    @property
    def depends_on_profile(self) -> bool:
        """Whether its condition can change with the field's profile."""
        return any(operand.is_number or operand.is_date for operand in self.operands)


class Match(NamedTuple):
    """The documents that match under every reading of their values, and those that match under any."""

    certain: Condition
    possible: Condition


def build_match(generation: IndexGeneration, predicate: Predicate, profile: FieldProfile) -> Match:
    """Return the documents whose metadata satisfies `predicate`."""
    if predicate.type == "exists":
        return Match(*[build_exists_condition(generation, predicate.field)] * 2)
    operand_kinds = {operand.parsed.kind for operand in predicate.operands}
    builders = [
        _ConditionBuilder(generation, predicate, profile, *conventions)
        for conventions in product(
            profile.get_number_conventions(operand_kinds), profile.get_date_conventions()
        )
    ]
    if not (operand_kinds | profile.kinds) & AMBIGUOUS_KINDS:
        del builders[1:]
    if predicate.type == "equality":
        variants, undecidable = [builder.build_equality() for builder in builders], []
    else:
        variants, undecidable = (
            [builder.build_range() for builder in builders],
            builders[0].list_undecidable(),
        )
    variants = list(dict.fromkeys(variants))
    return Match(join_conditions(AllOf, variants), join_conditions(AnyOf, variants + undecidable))


def build_identity_condition(generation: IndexGeneration, predicate: Predicate) -> Condition:
    """Return the condition for `predicate` on the document's own ID or source, which are compared as text.

    Raises:
        InputError: `predicate` is a range, or needs the source on a format 1 generation.
    """
    field, names = predicate.field, [operand.text for operand in predicate.operands]
    if predicate.type == "range":
        raise InputError(
            f'{field!r} is text, so it has no ranges; list the values, as in {{"{field}": ["a", "b"]}}.'
        )
    if field.removeprefix("_") == "id":
        return AllOf(()) if predicate.type == "exists" else AnyId(tuple(names))
    if generation.settings.format_version == 1:
        raise create_format1_error("A filter on the source")
    if predicate.type == "exists":
        return TermRange(*SOURCE_TERM_BOUNDS)
    paths = [
        escape_path(convert(name))
        for name in names
        if name
        for convert in (os.path.normpath, os.path.abspath)
    ]
    return AnyTerm(tuple(encode_source_term(name) for name in dict.fromkeys(names + paths)))


def join_conditions(operator: type[AllOf | AnyOf], conditions: Sequence[Condition]) -> Condition:
    """Return `conditions` combined by `operator`, or the only one."""
    return conditions[0] if len(conditions) == 1 else operator(tuple(conditions))


class _ConditionBuilder:
    """Builds a predicate's condition under one convention for numbers and one for dates."""

    def __init__(
        self,
        generation: IndexGeneration,
        predicate: Predicate,
        profile: FieldProfile,
        number_convention: int,
        date_convention: int,
    ) -> None:
        self._generation = generation
        self._predicate = predicate
        self._field, self._kinds = profile
        self._number_convention = number_convention
        self._date_convention = date_convention
        self._number_prefixes = profile.get_number_prefixes(number_convention)
        self._date_prefixes = profile.get_date_prefixes(date_convention)
        self._is_format1 = generation.settings.format_version == 1
        self._encoding = format1_encoding if self._is_format1 else metadata_encoding

    def build_equality(self) -> Condition:
        terms: list[str] = []
        version_terms: list[str] = []
        conditions: list[Condition] = []
        for operand in self._predicate.operands:
            if operand.parsed.kind is ValueKind.BOOLEAN:
                terms.append(
                    metadata_encoding.encode_boolean_term(self._field, bool(operand.parsed.readings[0]))
                )
                continue
            if isinstance(operand.value, str):
                terms.append(encode_text_term(self._field, operand.value))
            if operand.is_date and self._kinds & DATE_KINDS:
                conditions += self._build_date_ranges([("gte", operand), ("lte", operand)])
            # "$5" is not "€5".
            if operand.is_number and not operand.parsed.has_unit:
                is_version = isinstance(operand.value, str) and _VERSION_PATTERN.fullmatch(operand.value)
                (version_terms if is_version else terms).extend(self._encode_equal_numbers(operand))
        if version_terms and not self._is_format1:
            string_kinds = (ValueKind.DECIMAL_POINT_NUMBER, ValueKind.AMBIGUOUS_POINT_NUMBER)
            is_string = build_kind_condition(self._generation, self._field, string_kinds)
            conditions.append(AllOf((AnyTerm(tuple(version_terms)), Not(is_string))))
        return join_conditions(AnyOf, [AnyTerm(tuple(terms)), *conditions])

    def build_range(self) -> Condition:
        bounds = list(zip(self._predicate.operators, self._predicate.operands, strict=True))
        ranges: list[Condition] = []
        if all(operand.is_number for _, operand in bounds):
            keys = [
                (name, *[self._encode_number(self._read_number(operand))] * 2) for name, operand in bounds
            ]
            ranges += _build_ranges(self._number_prefixes, keys)
        if self._compares_dates():
            ranges += self._build_date_ranges(bounds)
        return join_conditions(AnyOf, ranges)

    def list_undecidable(self) -> list[Condition]:
        """Return conditions for the documents that a range can neither include nor exclude."""
        conditions: list[Condition] = []
        bounds = list(zip(self._predicate.operators, self._predicate.operands, strict=True))
        if ValueKind.UNREADABLE in self._kinds:
            conditions.append(build_kind_condition(self._generation, self._field, [ValueKind.UNREADABLE]))
        if self._compares_dates() and self._kinds & NUMBER_KINDS:
            years = [("gte", _MIN_YEAR), ("lte", _MAX_YEAR)]
            years += [(f"{name[:2]}e", self._read_period(operand)[0].year) for name, operand in bounds]
            keys = [(name, *[self._encode_number(year)] * 2) for name, year in years]
            conditions += _build_ranges(self._number_prefixes[:1], keys)
        for _, operand in bounds:
            if operand.is_number and self._is_rounded(number := self._read_number(operand)):
                has_same_term = AnyTerm((self._number_prefixes[0] + self._encode_number(number),))
                conditions.append(
                    AllOf((has_same_term, Not(AnyTerm(tuple(self._encode_equal_numbers(operand))))))
                )
        return conditions

    def _compares_dates(self) -> bool:
        return bool(self._kinds & DATE_KINDS) and all(operand.is_date for operand in self._predicate.operands)

    def _is_rounded(self, number: Number) -> bool:
        """Return whether other integers have the same number term as `number`."""
        return self._is_format1 and abs(number) >= format1_encoding.MIN_INEXACT_INTEGER

    def _encode_equal_numbers(self, operand: Operand) -> list[str]:
        number = self._read_number(operand)
        if self._is_rounded(number):
            spellings = [format_number(number), *([str(float(number))] if float(number) == number else [])]
            return [encode_text_term(self._field, spelling) for spelling in spellings]
        return [prefix + self._encode_number(number) for prefix in self._number_prefixes]

    def _build_date_ranges(self, bounds: Iterable[tuple[str, Operand]]) -> list[TermRange]:
        keys = [
            (name, *map(self._encoding.encode_date_key, self._read_period(operand)))
            for name, operand in bounds
        ]
        return _build_ranges(self._date_prefixes, keys)

    def _encode_number(self, number: Number) -> str:
        return str(self._encoding.encode_number_key(number))

    def _read_number(self, operand: Operand) -> Number:
        number = operand.parsed.get_reading(self._number_convention)
        assert not isinstance(number, datetime)
        return number

    def _read_period(self, operand: Operand) -> tuple[datetime, datetime]:
        """Return the first and the last microsecond that `operand` names."""
        start = operand.parsed.get_reading(self._date_convention)
        if isinstance(start, datetime):
            return start, _compute_period_end(start, operand.parsed.precision)
        start = datetime(int(start), 1, 1, tzinfo=UTC)
        return start, _compute_period_end(start, "year")


def _compute_period_end(start: datetime, precision: Precision) -> datetime:
    if precision == "instant":
        return start
    day_counts = {
        "day": 1,
        "month": calendar.monthrange(start.year, start.month)[1],
        "year": 365 + calendar.isleap(start.year),
    }
    return start + timedelta(days=day_counts[precision], microseconds=-1)


def _build_ranges(prefixes: Iterable[str], bounds: Iterable[tuple[str, ...]]) -> list[TermRange]:
    """Return one range for each prefix. A bound is an operator, and the first and last key that equal it."""
    low, high = "", RANGE_UPPER_BOUND
    for operator, first_key, last_key in bounds:
        # No key is between a key and that key with "0" appended.
        key = first_key if operator in ("gte", "lt") else last_key + "0"
        if operator in ("gt", "gte"):
            low = max(low, key)
        else:
            high = min(high, key)
    return [TermRange(prefix + low, prefix + max(low, high)) for prefix in prefixes]
