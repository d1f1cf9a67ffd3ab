"""Reranking by late interaction."""

from dataclasses import dataclass
from typing import ClassVar

from plait.search.passage_scoring import score_max_passage
from plait.search.ranking import Ranking, sort_by_score
from plait.search.stages.base import RerankStage, StageContext, StageResult


@dataclass(frozen=True, kw_only=True, repr=False)
class Colbert(RerankStage):
    """MaxSim over token vectors (Khattab and Zaharia 2020)."""

    name: ClassVar[str] = "colbert"

    def rerank_candidates(self, context: StageContext, candidates: Ranking) -> StageResult:
        model, ids = context.models.get_colbert(self.model), [id for id, _ in candidates]
        scores, best_spans = score_max_passage(context, model, ids, pipeline=self, token_cache={})
        return StageResult(sort_by_score(scores.items()), best_spans)
