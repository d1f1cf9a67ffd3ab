"""Builds the rows of the HTML report's tables."""

from collections.abc import Sequence
from typing import NamedTuple

from plait.eval.rendering.tables import format_comparison_cells
from plait.eval.results import Comparison, EvaluationResult, MeanIntervals, MissReason


class ScoreCell(NamedTuple):
    mean: float
    interval: tuple[float, float]
    is_best: bool
    #: "better" or "worse" for a significant difference from the baseline, otherwise "".
    direction: str


class ComparisonRow(NamedTuple):
    comparison: Comparison
    cells: dict[str, str]
    direction: str
    #: `low`, `delta` and `high`, scaled to [-1, 1] by a factor that all rows share.
    scaled_interval: tuple[float, ...]


def build_score_cells(
    result: EvaluationResult, comparisons: Sequence[Comparison], intervals: MeanIntervals
) -> dict[str, list[ScoreCell]]:
    """Return a cell for each measure, by system name."""
    means = result.means
    best_means = {measure: max(means[name][measure] for name in means) for measure in result.measures}
    directions = {
        (comparison.system, comparison.measure): _get_direction(comparison) for comparison in comparisons
    }
    return {
        name: [
            ScoreCell(
                mean=means[name][measure],
                interval=intervals[name][measure],
                is_best=len(means) > 1 and means[name][measure] == best_means[measure],
                direction=directions.get((name, measure), ""),
            )
            for measure in result.measures
        ]
        for name in means
    }


def build_comparison_rows(comparisons: Sequence[Comparison], alpha: float) -> list[ComparisonRow]:
    scale = max((max(-comparison.low, comparison.high) for comparison in comparisons), default=0) or 1
    return [
        ComparisonRow(
            comparison=comparison,
            cells=format_comparison_cells(comparison, alpha),
            direction=_get_direction(comparison),
            scaled_interval=(comparison.low / scale, comparison.delta / scale, comparison.high / scale),
        )
        for comparison in comparisons
    ]


def count_misses_by_reason(result: EvaluationResult) -> dict[str, dict[str, int]]:
    """Return reason → pipeline name → number of missed documents, for the reasons that occurred."""
    counts_by_system = {
        name: system.miss_counts for name, system in result.systems.items() if system.pipeline
    }
    counts_by_reason = {
        reason.value: {name: counts.get(reason, 0) for name, counts in counts_by_system.items()}
        for reason in MissReason
    }
    return {reason: counts for reason, counts in counts_by_reason.items() if any(counts.values())}


def _get_direction(comparison: Comparison) -> str:
    if not comparison.significant:
        return ""
    return "better" if comparison.delta > 0 else "worse"
