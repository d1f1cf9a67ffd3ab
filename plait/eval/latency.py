"""Runs several pipelines for one query, and measures the latency that each would have alone."""

from collections.abc import Iterable, Sequence

from plait.index import Index
from plait.search.executor import PipelineExecutor
from plait.search.ranking import Ranking
from plait.search.stages.base import Retriever, Stage
from plait.types import Query

_MAX_WARM_UP_QUERY_COUNT = 10


def warm_up_pipelines(index: Index, queries: Sequence[Query], pipelines: Iterable[Stage]) -> None:
    """Load every model before timing. A reranker loads only for a query that has candidates."""
    cold_pipelines = list(pipelines)
    for query in queries[:_MAX_WARM_UP_QUERY_COUNT]:
        executor = index.create_executor(query)
        cold_pipelines = [pipeline for pipeline in cold_pipelines if not executor.get_ranking(pipeline, 1)]


def rank_with_timings(
    executor: PipelineExecutor, pipelines: Iterable[Stage], limit: int
) -> dict[Stage, tuple[Ranking, float]]:
    """Return each pipeline's ranking and seconds. A shared stage runs once, and counts in full for each."""
    results = {}
    # Retrievers in one round trip share one timing, so a retriever that is also a pipeline must run first.
    for pipeline in sorted(dict.fromkeys(pipelines), key=_count_retrievers):
        with executor.disable_cache():
            ranking = executor.get_ranking(pipeline, limit)
        results[pipeline] = ranking, executor.trace.get_total_seconds(pipeline)
    return results


def _count_retrievers(pipeline: Stage) -> int:
    return sum(isinstance(stage, Retriever) for stage in pipeline.walk())
