"""The requests that a backend executes and its responses, as immutable values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from plait.backends.documents import StoredDocument

#: The maximum `limit` of a request, equal to the engines' default.
MAX_RESULT_WINDOW = 10_000
#: The maximum number of distinct terms, over all fields, in a lexical request. The engines' can be 1,024.
MAX_CLAUSE_COUNT = 1_000
#: A query of up to this length cannot exceed `MAX_CLAUSE_COUNT` in three fields.
LONG_QUERY_CHARACTERS = MAX_CLAUSE_COUNT // 3


@dataclass(frozen=True)
class AnyTerm:
    """The document has one of these metadata terms."""

    terms: tuple[str, ...]


@dataclass(frozen=True)
class TermRange:
    """The document has a metadata term from `low` up to, but not including, `high`."""

    low: str
    high: str


@dataclass(frozen=True)
class Phrase:
    """The title, the text or a short field has these words in order, within `slop` position moves."""

    text: str
    slop: int = 0


@dataclass(frozen=True)
class TextMatch:
    """The document is a hit of `request` at any rank. The request's `condition` and `limit` are ignored."""

    request: LexicalRequest


@dataclass(frozen=True)
class AnyId:
    """The document has one of these IDs."""

    ids: tuple[str, ...]


@dataclass(frozen=True)
class AllOf:
    parts: tuple[Condition, ...]


@dataclass(frozen=True)
class AnyOf:
    parts: tuple[Condition, ...]


@dataclass(frozen=True)
class Not:
    part: Condition


Condition = AnyTerm | TermRange | Phrase | TextMatch | AnyId | AllOf | AnyOf | Not


def intersect_conditions(*conditions: Condition | None) -> Condition | None:
    """Return the conjunction of `conditions`, in which None matches every document."""
    parts = tuple(condition for condition in conditions if condition is not None)
    return AllOf(parts) if len(parts) > 1 else next(iter(parts), None)


@dataclass(frozen=True, kw_only=True)
class Request:
    limit: int
    condition: Condition | None = None
    #: Include the hits' documents in the response, if that saves a round trip.
    with_documents: bool = False


class ApproximateTerm(NamedTuple):
    """Adds `score` to a document with a word that is within `max_edits` of `word`, or starts with it."""

    word: str
    max_edits: int
    is_prefix: bool
    score: float = 1.0


@dataclass(frozen=True, kw_only=True)
class LexicalRequest(Request):
    text: str
    #: Weight of each of the fields "text" (which includes the title), "title" and "expansions".
    weights: dict[str, float]
    #: "bm25", "ql" or "tfidf".
    similarity: str = "bm25"
    #: Phrases that add to the score without being required.
    phrases: tuple[Phrase, ...] = ()
    #: Weights by analyzed term. If not empty, they replace `text`.
    terms: dict[str, float] = field(default_factory=dict)
    #: Weights by the path of a short field. The key None adds its weight to all of them. Format 2 only.
    short_field_weights: dict[str | None, float] = field(default_factory=dict)
    #: Format 2 only.
    approximate_terms: tuple[ApproximateTerm, ...] = ()


@dataclass(frozen=True, kw_only=True)
class KnnRequest(Request):
    """Ranks documents by the inner product of their best passage with `vector`."""

    vector: np.ndarray
    #: The candidate count of an approximate search. It, and not `limit`, determines which are found.
    num_candidates: int


@dataclass(frozen=True, kw_only=True)
class FilterRequest(Request):
    """Returns documents that match `condition`, with meaningless scores."""

    #: Return the highest IDs, in descending order. Otherwise the selection and order are unspecified.
    sort_by_id: bool = False


@dataclass(frozen=True, kw_only=True)
class CountRequest(Request):
    """Returns the exact number of documents that match `condition`, as `total`."""

    limit: int = 0


@dataclass(frozen=True, kw_only=True)
class TermCountRequest(Request):
    """Returns the first `limit` filter terms of the documents that match `condition`, as `term_counts`."""

    #: Only terms that start with it are counted. It has no double quote.
    prefix: str
    #: "count" is descending, with ties by ascending term. The others are by term, and require format 2.
    order: Literal["count", "ascending", "descending"] = "count"


@dataclass(frozen=True, kw_only=True)
class QueryDslRequest(Request):
    """A user's own Query DSL, on this index or another."""

    body: dict[str, Any]
    index: str | None = None


class SearchResponse(NamedTuple):
    #: IDs and scores. Ties at the cutoff are broken by ID descending; the caller sorts the hits.
    hits: list[tuple[str, float]]
    documents: dict[str, StoredDocument]
    #: Terms, including their prefix, with the exact number of matching documents that have each.
    term_counts: Sequence[tuple[str, int]] = ()
    total: int = 0


class TermStatistics(NamedTuple):
    term_frequency: int
    #: The fraction of the index's documents that contain the term.
    document_frequency_ratio: float
