"""Renders an evaluation as one HTML page, with no external resources and no scripts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from plait.eval.rendering.html import figures, scorecard
from plait.eval.rendering.html.charts import format_system_letter
from plait.eval.rendering.html.worst_queries import build_worst_queries
from plait.eval.results import Comparison, EvaluationResult, MeanIntervals
from plait.types import FilePath
from plait.utils.atomic_write import open_atomic_writer

if TYPE_CHECKING:
    from plait.index import Index


def write_html(
    path: FilePath,
    result: EvaluationResult,
    *,
    comparisons: Sequence[Comparison],
    intervals: MeanIntervals,
    index: Index | None,
) -> None:
    """Write the page to `path`. Document titles are read from `index`, if it is not None."""
    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_count"] = "{:,}".format
    environment.globals |= {
        "format_system_letter": format_system_letter,
        "system_names": list(result.systems),
    }
    page = environment.get_template("report.html").render(
        result=result,
        first_measure=result.measures[0],
        confidence_level=f"{100 - 100 * result.alpha:g}%",
        score_cells=scorecard.build_score_cells(result, comparisons, intervals),
        comparison_rows=scorecard.build_comparison_rows(comparisons, result.alpha),
        miss_counts=scorecard.count_misses_by_reason(result),
        latency_chart=figures.build_latency_chart(result, intervals),
        precision_recall_chart=figures.build_precision_recall_chart(result),
        per_query_charts=figures.build_per_query_charts(result, comparisons),
        sweep_charts=figures.build_sweep_charts(result),
        worst_queries=build_worst_queries(result, index),
    )
    with open_atomic_writer(path) as stream:
        # A system named after a file may contain surrogates, which UTF-8 cannot encode.
        stream.write(page.encode(errors="replace").decode())
