"""The options that select and order the hits of a search, validated without I/O."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from plait.backends.requests import MAX_RESULT_WINDOW
from plait.errors import InputError, format_option
from plait.search.limits import DEFAULT_FACET_LIMIT, MAX_FACET_FIELD_COUNT
from plait.search.results import is_integer, validate_page
from plait.search.stages.base import is_number

_MAX_FLOAT32 = float(np.finfo(np.float32).max)


class SortOrder(NamedTuple):
    field: str
    descending: bool


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The arguments of `Index.search` that apply after retrieval, which documents them."""

    limit: int
    offset: int
    facets: tuple[str, ...]
    facet_limit: int
    sort: SortOrder | None
    collapse: str | None
    #: Rounded to float32, like the scores that it is compared with.
    min_score: float | None
    include_text: bool

    @classmethod
    def from_arguments(
        cls,
        limit: int,
        offset: int,
        facets: Iterable[str] | None = None,
        facet_limit: int = DEFAULT_FACET_LIMIT,
        sort: str | None = None,
        collapse: str | None = None,
        min_score: float | None = None,
        include_text: bool = True,
    ) -> Self:
        """Validate and parse the arguments of `Index.search` that have these names.

        Raises:
            InputError: An argument is invalid.
        """
        validate_page(limit, offset)
        if not (is_integer(facet_limit) and 1 <= facet_limit <= MAX_RESULT_WINDOW):
            raise InputError(
                f"{format_option('facet_limit')} must be an integer from 1 to {MAX_RESULT_WINDOW:,}, "
                f"got {ascii(facet_limit)[:60]}."
            )
        return cls(
            limit=int(limit),
            offset=int(offset),
            facets=() if facets is None else _parse_facets(facets),
            facet_limit=int(facet_limit),
            sort=None if sort is None else _parse_sort(sort),
            collapse=None if collapse is None else _validate_field(collapse, format_option("collapse")),
            min_score=None if min_score is None else _parse_min_score(min_score),
            include_text=include_text,
        )

    @property
    def length(self) -> int:
        """The number of hits up to the end of the page."""
        return self.offset + self.limit

    def validate_browsing(self, has_filter: bool) -> None:
        """Raise `InputError` unless these options are meaningful for a search with no query."""
        if self.min_score is not None:
            raise InputError(
                f"{format_option('min_score')} requires a query; without one, hits have no score."
            )
        if not (has_filter or self.facets or self.sort or self.collapse):
            raise InputError(
                f"The query is missing; give one, or browse with {format_option('filter')} or "
                f"{format_option('sort')}. The filter {{}} passes every document."
            )


def validate_passage_options(query: str | None, **document_options: object) -> str:
    """Return `query`, if a request for passages has one and none of the options that apply to documents.

    Raises:
        InputError: `query` is None, or one of `document_options` is set.
    """
    if query is None:
        raise InputError(f"{format_option('passages')} requires a query.")
    for name, value in document_options.items():
        if value:
            option = format_option(name, "--facet") if name == "facets" else format_option(name)
            raise InputError(f"{option} applies to documents; omit it or {format_option('passages')}.")
    return query


def _parse_facets(facets: object) -> tuple[str, ...]:
    option = format_option("facets", "--facet")
    if isinstance(facets, str) or not isinstance(facets, Iterable):
        raise InputError(f'{option} must be a list of fields such as ["brand"], got {ascii(facets)[:60]}.')
    fields = tuple(dict.fromkeys(_validate_field(field, option) for field in facets))
    if len(fields) > MAX_FACET_FIELD_COUNT:
        raise InputError(f"{option} names {len(fields):,} fields; the maximum is {MAX_FACET_FIELD_COUNT}.")
    return fields


def _parse_sort(sort: str) -> SortOrder:
    option = format_option("sort")
    field, separator, direction = _validate_field(sort, option).rpartition(":")
    if not separator:
        return SortOrder(sort, descending=False)
    if not field or direction.lower() not in ("asc", "desc"):
        raise InputError(
            f'{option} must be one field and a direction, as in "price:asc" or "price:desc", '
            f"got {ascii(sort)[:60]}."
        )
    return SortOrder(field, descending=direction.lower() == "desc")


def _validate_field(field: object, option: str) -> str:
    # A lone surrogate cannot be encoded, so no document has such a field.
    if not (isinstance(field, str) and field and field.encode(errors="replace").decode() == field):
        raise InputError(f"{option} needs the name of a field, got {ascii(field)[:60]}.")
    return field


def _parse_min_score(min_score: float) -> float:
    value = min_score.item() if isinstance(min_score, np.generic) else min_score
    if not is_number(value):
        raise InputError(f"{format_option('min_score')} must be a finite number, got {ascii(value)[:60]}.")
    return float(np.float32(max(-_MAX_FLOAT32, min(value, _MAX_FLOAT32))))
