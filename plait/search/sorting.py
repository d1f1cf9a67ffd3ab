"""Orders the documents that match a condition by a metadata field or by ID.

Filter terms sort in the order of their values, so term counts give the value at which a page ends, and only
the documents up to that value are fetched.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from plait.backends.filter_terms import encode_filter_terms
from plait.backends.requests import (
    MAX_RESULT_WINDOW,
    AnyId,
    AnyTerm,
    Condition,
    FilterRequest,
    Not,
    TermCountRequest,
    intersect_conditions,
)
from plait.search.executor import BatchContext


class SortKey(NamedTuple):
    #: From `get_sort_prefixes`. The suffix of a term with one of them is a sort value.
    prefixes: tuple[str, ...]
    descending: bool

    def build_condition(self, values: Iterable[str]) -> Condition:
        """Return the condition that a document has one of the sort values `values`."""
        return AnyTerm(tuple(prefix + value for value in values for prefix in self.prefixes))


def fetch_sorted_ids(
    batch: BatchContext, condition: Condition | None, key: SortKey | None, length: int
) -> list[str]:
    """Return the first `length` documents that match `condition`.

    A document is ordered by its first value in the direction of `key`, and then by ID descending. Documents
    without a value are last. If `key` is None, no document has a value.
    """
    ids: list[str] = []
    value_limit = length
    while len(ids) < length:
        remaining = intersect_conditions(condition, Not(AnyId(tuple(ids))) if ids else None)
        if key is None or not (counts := _count_first_values(batch, remaining, key, value_limit)):
            request = FilterRequest(condition=remaining, limit=length - len(ids), sort_by_id=True)
            [response] = batch.generation.execute_requests([request])
            return ids + [id for id, _ in response.hits]
        ids += _fetch_first_ids(batch, remaining, key, counts, value_limit)
        # A document with a list counts once for each value, so an iteration can return too few documents.
        value_limit = min(2 * value_limit, MAX_RESULT_WINDOW)
    return ids[:length]


def _count_first_values(
    batch: BatchContext, condition: Condition | None, key: SortKey, limit: int
) -> list[tuple[str, int]]:
    """Return the first `limit` sort values in order, each with its document count."""
    requests = [
        TermCountRequest(
            condition=condition,
            prefix=prefix,
            order="descending" if key.descending else "ascending",
            limit=limit,
        )
        for prefix in key.prefixes
    ]
    counts: Counter[str] = Counter()
    for prefix, response in zip(key.prefixes, batch.generation.execute_requests(requests), strict=True):
        counts.update({term.removeprefix(prefix): count for term, count in response.term_counts})
    return sorted(counts.items(), reverse=key.descending)[:limit]


def _fetch_first_ids(
    batch: BatchContext,
    condition: Condition | None,
    key: SortKey,
    counts: Sequence[tuple[str, int]],
    limit: int,
) -> list[str]:
    """Return, in order, up to `limit` of the first documents that have a value in `counts`."""
    values = [value for value, _ in counts]
    complete_count = sum(total <= limit for total in accumulate(count for _, count in counts))
    has_complete_value = key.build_condition(values[:complete_count])
    # Any number of documents can tie at the boundary value, so the backend selects among them by ID.
    has_boundary_value = key.build_condition(values[complete_count : complete_count + 1])
    conditions = (
        intersect_conditions(condition, has_complete_value),
        intersect_conditions(condition, has_boundary_value, Not(has_complete_value)),
    )
    responses = batch.generation.execute_requests(
        [FilterRequest(condition=part, limit=limit, sort_by_id=True) for part in conditions]
    )
    complete_ids, boundary_ids = ([id for id, _ in response.hits] for response in responses)
    batch.fetch_documents(complete_ids)
    # The sort is stable in both directions, so ties stay in descending ID order.
    complete_ids.sort(key=lambda id: _get_sort_value(batch, id, key), reverse=key.descending)
    return (complete_ids + boundary_ids)[:limit]


def _get_sort_value(batch: BatchContext, id: str, key: SortKey) -> str:
    """Return the document's first sort value; empty if a concurrent write removed it."""
    document = batch.documents.get(id)
    terms = encode_filter_terms(document, batch.generation.settings) if document else ()
    values = (
        term.removeprefix(prefix) for term in terms for prefix in key.prefixes if term.startswith(prefix)
    )
    return (max if key.descending else min)(values, default="")
