"""Runs candidate pipelines on the tuning queries, and caches their scores and latencies."""

from collections.abc import Callable, Hashable, Iterable
from statistics import median

import numpy as np

from plait.backends.base import IndexGeneration
from plait.eval.identical_ids import CHECKED_HIT_COUNT
from plait.eval.latency import rank_with_timings, warm_up_pipelines
from plait.eval.measures import Measure, Scorer
from plait.eval.topics import Topics
from plait.index import Index
from plait.search.executor import PipelineExecutor
from plait.search.ranking import Ranking
from plait.search.stages.base import Fusion, Stage
from plait.tuning.search_space import LATENCY_NEUTRAL_OPTIONS
from plait.types import Progress, Query

_TIMED_QUERY_COUNT = 7


class TrialRunner:
    """Measures pipelines on the queries of `topics`. `budget_ms` is the maximum median latency, if any."""

    def __init__(
        self, index: Index, topics: Topics, measure: Measure, *, budget_ms: float | None, progress: Progress
    ) -> None:
        self.index = index
        self.topics = topics
        self.queries = topics.queries
        self.measure = measure
        self._scored_hit_count = measure.cutoff or 100
        #: The number of hits to retrieve.
        self.limit = topics.get_request_limit(self._scored_hit_count)
        self.budget_ms = budget_ms
        self.progress = progress
        #: Each scored pipeline's value of `measure` for each query.
        self.scores: dict[Stage, np.ndarray] = {}
        #: Query id → the first hits of the first pipeline that was scored.
        self.first_hits: dict[str, Ranking] = {}
        self._scorer = Scorer(measure, topics.qrels)
        self._latencies_ms: dict[Hashable, float] = {}

    def get_active_generation(self) -> IndexGeneration:
        return self.index.create_executor(self.queries[0]).generation

    def score_pipelines(
        self,
        task: str,
        pipelines: Iterable[Stage],
        on_query: Callable[[PipelineExecutor], None] | None = None,
    ) -> None:
        """Add `pipelines` to `scores` in one pass over the queries, sharing rankings and model scores.

        Args:
            task: The name to report to `progress`.
            pipelines: Those that are in `scores` already are skipped.
            on_query: Called with each query's executor after the pipelines have run.
        """
        new_scores = {stage: np.zeros(len(self.queries)) for stage in pipelines if stage not in self.scores}
        for query_index, query in enumerate(self.queries):
            executor = self.index.create_executor(query)
            for pipeline, scores in new_scores.items():
                scores[query_index] = self.score_ranking(query, executor.get_ranking(pipeline, self.limit))
            if on_query:
                on_query(executor)
            self.progress(task, query_index + 1, len(self.queries))
        self.scores |= new_scores

    def score_ranking(self, query: Query, ranking: Ranking) -> float:
        query_id = str(query.id)
        self.first_hits.setdefault(query_id, ranking[:CHECKED_HIT_COUNT])
        ranking = self.topics.remove_identical_id(query_id, ranking)[: self._scored_hit_count]
        return self._scorer(query_id, [id for id, _ in ranking])

    def measure_latency_ms(self, pipeline: Stage) -> float:
        """Return the median latency, measured apart from `score_pipelines`, whose caches would lower it."""
        if (key := _build_latency_key(pipeline)) not in self._latencies_ms:
            warm_up_pipelines(self.index, self.queries, [pipeline])
            executors = map(self.index.create_executor, self.queries[-_TIMED_QUERY_COUNT:])
            seconds = [
                rank_with_timings(executor, [pipeline], self.limit)[pipeline][1] for executor in executors
            ]
            self._latencies_ms[key] = median(seconds) * 1000
        return self._latencies_ms[key]

    def is_within_budget(self, pipeline: Stage) -> bool:
        return self.budget_ms is None or self.measure_latency_ms(pipeline) <= self.budget_ms


def _build_latency_key(pipeline: Stage) -> Hashable:
    """Return a key that is equal for pipelines that do the same work."""
    return tuple(
        (
            Fusion if isinstance(stage, Fusion) else type(stage),
            tuple(
                (name, value)
                for name, value in stage.get_options().items()
                if name not in LATENCY_NEUTRAL_OPTIONS
            ),
        )
        for stage in pipeline.walk()
    )
