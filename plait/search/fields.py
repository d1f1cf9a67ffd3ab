"""The metadata fields of an index generation: their types, and the conventions of their spellings."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from difflib import get_close_matches
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from plait.backends import format1_encoding, metadata_encoding
from plait.backends.base import IndexGeneration
from plait.backends.metadata_encoding import (
    AMBIGUOUS_DATE_TAGS,
    AMBIGUOUS_NUMBER_TAGS,
    BOOLEAN_TAG,
    DATE_TAG,
    FOLDED_TEXT_TAG,
    NUMBER_TAG,
    TEXT_TAG,
    encode_term_prefix,
    iter_metadata_values,
)
from plait.backends.requests import (
    AllOf,
    AnyOf,
    AnyTerm,
    Condition,
    CountRequest,
    FilterRequest,
    Not,
    TermCountRequest,
    TermRange,
)
from plait.backends.value_parsing import (
    AMBIGUOUS_NUMBER_KINDS,
    DATE_KINDS,
    NUMBER_KINDS,
    TEXT_KINDS,
    ValueKind,
    parse_scalar,
)
from plait.errors import InputError, UnsupportedError, format_option

#: The number of documents that are read to find field names in format 1, or an example value.
_SAMPLE_DOCUMENT_COUNT = 50
_MAX_LISTED_FIELD_TERMS = 10_000
#: The kinds whose presence can turn an error into a result, but cannot change a result.
_INERT_KINDS = frozenset({ValueKind.OBJECT, ValueKind.TEXT, ValueKind.PLACEHOLDER})
#: The kinds that format 1's terms distinguish.
_FORMAT1_KINDS = (ValueKind.NUMBER, ValueKind.DATE, ValueKind.BOOLEAN, ValueKind.OBJECT, *TEXT_KINDS)
#: The ranges of texts that start with a digit, a currency sign, a parenthesis or a negative digit.
_FORMAT1_UNREADABLE_RANGES = (
    ("0", "A"),
    ("$", "*"),
    ("-0", "-A"),
    ("£", "¦"),
    ("€", "₺"),
    ("\u2212", "\u2213"),
)


class FieldProfile(NamedTuple):
    """The kinds of value that documents have in a field.

    A convention is an index into the readings of an ambiguous value: 0 for a decimal point or the day
    first, 1 for a decimal comma or the month first.
    """

    field: str
    kinds: frozenset[ValueKind]

    def get_number_conventions(self, operand_kinds: Collection[ValueKind] = ()) -> tuple[int, ...]:
        """Return the conventions that the evidence allows. Without any, "1.250" has a decimal point."""
        has_comma = ValueKind.AMBIGUOUS_COMMA_NUMBER in {*self.kinds, *operand_kinds}
        evidence = self._get_evidence(ValueKind.DECIMAL_POINT_NUMBER, ValueKind.DECIMAL_COMMA_NUMBER)
        return evidence or ((0, 1) if has_comma else (0,))

    def get_date_conventions(self) -> tuple[int, ...]:
        """Return the conventions that the evidence allows."""
        return self._get_evidence(ValueKind.DAY_FIRST_DATE, ValueKind.MONTH_FIRST_DATE) or (0, 1)

    def get_unresolved_kinds(self) -> frozenset[ValueKind]:
        """Return the field's ambiguous kinds for which the evidence is absent or conflicting."""
        numbers = AMBIGUOUS_NUMBER_KINDS if len(self.get_number_conventions()) > 1 else frozenset()
        dates = {ValueKind.AMBIGUOUS_DATE} if len(self.get_date_conventions()) > 1 else set()
        return self.kinds & (numbers | dates)

    def get_number_prefixes(self, convention: int) -> tuple[str, ...]:
        """Return the prefixes of the field's number terms under `convention`."""
        tags = [AMBIGUOUS_NUMBER_TAGS[convention]] if self.kinds & AMBIGUOUS_NUMBER_KINDS else []
        return tuple(encode_term_prefix(self.field, tag) for tag in (NUMBER_TAG, *tags))

    def get_date_prefixes(self, convention: int) -> tuple[str, ...]:
        """Return the prefixes of the field's date terms under `convention`."""
        tags = [AMBIGUOUS_DATE_TAGS[convention]] if ValueKind.AMBIGUOUS_DATE in self.kinds else []
        return tuple(encode_term_prefix(self.field, tag) for tag in (DATE_TAG, *tags))

    def _get_evidence(self, *kinds: ValueKind) -> tuple[int, ...]:
        return tuple(convention for convention, kind in enumerate(kinds) if kind in self.kinds)


#: It holds only fields that exist, so that a remote caller cannot grow it.
_profile_cache: WeakKeyDictionary[IndexGeneration, dict[str, FieldProfile]] = WeakKeyDictionary()


def fetch_profiles(generation: IndexGeneration, fields: Collection[str]) -> dict[str, FieldProfile]:
    """Return the current profile of each of `fields`, in one round trip, and cache it."""
    kinds = _FORMAT1_KINDS if generation.settings.format_version == 1 else tuple(ValueKind)
    conditions = (build_kind_condition(generation, field, [kind]) for field in fields for kind in kinds)
    matches = iter(probe_conditions(generation, conditions))
    profiles = {
        field: FieldProfile(field, frozenset(kind for kind in kinds if next(matches))) for field in fields
    }
    cache = _profile_cache.setdefault(generation, {})
    for field, profile in profiles.items():
        if profile.kinds:
            cache[field] = profile
        else:
            cache.pop(field, None)
    return profiles


def get_cached_profiles(generation: IndexGeneration, fields: Iterable[str]) -> dict[str, FieldProfile]:
    """Return the profiles of `fields` that are cached. A later write may have outdated them."""
    cache = _profile_cache.get(generation, {})
    return {field: profile for field in fields if (profile := cache.get(field))}


def build_staleness_condition(generation: IndexGeneration, profile: FieldProfile) -> Condition:
    """Return the condition that a document has a kind that `profile` lacks, and that can change a result."""
    return build_kind_condition(generation, profile.field, set(ValueKind) - profile.kinds - _INERT_KINDS)


def probe_conditions(generation: IndexGeneration, conditions: Iterable[Condition]) -> list[bool]:
    """Return whether any document matches each of `conditions`, in at most one round trip."""
    requests = [FilterRequest(limit=1, condition=condition) for condition in conditions]
    return [bool(response.hits) for response in generation.execute_requests(requests)] if requests else []


def build_exists_condition(generation: IndexGeneration, field: str) -> Condition:
    """Return the condition that a document has a value in `field`."""
    if generation.settings.format_version == 1:
        return AnyTerm((format1_encoding.encode_exists_term(field),))
    return build_kind_condition(generation, field, ValueKind)


def build_kind_condition(generation: IndexGeneration, field: str, kinds: Iterable[ValueKind]) -> Condition:
    """Return the condition that a document has a value of one of `kinds` in `field`."""
    if generation.settings.format_version > 1:
        return AnyTerm(tuple(metadata_encoding.encode_field_term(field, kind) for kind in sorted(kinds)))
    typed_ranges = {
        kind: TermRange(
            prefix := encode_term_prefix(field, tag), prefix + metadata_encoding.RANGE_UPPER_BOUND
        )
        for kind, tag in (
            (ValueKind.NUMBER, NUMBER_TAG),
            (ValueKind.DATE, DATE_TAG),
            (ValueKind.BOOLEAN, BOOLEAN_TAG),
        )
    }
    is_untyped, text_prefix = Not(AnyOf(tuple(typed_ranges.values()))), encode_term_prefix(field, TEXT_TAG)
    is_scalar = TermRange(text_prefix, encode_term_prefix(field, chr(ord(TEXT_TAG) + 1)))
    unreadable = [
        TermRange(text_prefix + low, text_prefix + high) for low, high in _FORMAT1_UNREADABLE_RANGES
    ]
    conditions: dict[ValueKind, Condition] = {
        **typed_ranges,
        ValueKind.OBJECT: AllOf((build_exists_condition(generation, field), Not(is_scalar))),
        ValueKind.TEXT: AllOf((is_scalar, is_untyped)),
        ValueKind.UNREADABLE: AllOf((AnyOf(tuple(unreadable)), is_untyped)),
    }
    return AnyOf(tuple(conditions[kind] for kind in sorted(kinds) if kind in conditions))


def list_fields(generation: IndexGeneration) -> list[str]:
    """Return the dotted paths of the metadata fields that hold scalars, sorted.

    A format 1 generation has no list of its fields, so they are those of a sample of its documents.
    """
    if generation.settings.format_version == 1:
        samples = sample_metadata(generation, None).values()
        return sorted({path for metadata in samples for path, _ in iter_metadata_values(metadata)})
    request = TermCountRequest(prefix=metadata_encoding.FIELD_TERM_PREFIX, limit=_MAX_LISTED_FIELD_TERMS)
    [response] = generation.execute_requests([request])
    pairs = (metadata_encoding.decode_field_term(term) for term, _ in response.term_counts)
    return sorted({path for path, kind in pairs if kind is not ValueKind.OBJECT})


def sample_metadata(generation: IndexGeneration, condition: Condition | None) -> dict[str, Mapping[str, Any]]:
    """Return the metadata of a few documents that match `condition`, by ID."""
    [response] = generation.execute_requests(
        [FilterRequest(limit=_SAMPLE_DOCUMENT_COUNT, condition=condition)]
    )
    documents = generation.get_documents([id for id, _ in response.hits])
    return {id: documents[id].metadata for id in sorted(documents)}


def find_example(
    generation: IndexGeneration, condition: Condition, field: str, kinds: Collection[ValueKind]
) -> tuple[str, Any] | None:
    """Return the ID of a document that matches `condition`, and its value of one of `kinds` in `field`."""
    for id, metadata in sample_metadata(generation, condition).items():
        for path, value in iter_metadata_values(metadata):
            if path == field and parse_scalar(value).kind in kinds:
                return id, value
    return None


def get_facet_prefix(generation: IndexGeneration, field: str) -> str:
    """Return the prefix of the terms whose suffixes are the spellings of the values of `field`.

    Raises:
        InputError: No document has a scalar in `field`.
    """
    profile = get_cached_profiles(generation, [field]).get(field)
    if profile is None or profile.kinds == {ValueKind.OBJECT}:
        _fetch_scalar_profile(generation, field)
    return encode_term_prefix(field, TEXT_TAG)


def get_sort_prefixes(generation: IndexGeneration, field: str) -> tuple[str, ...]:
    """Return the prefixes of the terms whose suffixes order the values of the most common type in `field`.

    Text is ordered by its first 64 characters, ignoring case and accents except in format 1. Numbers in a
    text field are in numeric order, before the letters.

    Raises:
        InputError: No document has a scalar in `field`, or its values are ambiguous.
    """
    profile = _fetch_scalar_profile(generation, field)
    kinds = _select_dominant_kinds(
        generation, profile, [NUMBER_KINDS, DATE_KINDS, frozenset({ValueKind.BOOLEAN}), TEXT_KINDS]
    )
    number_prefixes = profile.get_number_prefixes(profile.get_number_conventions()[0])
    _require_readable_values(generation, profile, kinds)
    if kinds == NUMBER_KINDS:
        return number_prefixes
    if kinds == DATE_KINDS:
        return profile.get_date_prefixes(profile.get_date_conventions()[0])
    if ValueKind.BOOLEAN in kinds:
        return (encode_term_prefix(field, BOOLEAN_TAG),)
    if generation.settings.format_version == 1:
        return (encode_term_prefix(field, TEXT_TAG),)
    return (
        encode_term_prefix(field, FOLDED_TEXT_TAG),
        *(number_prefixes if profile.kinds & NUMBER_KINDS else ()),
    )


def create_value_reader(
    generation: IndexGeneration, field: str
) -> Callable[[Mapping[str, Any]], list[float | int | datetime]]:
    """Return a function from a document's metadata to its numbers in `field`, or to its dates.

    The function returns only the type that more documents have. Its datetimes have a time zone.

    Raises:
        InputError: No document has a number or a date in `field`, or its values are ambiguous.
    """
    profile = _fetch_scalar_profile(generation, field)
    kinds = _select_dominant_kinds(generation, profile, [NUMBER_KINDS, DATE_KINDS])
    _require_readable_values(generation, profile, kinds or NUMBER_KINDS | DATE_KINDS)
    if not kinds:
        raise InputError(f"The field {field!r} holds {describe_types(profile)}, and no number or date.")
    [convention, *_] = (
        profile.get_date_conventions() if kinds == DATE_KINDS else profile.get_number_conventions()
    )

    def read_values(metadata: Mapping[str, Any]) -> list[float | int | datetime]:
        values = (parse_scalar(value) for path, value in iter_metadata_values(metadata) if path == field)
        return [value.get_reading(convention) for value in values if value.kind in kinds]

    return read_values


def describe_types(profile: FieldProfile) -> str:
    """Return the types of the field's scalars, such as "numbers and text"."""
    names = {
        "numbers": NUMBER_KINDS,
        "dates": DATE_KINDS,
        "booleans": {ValueKind.BOOLEAN},
        "text": TEXT_KINDS,
    }
    return " and ".join(name for name, kinds in names.items() if profile.kinds & kinds) or "text"


def format_value(value: object) -> str:
    """Return `value` as a short JSON literal, for a message."""
    literal = json.dumps(value, ensure_ascii=False, default=str)
    return literal if len(literal) <= 60 else f"{literal[:56]}...{literal[-1]}"


def create_unknown_field_error(generation: IndexGeneration, field: str) -> InputError:
    """Return the error for a field that no document has, which is more likely a typo than intended."""
    similar_fields = get_close_matches(field, list_fields(generation), n=10, cutoff=0)
    advice = (
        f"its fields include {', '.join(similar_fields)}"
        if similar_fields
        else "ingest documents with metadata"
    )
    return InputError(f"No document in the index has the field {field!r}; {advice}.")


def find_nested_field(generation: IndexGeneration, field: str) -> str:
    """Return the path of a scalar inside the objects of `field`, preferring text, as an example."""
    samples = sample_metadata(generation, build_exists_condition(generation, field)).values()
    members = [node for metadata in samples for node in iter_metadata_values(metadata)]
    members.sort(key=lambda member: parse_scalar(member[1]).kind is not ValueKind.TEXT)
    return next((path for path, _ in members if path.startswith(f"{field}.")), f"{field}.name")


def create_ambiguity_error(profile: FieldProfile, id: str | None, value: str) -> InputError:
    """Return the error for the ambiguous `value` of the document `id`, or of the filter if that is None."""
    first, second = parse_scalar(value).readings
    if isinstance(first, datetime) and isinstance(second, datetime):
        readings, fix = f"{first:%Y-%m-%d} or {second:%Y-%m-%d}", "dates as YYYY-MM-DD"
        conflict = (
            "both day-first and month-first dates" if ValueKind.DAY_FIRST_DATE in profile.kinds else None
        )
        absence = "no date in the field shows whether the day or the month is first"
    else:
        readings, fix = f"{first} or {second}", "numbers with a decimal point and no thousands separator"
        conflict = (
            "both decimal points and decimal commas"
            if ValueKind.DECIMAL_POINT_NUMBER in profile.kinds
            else None
        )
        absence = "no number in the field shows whether the decimal separator is a point or a comma"
    cause = f"the field has {conflict}" if conflict else absence
    location = "the filter" if id is None else f"document {id!r}"
    return InputError(
        f"The value {format_value(value)} of {profile.field!r} in {location} is ambiguous: it is {readings}, "
        f"and {cause}. Write {fix}{'' if id is None else ', and ingest again'}."
    )


def create_format1_error(feature: str) -> UnsupportedError:
    """Return the error for `feature`, a noun phrase that starts a sentence, on a format 1 generation."""
    step = format_option("Index.ingest(rebuild=True)", "plait ingest --rebuild")
    return UnsupportedError(f"{feature} needs index format 2; upgrade the index with {step}.")


def _fetch_scalar_profile(generation: IndexGeneration, field: str) -> FieldProfile:
    profile = fetch_profiles(generation, [field])[field]
    if not profile.kinds:
        raise create_unknown_field_error(generation, field)
    if profile.kinds == {ValueKind.OBJECT}:
        example = find_nested_field(generation, field)
        raise InputError(f"The field {field!r} holds objects; name a field inside them, such as {example!r}.")
    return profile


def _select_dominant_kinds(
    generation: IndexGeneration, profile: FieldProfile, candidates: list[frozenset[ValueKind]]
) -> frozenset[ValueKind]:
    """Return the first of `candidates` that the most documents have, or an empty set if they have none."""
    if len(candidates := [kinds for kinds in candidates if kinds & profile.kinds]) <= 1:
        return next(iter(candidates), frozenset())
    requests = [
        CountRequest(condition=build_kind_condition(generation, profile.field, kinds)) for kinds in candidates
    ]
    totals = [response.total for response in generation.execute_requests(requests)]
    return candidates[totals.index(max(totals))]


def _require_readable_values(
    generation: IndexGeneration, profile: FieldProfile, kinds: frozenset[ValueKind]
) -> None:
    """Raise `InputError` if values of `kinds` are ambiguous, or have no typed terms in format 1."""
    field = profile.field
    if unresolved_kinds := profile.get_unresolved_kinds() & kinds:
        condition = build_kind_condition(generation, field, unresolved_kinds)
        if example := find_example(generation, condition, field, unresolved_kinds):
            raise create_ambiguity_error(profile, *example)
    if generation.settings.format_version == 1 and ValueKind.UNREADABLE in profile.kinds:
        condition = build_kind_condition(generation, field, [ValueKind.UNREADABLE])
        if example := find_example(generation, condition, field, NUMBER_KINDS | DATE_KINDS):
            raise create_format1_error(f"Reading the value {format_value(example[1])} of {field!r}")
