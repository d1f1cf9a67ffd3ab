"""Builds the charts of the HTML report."""

from collections.abc import Sequence

import numpy as np

from plait.eval.measures import Measure
from plait.eval.rendering.html.charts import Axis, Chart, Point, Series
from plait.eval.results import Comparison, EvaluationResult, MeanIntervals, SystemResult
from plait.types import Qrels

#: With more bars, each would be narrower than about two pixels.
_MAX_BAR_COUNT = 150
#: A logarithmic axis cannot show 0.
_MIN_LATENCY_MS = 0.01
_MAX_TOOLTIP_CHARACTERS = 120
_SWEEP_AXIS_TITLES = {"fusion weight": "Weight of the first retriever", "rerank depth": "Documents reranked"}


def build_latency_chart(result: EvaluationResult, intervals: MeanIntervals) -> Chart | None:
    """Plot the first measure against median latency. Return None if no system was timed."""
    measure, points, series = result.measures[0], [], []
    for system_index, (name, system) in enumerate(result.systems.items()):
        if system.latency_seconds:
            median_ms, mean = system.latency["median_ms"], system.means[measure]
            tooltip = f"{name}: {mean:.4f} in {median_ms:,.1f} ms"
            point = Point(max(median_ms, _MIN_LATENCY_MS), mean, tooltip, intervals[name][measure])
            points.append(point)
            series.append(Series([point], system_index))
    if not series:
        return None
    return Chart(
        title="Quality against latency",
        x_axis=Axis.create_logarithmic("Median ms per query (log scale)", [point.x for point in points]),
        y_axis=Axis.create_linear(measure, [bound for point in points for bound in point.interval or ()]),
        series=series,
        caption="Up and to the left is better. Error bars are the scorecard's confidence intervals.",
    )


def build_precision_recall_chart(result: EvaluationResult) -> Chart:
    relevance_threshold, all_series = Measure.parse(result.measures[0]).relevance_threshold, []
    for system_index, (name, system) in enumerate(result.systems.items()):
        precisions = compute_interpolated_precision(system, result.qrels, relevance_threshold)
        points = [
            Point(tenths / 10, precision, f"{name}: {precision:.4f} at recall {tenths / 10:g}")
            for tenths, precision in enumerate(precisions)
        ]
        all_series.append(Series(points, system_index))
    max_precision = max(series.points[0].y for series in all_series)
    return Chart(
        title="Precision and recall",
        x_axis=Axis.create_linear("Recall", [0, 1]),
        y_axis=Axis.create_linear("Interpolated precision", [0, max_precision]),
        series=all_series,
        caption=(
            f"The mean over queries. Grades from {relevance_threshold} are relevant; "
            "recall that is never reached counts as 0."
        ),
    )


def compute_interpolated_precision(
    system: SystemResult, qrels: Qrels, relevance_threshold: int
) -> list[float]:
    """For recall 0, 0.1, ... 1, return the mean of each query's maximum precision at that recall or more."""
    totals = [0.0] * 11
    for query_id, grades in qrels.items():
        relevant_count = sum(grade >= relevance_threshold for grade in grades.values())
        relevant_ranks = [
            rank
            for document_id, rank in system.judged_ranks[query_id].items()
            if grades[document_id] >= relevance_threshold
        ]
        precisions = [retrieved_count / rank for retrieved_count, rank in enumerate(relevant_ranks, 1)]
        for tenths in range(len(totals)):
            required_count = max((tenths * relevant_count + 9) // 10, 1)
            totals[tenths] += max(precisions[required_count - 1 :], default=0.0)
    return [total / len(qrels) for total in totals]


def build_per_query_charts(result: EvaluationResult, comparisons: Sequence[Comparison]) -> list[Chart]:
    """Plot each system's per-query differences from the baseline, or the values of a single system."""
    measure, (baseline, *other_names) = result.measures[0], result.systems
    baseline_values = result.get_values(baseline, measure)
    differences = {name: result.get_values(name, measure) - baseline_values for name in other_names}
    values_by_system = differences or {baseline: baseline_values}
    extremes = [bound for values in values_by_system.values() for bound in (values.min(), values.max())]
    y_title = f"Difference in {measure}" if other_names else measure
    y_axis = Axis.create_linear(y_title, [0, *extremes], min_span=0.1)

    query_ids = list(result.qrels)
    bar_count = min(len(query_ids), _MAX_BAR_COUNT)
    sampled_positions = np.linspace(0, len(query_ids) - 1, bar_count).round().astype(int)
    captions = {
        comparison.system: (
            f"Better on {comparison.wins:,}, equal on {comparison.ties:,}, worse on {comparison.losses:,}."
        )
        for comparison in comparisons
        if comparison.measure == measure
    }
    charts = []
    for name, values in values_by_system.items():
        points = []
        for bar_index, query_index in enumerate(np.argsort(-values, kind="stable")[sampled_positions]):
            query_id, value = query_ids[query_index], values[query_index]
            tooltip = f"{value:.4f}  {query_id}  {result.queries.get(query_id, '')}"
            percentile = 100 * (bar_index + 0.5) / bar_count
            points.append(Point(percentile, value, tooltip[:_MAX_TOOLTIP_CHARACTERS].rstrip()))
        caption = captions.get(name, "")
        if bar_count < len(query_ids):
            caption += f" The bars are {bar_count} evenly spaced queries, both ends included."
        charts.append(
            Chart(
                title=f"{name} against {baseline}" if other_names else name,
                x_axis=Axis.create_linear("Queries, best first (%)", [0, 100]),
                y_axis=y_axis,
                series=[Series(points)],
                caption=caption,
                is_bar_chart=True,
            )
        )
    return charts


def build_sweep_charts(result: EvaluationResult) -> list[Chart]:
    charts = []
    for sweep in result.sweeps:
        points = [Point(value, mean, f"{mean:.4f} at {value:g}") for value, mean in sweep.points]
        best_point = max(points, key=lambda point: point.y)
        x_title = _SWEEP_AXIS_TITLES.get(sweep.parameter, sweep.parameter)
        charts.append(
            Chart(
                title=f"{sweep.parameter.capitalize()} of {sweep.pipeline}",
                x_axis=Axis.create_linear(x_title, [point.x for point in points], min_span=1),
                y_axis=Axis.create_linear(sweep.measure, [point.y for point in points]),
                series=[Series(points)],
                caption=f"Highest: {best_point.tooltip}.",
            )
        )
    return charts
