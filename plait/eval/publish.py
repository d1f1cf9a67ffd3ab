"""Converts a report to rows, and publishes them for Kibana and OpenSearch Dashboards."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from plait.eval.rendering.tables import Row, build_miss_rows
from plait.eval.report import Report
from plait.kibana.publish import MISSES, QUERIES, RUNS, SCORES, PublishResult, write_evaluation

if TYPE_CHECKING:
    from plait.index import Index


def publish(report: Report, index: Index) -> PublishResult:
    """Append a report's rankings, per-query values, missed documents and means to the result indexes.

    Args:
        report: The result of `plait.evaluate`.
        index: An index on a cluster. The result indexes are named after it, and are created if missing.

    Returns:
        The id of the published evaluation, and the number of rows written to each result index.

    Raises:
        UnsupportedError: `index` is embedded.
        BackendError: An index that Plait did not create has one of the names, or a write failed.
    """
    rows = {
        RUNS.kind: _build_run_rows(report),
        QUERIES.kind: _build_query_rows(report),
        MISSES.kind: _build_flat_miss_rows(report),
        SCORES.kind: _build_score_rows(report),
    }
    return write_evaluation(index, rows)


def _build_run_rows(report: Report) -> Iterator[Row]:
    for name, system in report.systems.items():
        for query_id, ranking in system.rankings.items():
            query_fields = {"system": name, "query_id": query_id, "query": report.queries.get(query_id)}
            for rank, (document_id, score) in enumerate(ranking, 1):
                grade = report.qrels[query_id].get(document_id)
                yield query_fields | {"rank": rank, "document": document_id, "score": score, "grade": grade}


def _build_query_rows(report: Report) -> Iterator[Row]:
    baseline = next(iter(report.systems.values()))
    for name, system in report.systems.items():
        for measure, values in system.values.items():
            for query_id, value in values.items():
                yield {
                    "system": name,
                    "query_id": query_id,
                    "query": report.queries.get(query_id),
                    **_build_measure_fields(report, measure),
                    "value": value,
                    "delta": None if system is baseline else value - baseline.values[measure][query_id],
                    "ms": system.latency_seconds[query_id] * 1000 if system.latency_seconds else None,
                }


def _build_flat_miss_rows(report: Report) -> Iterator[Row]:
    for row in build_miss_rows(report):
        yield row | {"ranks": [f"{rank} in {stage}" for stage, rank in row["ranks"].items()]}


def _build_score_rows(report: Report) -> Iterator[Row]:
    comparison_fields = {
        (comparison.system, comparison.measure): asdict(comparison) for comparison in report.comparisons
    }
    for name, system in report.systems.items():
        for measure, mean in system.means.items():
            yield {
                "system": name,
                "pipeline": system.pipeline,
                **_build_measure_fields(report, measure),
                "mean": mean,
                "queries": len(report.qrels),
                **system.latency,
                **comparison_fields.get((name, measure), {}),
            }


def _build_measure_fields(report: Report, measure: str) -> Row:
    return {"measure": measure, "first_measure": measure == report.measures[0]}
