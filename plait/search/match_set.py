"""The match set of a query: the documents that facets count and `sort` orders."""

from collections.abc import Iterator
from itertools import dropwhile, repeat

from plait.backends.requests import (
    MAX_RESULT_WINDOW,
    AnyId,
    AnyOf,
    Condition,
    TextMatch,
    intersect_conditions,
)
from plait.search.executor import PipelineExecutor
from plait.search.passage_scoring import MAX_PASSAGE_COUNT
from plait.search.ranking import Ranking
from plait.search.stages.base import Fusion, RerankStage, Retriever, Stage
from plait.search.stages.cross_encoder import Rerank
from plait.search.stages.lexical import LexicalRetriever
from plait.search.stages.rm3 import Rm3

#: The number of hits that match for a retriever to which the pipeline gives no depth.
DEFAULT_MATCH_DEPTH = 100
#: The lengths at which to request a ranking when the required length is not known in advance.
RANKING_LENGTHS = (DEFAULT_MATCH_DEPTH, 1000, MAX_RESULT_WINDOW)


def build_match_condition(executor: PipelineExecutor, pipeline: Stage) -> Condition:
    """Return the condition for every lexical match and the top hits of the other retrievers."""
    parts: list[Condition] = []
    ids: set[str] = set()
    for stage, depth in dict.fromkeys(iter_matching_stages(pipeline)):
        if isinstance(stage, LexicalRetriever):
            parts += map(TextMatch, stage.build_requests(executor, depth))
        else:
            ids.update(id for id, _ in executor.get_ranking(stage, depth))
    # The top hits have passed the filter already.
    lexical_match = intersect_conditions(AnyOf(tuple(parts)), executor.condition)
    assert lexical_match is not None
    return AnyOf((lexical_match, AnyId(tuple(sorted(ids))))) if ids else lexical_match


def iter_matching_stages(stage: Stage, depth: int = DEFAULT_MATCH_DEPTH) -> Iterator[tuple[Stage, int]]:
    """Yield each stage that adds documents to the ranking of `stage`, with its depth in that pipeline."""
    if isinstance(stage, Retriever):
        yield stage, stage.depth or depth
    elif isinstance(stage, Rm3):
        yield stage, depth
    weights = stage.input_weights if isinstance(stage, Fusion) else repeat(1)
    for (input_stage, input_depth), weight in zip(stage.iter_inputs(depth), weights, strict=False):
        if weight:
            yield from iter_matching_stages(input_stage, input_depth)


def get_scoring_stage(pipeline: Stage) -> Stage:
    """Return the last stage of `pipeline` that computes its own scores, rather than adjusting its input's."""
    while not isinstance(pipeline, Retriever | Rm3 | Fusion | RerankStage):
        [pipeline] = pipeline.inputs
    return pipeline


def get_max_depth(pipeline: Stage) -> int:
    """Return the highest `depth` of any stage of `pipeline`, and at least `DEFAULT_MATCH_DEPTH`."""
    return max(DEFAULT_MATCH_DEPTH, *(getattr(stage, "depth", None) or 0 for stage in pipeline.walk()))


def get_passing_hits(
    executor: PipelineExecutor, pipeline: Stage, length: int, min_score: float | None
) -> Ranking:
    """Return the first `length` hits whose score is at least `min_score` and is not synthetic."""
    if min_score is None or not isinstance(reranker := get_scoring_stage(pipeline), RerankStage):
        return apply_min_score(executor.get_ranking(pipeline, length), min_score)
    # Every scored hit is within the depth, plus one hit that a later stage may have inserted.
    ranking = executor.get_ranking(pipeline, min(get_max_depth(pipeline) + 1, MAX_RESULT_WINDOW))
    return apply_min_score(_drop_unscored_hits(executor, reranker, ranking), min_score)[:length]


def get_all_passing_hits(executor: PipelineExecutor, pipeline: Stage, min_score: float) -> Ranking:
    """Return the hits that `get_passing_hits` returns for the entire result window."""
    for length in RANKING_LENGTHS:
        if len(ranking := get_passing_hits(executor, pipeline, length, min_score)) < length:
            break
    return ranking


def apply_min_score(ranking: Ranking, min_score: float | None) -> Ranking:
    """Return the hits of `ranking` whose score is at least `min_score`, or all if that is None."""
    return ranking if min_score is None else [(id, score) for id, score in ranking if score >= min_score]


def _drop_unscored_hits(executor: PipelineExecutor, reranker: RerankStage, ranking: Ranking) -> Ranking:
    """Drop the hits to which `reranker` gave synthetic scores, unless a later stage ranked them first."""
    if not (reranked := executor.trace.get_ranking(reranker)):
        return ranking
    unscored = reranked[reranker.depth :]
    if isinstance(reranker, Rerank) and reranker.keep is not None:
        # The number of hits that a cascade's main model scores depends on their lengths.
        model_name = executor.models.get_reranker(reranker.model).name
        scores = executor.passage_cache.get_scores((model_name, MAX_PASSAGE_COUNT))
        unscored += dropwhile(lambda hit: hit[0] in scores, reranked[: reranker.depth])
    unscored_ids, top_score = {id for id, _ in unscored}, reranked[0][1]
    return [(id, score) for id, score in ranking if id not in unscored_ids or score > top_score]
