"""Rankings and their single sort order, which is trec_eval's."""

from collections.abc import Iterable
from operator import itemgetter

import numpy as np

#: Document IDs with their scores, best first.
Ranking = list[tuple[str, float]]


def sort_by_score(hits: Iterable[tuple[str, float]]) -> Ranking:
    """Sort by float32 score, then by ID, both descending."""
    hits = list(hits)
    scores = np.array([score for _, score in hits], np.float32).tolist()
    return sorted(zip((id for id, _ in hits), scores, strict=True), key=itemgetter(1, 0), reverse=True)


def append_unscored(ranking: Ranking, ids: Iterable[str]) -> Ranking:
    """Return `ranking` followed by `ids` in their order, with synthetic decreasing scores."""
    last_score = ranking[-1][1] if ranking else 0.0
    # Large enough that consecutive scores differ in float32.
    decrement = max(1.0, abs(last_score) / 1000)
    return ranking + sort_by_score((id, last_score - decrement * rank) for rank, id in enumerate(ids, 1))


def normalize_min_max(ranking: Ranking) -> dict[str, float]:
    """Scale the scores linearly to the range 0 to 1. If all are equal, all become 1."""
    if not ranking:
        return {}
    high, low = ranking[0][1], ranking[-1][1]
    return {id: (score - low) / (high - low) if high > low else 1.0 for id, score in ranking}
