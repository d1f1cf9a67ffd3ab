"""Selects the lowest-scoring queries, and builds each system's ranking of them for display."""

import heapq
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from plait.errors import PlaitError
from plait.eval.measures import Measure
from plait.eval.results import EvaluationResult, SystemResult

if TYPE_CHECKING:
    from plait.index import Index

_MAX_QUERY_COUNT = 8
_MAX_HIT_COUNT = 10
_MAX_MISS_COUNT = 3
_MAX_LABEL_CHARACTERS = 140


class DocumentRow(NamedTuple):
    document_id: str
    #: None if the system did not retrieve the document.
    rank: int | None
    #: None if the document is not judged.
    grade: int | None
    is_relevant: bool
    miss_reason: str = ""


class RankingColumn(NamedTuple):
    """One system's results for one query."""

    #: The value of the first measure.
    value: float
    hits: list[DocumentRow]
    #: The highest-graded relevant documents that are not in `hits`.
    misses: list[DocumentRow]


class WorstQueries(NamedTuple):
    #: Heading → query id → a column for each system.
    groups: dict[str, dict[str, list[RankingColumn]]]
    #: Document id → its title or the start of its text, for the documents in the index.
    labels: dict[str, str]


def build_worst_queries(result: EvaluationResult, index: Index | None) -> WorstQueries:
    groups = {
        heading: {
            query_id: [_build_column(result, system, query_id) for system in result.systems.values()]
            for query_id in query_ids
        }
        for heading, query_ids in _select_queries(result).items()
        if query_ids
    }
    all_columns = (column for group in groups.values() for columns in group.values() for column in columns)
    document_ids = {row.document_id for column in all_columns for row in (*column.hits, *column.misses)}
    return WorstQueries(groups, _fetch_labels(index, document_ids) if index and document_ids else {})


def _select_queries(result: EvaluationResult) -> dict[str, list[str]]:
    """Return the query ids of each group, by heading."""
    measure, (baseline, *other_systems) = result.measures[0], result.systems.values()
    best_system = max(result.systems.values(), key=lambda system: system.means[measure])
    relevance_threshold = Measure.parse(measure).relevance_threshold
    # Every ranking scores 0 on a query with no relevant document, so such a query is not informative.
    best_system_values = (
        (best_system.values[measure][query_id], query_id)
        for query_id, grades in result.qrels.items()
        if any(grade >= relevance_threshold for grade in grades.values())
    )
    min_differences = (
        (min((system.values[measure][query_id] - value for system in other_systems), default=0), query_id)
        for query_id, value in baseline.values[measure].items()
    )
    heading_suffix = f" of the best system, {best_system.name}" if other_systems else ""
    return {
        f"Lowest {measure}{heading_suffix}": _select_lowest(best_system_values, upper_bound=1),
        f"Largest losses of any system to {baseline.name}": _select_lowest(min_differences, upper_bound=0),
    }


def _select_lowest(values_with_ids: Iterable[tuple[float, str]], upper_bound: float) -> list[str]:
    lowest = heapq.nsmallest(_MAX_QUERY_COUNT, values_with_ids)
    return [query_id for value, query_id in lowest if value < upper_bound - 1e-9]


def _build_column(result: EvaluationResult, system: SystemResult, query_id: str) -> RankingColumn:
    measure, grades = result.measures[0], result.qrels[query_id]
    relevance_threshold = Measure.parse(measure).relevance_threshold
    top_ids = [document_id for document_id, _ in system.rankings[query_id][:_MAX_HIT_COUNT]]
    hits = [
        DocumentRow(
            document_id,
            rank=rank,
            grade=grades.get(document_id),
            is_relevant=grades.get(document_id, 0) >= relevance_threshold,
        )
        for rank, document_id in enumerate(top_ids, 1)
    ]
    missed_ids = (
        document_id
        for document_id, grade in grades.items()
        if grade >= relevance_threshold and document_id not in top_ids
    )
    miss_reasons = {miss.document: miss.cause.value for miss in system.misses if miss.query == query_id}
    misses = [
        DocumentRow(
            document_id,
            rank=system.judged_ranks[query_id].get(document_id),
            grade=grades[document_id],
            is_relevant=True,
            miss_reason=miss_reasons.get(document_id, ""),
        )
        for document_id in heapq.nlargest(_MAX_MISS_COUNT, missed_ids, key=grades.__getitem__)
    ]
    return RankingColumn(system.values[measure][query_id], hits, misses)


def _fetch_labels(index: Index, document_ids: Iterable[str]) -> dict[str, str]:
    try:
        generation = index.backend.get_active_generation()
        documents = generation.get_documents(list(document_ids)) if generation else {}
    except PlaitError as error:
        # An evaluation can take hours, so an unavailable index must not prevent writing its report.
        logging.getLogger(__name__).warning("The report shows documents by id only: %s", error)
        return {}
    labels = {}
    for document_id, document in documents.items():
        text = document.title or document.text
        labels[document_id] = (
            f"{text[:_MAX_LABEL_CHARACTERS]}…" if len(text) > _MAX_LABEL_CHARACTERS else text
        )
    return labels
