"""Dense retrieval by approximate nearest-neighbor search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from plait.backends.requests import MAX_RESULT_WINDOW, KnnRequest, SearchResponse
from plait.search.ranking import Ranking, sort_by_score
from plait.search.stages.base import Retriever, StageContext

#: The maximum number of hits and `num_candidates` of each kNN search; docs/benchmarks.md has the recall.
_KNN_TIERS = ((100, 300), (1000, 2000), (MAX_RESULT_WINDOW, MAX_RESULT_WINDOW))


@dataclass(frozen=True, kw_only=True, repr=False)
class Dense(Retriever):
    """kNN search over the index's vectors.

    The results of an approximate search change with `num_candidates`. To keep pages consistent, the first
    hits always come from the first tier of `_KNN_TIERS`, and later tiers only append to them.
    """

    name: ClassVar[str] = "dense"
    needs_vector: ClassVar[bool] = True

    def build_requests(self, context: StageContext, length: int) -> Sequence[KnnRequest]:
        tier_count = 1 + sum(max_hit_count < length for max_hit_count, _ in _KNN_TIERS)
        return [
            KnnRequest(
                limit=min(length, max_hit_count),
                condition=context.condition,
                vector=context.get_query_vector(),
                num_candidates=num_candidates,
            )
            for max_hit_count, num_candidates in _KNN_TIERS[:tier_count]
        ]

    def parse_responses(self, context: StageContext, responses: Sequence[SearchResponse]) -> Ranking:
        ranking = sort_by_score(responses[0].hits)
        for response in responses[1:]:
            ranked_ids = {id for id, _ in ranking}
            last_id, last_score = ranking[-1] if ranking else ("", np.inf)
            # A better document that the previous tier missed is ranked directly after that tier's last hit.
            capped_score = float(np.nextafter(np.float32(last_score), np.float32(-np.inf)))
            ranking += sort_by_score(
                (id, score if (score, id) < (last_score, last_id) else capped_score)
                for id, score in sort_by_score(response.hits)
                if id not in ranked_ids
            )
            del ranking[len(response.hits) :]
        return ranking
