"""Cross-validation of a selection procedure, and the rule for a significant improvement."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from plait.eval.measures import Measure
from plait.eval.results import Comparison
from plait.eval.significance import compare_systems

#: The level of the reported confidence intervals and significance marks.
REPORT_ALPHA = 0.05
#: Means that differ by at most this count as equal.
_TIE_TOLERANCE = 0.001
_MIN_IMPROVEMENT = 0.005
#: Of the corrected two-sided test, which is 0.1 on one side.
_MAX_P_VALUE = 0.2


class Folds:
    """Boolean masks over queries. The queries are shuffled already, so they are assigned round-robin."""

    def __init__(self, query_count: int, fold_count: int) -> None:
        self._all_queries = np.ones(query_count, bool)
        self._held_out_masks = [np.arange(query_count) % fold_count == fold for fold in range(fold_count)]

    def iter_splits(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each fold's training mask and held-out mask."""
        return ((~held_out_mask, held_out_mask) for held_out_mask in self._held_out_masks)

    def list_training_masks(self) -> list[np.ndarray]:
        """Return every mask that `cross_validate` selects on; the last covers all queries."""
        return [*(training_mask for training_mask, _ in self.iter_splits()), self._all_queries]

    def cross_validate[T](
        self, select: Callable[[np.ndarray], T], scores: Mapping[T, np.ndarray]
    ) -> tuple[T, np.ndarray]:
        """Return the candidate selected on all queries, and each query's out-of-fold score.

        Args:
            select: Returns a candidate, given a mask of the queries that it may use.
            scores: Each candidate's score for each query.
        """
        out_of_fold_scores = np.zeros(len(self._all_queries))
        for training_mask, held_out_mask in self.iter_splits():
            out_of_fold_scores[held_out_mask] = scores[select(training_mask)][held_out_mask]
        return select(self._all_queries), out_of_fold_scores


def select_best[T](means: Mapping[T, float]) -> T:
    """Return the first candidate whose mean is within `_TIE_TOLERANCE` of the highest."""
    max_mean = max(means.values())
    return next(candidate for candidate, mean in means.items() if mean >= max_mean - _TIE_TOLERANCE)


def select_best_on_queries[T](
    query_mask: np.ndarray, candidates: Iterable[T], scores: Mapping[T, np.ndarray]
) -> T:
    """Apply `select_best` to the candidates' means over the queries in `query_mask`."""
    return select_best({candidate: scores[candidate][query_mask].mean() for candidate in candidates})


def compare_with_baseline(scores: Mapping[str, np.ndarray], measure: Measure) -> list[Comparison]:
    """Compare each candidate's per-query scores with the first candidate's, by a paired t-test."""
    return compare_systems(scores, str(measure), "t", REPORT_ALPHA)


def is_significant_improvement(comparison: Comparison) -> bool:
    return comparison.delta >= _MIN_IMPROVEMENT and comparison.p < _MAX_P_VALUE
