"""Raises the scores of popular or recent documents."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import ClassVar

import numpy as np

from plait.backends.value_parsing import parse_iso_datetime
from plait.errors import InputError
from plait.search.numeric_fields import read_field_values
from plait.search.ranking import Ranking, sort_by_score
from plait.search.stages.base import RerankStage, Stage, StageContext, StageResult
from plait.search.stages.exact_first import ExactFirst
from plait.search.stages.fusion import Rrf

#: With k=60, adjacent ranks differ by under 2% of an RRF score, however much their relevance differs.
_RRF_WEIGHT_FACTOR = 0.25
_SECONDS_PER_DAY = 86_400
_SECONDS_PER_YEAR = 365.2425 * _SECONDS_PER_DAY
# The numbers that are read as times. Unix times are those after 1973.
_YEAR_BOUNDS = (1000, 2200)
_MIN_UNIX_SECONDS = 1e8
_MIN_UNIX_MILLISECONDS = 1e11


@dataclass(frozen=True, kw_only=True, repr=False)
class Boost(Stage):
    """Multiplies relevance by up to `1 + abs(weight)`, according to a numeric or date field."""

    name: ClassVar[str] = "boost"
    arity: ClassVar[tuple[int, int]] = (1, 1)
    #: The metadata field.
    field: str
    #: The largest relative gain in relevance. A negative weight prefers small values and old dates.
    weight: float = 0.2
    #: The age at which a date's boost is halved.
    half_life_days: float | None = None
    #: The ISO 8601 date from which ages are measured. None means the end of the current day in UTC.
    now: str | None = None
    #: The number of hits to boost. Later hits keep their scores.
    depth: int = 100

    def __post_init__(self) -> None:
        self._validate_string("field")
        self._validate_number("weight", -1000, 1000)
        self._validate_depth()
        if self.half_life_days is not None:
            self._validate_number("half_life_days", 0.001, 1_000_000)
        if isinstance(self.now, date):
            object.__setattr__(self, "now", self.now.isoformat())
        if self.now is not None and not (isinstance(self.now, str) and parse_iso_datetime(self.now)):
            raise InputError(
                f'now of boost must be a date in quotes, such as "2025-06-30", got {self.now!r}.'
            )
        if self.now is not None and self.half_life_days is None:
            raise InputError("now of boost requires half_life_days.")

    def get_input_lengths(self, length: int) -> Sequence[int]:
        return [max(length, self.depth)]

    def compute_ranking(self, context: StageContext, inputs: Sequence[Ranking], length: int) -> StageResult:
        [input_ranking] = inputs
        candidates = input_ranking[: self.depth]
        ids, scores = [id for id, _ in candidates], np.array([score for _, score in candidates])
        values, has_dates = read_field_values(
            context.generation, self.field, ids, context.get_documents(ids, self)
        )
        if self.half_life_days is not None and not has_dates:
            values = self._convert_to_timestamps(values)
        if np.isnan(values).all():
            return StageResult(input_ranking)
        weight = abs(self.weight) * (_RRF_WEIGHT_FACTOR if _has_rrf_scores(self.inputs[0]) else 1)
        gains = weight * self._compute_signals(values) * self._compute_relevance(scores)
        # No gain is negative, so the candidates stay above the later hits.
        return StageResult(sort_by_score(zip(ids, scores + gains, strict=True)) + input_ranking[self.depth :])

    def _compute_relevance(self, scores: np.ndarray) -> np.ndarray:
        """Return each score's distance above a floor, which is positive for negative scores too."""
        # The synthetic scores after a reranker's last hit would lower the floor without limit.
        lowest_score = scores[: _count_scored_hits(self.inputs[0])][-1]
        return np.maximum(scores - (lowest_score - abs(lowest_score) / 2), 0)

    def _compute_signals(self, values: np.ndarray) -> np.ndarray:
        """Return a number from 0 to 1 for each of `values`, and 0 for NaN."""
        if self.half_life_days is None:
            magnitudes = np.sign(values) * np.log1p(np.abs(values))
            distances = magnitudes - np.nanmin(magnitudes)
            # Among equal values, a document that has one still precedes a document that has none.
            max_distance = np.nanmax(distances)
            signals = distances / max_distance if max_distance else distances + 0.5
        else:
            ages_days = np.abs(self._get_origin_seconds() - values) / _SECONDS_PER_DAY
            # Relative to the newest candidate, so that recency also applies in an old collection.
            signals = 0.5 ** ((ages_days - np.nanmin(ages_days)) / self.half_life_days)
        return np.nan_to_num(1 - signals if self.weight < 0 else signals)

    def _convert_to_timestamps(self, numbers: np.ndarray) -> np.ndarray:
        """Return years and Unix times in seconds, and NaN for other numbers, such as a placeholder 0."""
        is_year = (numbers >= _YEAR_BOUNDS[0]) & (numbers <= _YEAR_BOUNDS[1])
        timestamps = np.where(numbers >= _MIN_UNIX_SECONDS, numbers, np.nan)
        timestamps[numbers >= _MIN_UNIX_MILLISECONDS] /= 1000
        timestamps[is_year] = (numbers[is_year] - 1970) * _SECONDS_PER_YEAR
        if np.isnan(timestamps).all() and (numbers > 0).any():
            raise InputError(
                f"With half_life_days, the field {self.field!r} of boost must hold dates, years or "
                f"Unix times, got {np.nanmax(numbers):g}."
            )
        return timestamps

    def _get_origin_seconds(self) -> float:
        if self.now and (origin := parse_iso_datetime(self.now)):
            return origin.timestamp()
        # Constant for a day, so that the pages of a query agree.
        return (time.time() // _SECONDS_PER_DAY + 1) * _SECONDS_PER_DAY


def _get_scoring_stage(stage: Stage) -> Stage:
    """Return the stage that determines the scale of the scores of `stage`."""
    return _get_scoring_stage(stage.inputs[0]) if isinstance(stage, Boost | ExactFirst) else stage


def _has_rrf_scores(stage: Stage) -> bool:
    return isinstance(_get_scoring_stage(stage), Rrf)


def _count_scored_hits(stage: Stage) -> int | None:
    """Return how many hits of `stage` certainly have a model's score, or None if no score is synthetic."""
    if not isinstance(scoring_stage := _get_scoring_stage(stage), RerankStage):
        return None
    return min(scoring_stage.depth, getattr(scoring_stage, "keep", None) or scoring_stage.depth)
