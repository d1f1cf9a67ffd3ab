"""The candidates that tuning evaluates. Each list starts with the cheapest, which is selected in a tie."""

from itertools import product
from typing import Any

from plait.eval.sweeps import reweight_fusion
from plait.search.pipelines import bm25, dense, interpolate, rerank, rm3, rrf
from plait.search.stages.base import Stage

#: The lexical retriever's weight in a fusion, closest to 0.5 first.
LEXICAL_WEIGHTS = (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9)
#: The grid of options of `rerank`.
RERANK_OPTIONS: dict[str, tuple[Any, ...]] = {
    "depth": (10, 20, 30, 50, 100),
    "keep": (20, None),
    "blend": (0, 0.25, 0.5, 1, 2, 4),
}
#: Beyond this depth, a cascade ranks about as well as the main model alone in a fraction of the time.
_MAX_DEPTH_WITHOUT_PREFILTER = 30
#: Pairs of k1 and b. Each requires a copy of the corpus's text.
BM25_PARAMETERS = ((1.2, 0.75), (0.9, 0.4), (0.6, 0.6), (0.9, 0.75), (1.2, 0.95), (1.8, 0.4), (1.8, 0.75))
#: Options that change the order of hits but not the latency.
LATENCY_NEUTRAL_OPTIONS = frozenset({"alpha", "weights", "k", "blend"})


def list_first_stages(has_vectors: bool) -> list[Stage]:
    """Return the candidates without a reranker."""
    lexical_stages = [bm25, rm3(bm25)]
    if not has_vectors:
        return lexical_stages
    fusions = (fuse(stage, dense) for stage in lexical_stages for fuse in (rrf, interpolate))
    return [
        bm25,
        dense,
        *(reweight_fusion(fusion, weight) for fusion in fusions for weight in LEXICAL_WEIGHTS),
    ]


def list_rerank_pipelines(*first_stages: Stage, allow_prefilter: bool) -> list[Stage]:
    """Return the candidates that rerank one of `first_stages`."""
    grid = (dict(zip(RERANK_OPTIONS, values, strict=True)) for values in product(*RERANK_OPTIONS.values()))
    return [
        rerank(first_stage, **options)
        for options in grid
        if _is_useful_combination(options["depth"], options["keep"], allow_prefilter)
        for first_stage in dict.fromkeys(first_stages)
    ]


def _is_useful_combination(depth: int, keep: int | None, allow_prefilter: bool) -> bool:
    if keep is None:
        return depth <= _MAX_DEPTH_WITHOUT_PREFILTER or not allow_prefilter
    # With keep >= depth the prefilter never runs.
    return allow_prefilter and keep < depth
