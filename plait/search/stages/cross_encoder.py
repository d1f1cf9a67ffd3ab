"""Reranking with a cross-encoder, optionally behind a smaller prefilter model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar

from plait.models.conversion.calibration_data import compute_reference_score
from plait.models.reranker import DEFAULT_PREFILTER_MODEL
from plait.models.tokenization.tokenizer import TokenCache
from plait.search.passage_scoring import ScoringModel, score_max_passage
from plait.search.ranking import Ranking, append_unscored, sort_by_score
from plait.search.stages.base import BestSpan, Fusion, RerankStage, StageContext, StageResult

#: The prefilter model is too inaccurate for the rank prior ever to be dropped.
_PREFILTER_MIN_CONFIDENCE_GAP_LOGITS = 2


@dataclass(frozen=True, kw_only=True, repr=False)
class Rerank(RerankStage):
    """Reranks with a cross-encoder. With no options, the order is exactly that of the model's scores."""

    name: ClassVar[str] = "rerank"
    #: The weight of the rank prior; see `apply_rank_prior`.
    blend: float = 0
    #: Enables a cascade: the prefilter model scores `depth` candidates, and the main model the top `keep`.
    keep: int | None = None
    #: The main model scores more than `keep` candidates while their total length is within this budget.
    characters: int = 0
    #: The prefilter model.
    screen: str = DEFAULT_PREFILTER_MODEL

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_number("blend", 0, 1000)
        self._validate_number("characters", 0, 1_000_000, integer=True)
        self._validate_string("screen")
        if self.keep is not None:
            self._validate_depth("keep")

    @property
    def opens_resources(self) -> bool:
        return super().opens_resources or self.screen != DEFAULT_PREFILTER_MODEL

    def rerank_candidates(self, context: StageContext, candidates: Ranking) -> StageResult:
        ranks = self._compute_prior_ranks(context, candidates)
        ids, top_k = list(ranks), self.keep or len(ranks)
        token_cache: TokenCache = {}
        prefilter_spans: list[BestSpan] = []
        if len(ids) > top_k:
            prefilter = context.models.get_reranker(self.screen)
            scores, prefilter_spans = score_max_passage(
                context, prefilter, ids, pipeline=self, token_cache=token_cache, max_passage_count=1
            )
            ranking = self._rank_scores(prefilter, scores, ranks, _PREFILTER_MIN_CONFIDENCE_GAP_LOGITS)
            ids = [id for id, _ in ranking]
            documents = context.get_documents(ids, self)
            total_lengths = accumulate(len(document.title) + len(document.text) for document in documents)
            top_k = max(top_k, sum(length <= self.characters for length in total_lengths))
        model = context.models.get_reranker(self.model)
        scores, best_spans = score_max_passage(
            context, model, ids[:top_k], pipeline=self, token_cache=token_cache
        )
        ranking = append_unscored(self._rank_scores(model, scores, ranks), ids[top_k:])
        return StageResult(ranking, prefilter_spans + best_spans)

    def _compute_prior_ranks(self, context: StageContext, candidates: Ranking) -> dict[str, float]:
        ranks: dict[str, float] = {id: rank for rank, (id, _) in enumerate(candidates, 1)}
        if not (self.blend and isinstance(fusion := self.inputs[0], Fusion)):
            return ranks
        # Fusion ranks a hit low if only one retriever finds it, as with a paraphrase. The geometric mean
        # with its best rank in any retriever compensates.
        best_ranks = fusion.get_best_ranks(context)
        return {id: math.sqrt(rank * best_ranks[id]) for id, rank in ranks.items()}

    def _rank_scores(
        self,
        model: ScoringModel,
        scores: Mapping[str, float],
        ranks: Mapping[str, float],
        min_confidence_gap: float = 0,
    ) -> Ranking:
        if not self.blend:
            return sort_by_score(scores.items())
        return apply_rank_prior(
            scores,
            ranks,
            reference_score=compute_reference_score(model),
            weight=self.blend,
            min_confidence_gap=min_confidence_gap,
        )


def apply_rank_prior(
    scores: Mapping[str, float],
    first_stage_ranks: Mapping[str, float],
    *,
    reference_score: float,
    weight: float,
    min_confidence_gap: float = 0,
) -> Ranking:
    """Subtract `weight * confidence_gap * log10(rank)` from each cross-encoder score, and sort.

    `confidence_gap` is `max(min_confidence_gap, reference_score - max(scores))`. When it is 0, the
    cross-encoder's order is unchanged. It is in the model's units, so the formula suits any score scale.

    Args:
        scores: Cross-encoder logits by document ID.
        first_stage_ranks: Ranks by document ID, starting at 1.
        reference_score: The model's median logit on the calibration pairs.
        weight: Strength of the rank prior; 0 disables it.
        min_confidence_gap: Lower bound of `confidence_gap`, in logits.
    """
    confidence_gap = max(min_confidence_gap, reference_score - max(scores.values(), default=reference_score))
    return sort_by_score(
        (id, score - weight * confidence_gap * math.log10(first_stage_ranks[id]))
        for id, score in scores.items()
    )
