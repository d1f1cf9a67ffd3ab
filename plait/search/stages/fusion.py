"""Stages that merge several rankings into one."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from plait.errors import InputError
from plait.search.ranking import Ranking, normalize_min_max, sort_by_score
from plait.search.stages.base import Fusion, StageContext, StageResult, is_number

_MAX_WEIGHT = 1_000_000


@dataclass(frozen=True, kw_only=True, repr=False)
class Rrf(Fusion):
    """Reciprocal rank fusion (Cormack, Clarke and Büttcher 2009): the sum of weight / (k + rank)."""

    name: ClassVar[str] = "rrf"
    arity: ClassVar[tuple[int, int]] = (1, 16)
    k: float = 60
    weights: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_number("k", 0, 100_000)
        if (weights := self.weights) is None:
            return
        if not isinstance(weights, tuple) or len(weights) != len(self.inputs):
            raise InputError(
                f"weights of rrf must list {len(self.inputs)} numbers, one per input, got {weights!r}."
            )
        if not all(is_number(weight) and 0 <= weight <= _MAX_WEIGHT for weight in weights):
            raise InputError(f"weights of rrf must be numbers from 0 to {_MAX_WEIGHT:,}, got {weights!r}.")
        if not any(weights):
            raise InputError("weights of rrf must not all be 0.")

    @property
    def input_weights(self) -> Sequence[float]:
        return self.weights or [1] * len(self.inputs)

    def compute_ranking(self, context: StageContext, inputs: Sequence[Ranking], length: int) -> StageResult:
        scores = [{id: 1 / (self.k + rank) for rank, (id, _) in enumerate(ranking, 1)} for ranking in inputs]
        return StageResult(_sum_weighted_scores(scores, self.input_weights))


@dataclass(frozen=True, kw_only=True, repr=False)
class Interpolate(Fusion):
    """alpha * first + (1 - alpha) * second, over min-max normalized scores. A missing score counts as 0."""

    name: ClassVar[str] = "interpolate"
    arity: ClassVar[tuple[int, int]] = (2, 2)
    alpha: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_number("alpha", 0, 1)

    @property
    def input_weights(self) -> Sequence[float]:
        return [self.alpha, 1 - self.alpha]

    def compute_ranking(self, context: StageContext, inputs: Sequence[Ranking], length: int) -> StageResult:
        return StageResult(_sum_weighted_scores(map(normalize_min_max, inputs), self.input_weights))


def _sum_weighted_scores(input_scores: Iterable[Mapping[str, float]], weights: Sequence[float]) -> Ranking:
    """An input with weight 0 contributes no documents."""
    weighted_scores = defaultdict(list)
    for scores, weight in zip(input_scores, weights, strict=True):
        if weight:
            for id, score in scores.items():
                weighted_scores[id].append(weight * score)
    # fsum makes the sums, and therefore ties, independent of the order of the inputs.
    return sort_by_score((id, math.fsum(summands)) for id, summands in weighted_scores.items())
