"""Sweeps the fusion weight and the rerank depth, reusing an executor's cached rankings and model scores."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

from plait.eval.measures import Scorer
from plait.eval.results import Sweep
from plait.eval.topics import Topics
from plait.search.executor import PipelineExecutor
from plait.search.stages.base import Stage
from plait.search.stages.cross_encoder import Rerank
from plait.search.stages.fusion import Interpolate, Rrf

_FUSION_WEIGHTS = [tenths / 10 for tenths in range(11)]
_RERANK_DEPTHS = (5, 10, 20, 30, 50, 75, 100, 200, 500)


class _SweepPlan(NamedTuple):
    parameter: str
    stage: Stage
    #: The stage to run for each value of the parameter.
    variants: dict[float, Stage]


class Sweeper:
    """Accumulates, query by query, the measure of each variant of the pipelines' stages."""

    def __init__(self, pipelines: Iterable[Stage], scorer: Scorer, topics: Topics, limit: int) -> None:
        stages = dict.fromkeys(stage for pipeline in pipelines for stage in pipeline.walk())
        self._plans = [plan for stage in stages for plan in _plan_sweeps(stage)]
        self._scorer = scorer
        self._topics = topics
        self._limit = limit
        #: The measure by variant and query ID.
        self._scores: dict[Stage, dict[str, float]] = defaultdict(dict)

    def add_query(self, executor: PipelineExecutor) -> None:
        """Score every variant on the executor's query."""
        query_id = str(executor.query.id)
        for plan in self._plans:
            for variant in plan.variants.values():
                ranking = executor.get_ranking(variant, self._topics.get_request_limit(self._limit))
                ranking = self._topics.remove_identical_id(query_id, ranking)[: self._limit]
                self._scores[variant][query_id] = self._scorer(query_id, [id for id, _ in ranking])

    def build_sweeps(self) -> list[Sweep]:
        """Return the means over the queries added so far."""
        return [
            Sweep(
                parameter,
                stage.expression,
                str(self._scorer.measure),
                [(value, fmean(self._scores[variant].values())) for value, variant in variants.items()],
            )
            for parameter, stage, variants in self._plans
        ]


def reweight_fusion(fusion: Stage, first_weight: float) -> Stage:
    """Return a fusion of two inputs with the weights `first_weight` and `1 - first_weight`."""
    if isinstance(fusion, Interpolate):
        return fusion(alpha=first_weight)
    return fusion(weights=None if first_weight == 0.5 else (first_weight, round(1 - first_weight, 6)))


def _plan_sweeps(stage: Stage) -> Iterator[_SweepPlan]:
    if isinstance(stage, Rrf | Interpolate) and len(stage.inputs) == 2:
        variants = {weight: reweight_fusion(stage, weight) for weight in _FUSION_WEIGHTS}
        yield _SweepPlan("fusion weight", stage, variants)
    if isinstance(stage, Rerank):
        # Only depths whose scores are cached already. Depth 0 is the ranking before reranking.
        depths = [*(depth for depth in _RERANK_DEPTHS if depth < stage.depth), stage.depth]
        variants = {0: stage.inputs[0], **{depth: stage(depth=depth) for depth in depths}}
        yield _SweepPlan("rerank depth", stage, variants)
