"""The public result of an evaluation: its data, its significance tests and its output formats."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from plait.eval.measures import Measure
from plait.eval.rendering import tables
from plait.eval.results import Comparison, EvaluationResult, MeanIntervals
from plait.eval.significance import compare_systems, compute_mean_interval
from plait.types import FilePath

if TYPE_CHECKING:
    import pandas as pd

    from plait.index import Index


@dataclass(repr=False)
class Report(EvaluationResult):
    """The result of `plait.evaluate`. Printing it shows the scorecard."""

    #: The index that was passed to `evaluate`. The HTML report reads document titles from it.
    index: Index | None = None

    def __repr__(self) -> str:
        return tables.render_text(tables.build_scorecard(self, self.comparisons))

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each system's comparison with the baseline, on each measure."""
        comparisons = []
        for measure in self.measures:
            values_by_system = {name: self.get_values(name, measure) for name in self.systems}
            comparisons += compare_systems(values_by_system, measure, self.test, self.alpha)
        return comparisons

    @cached_property
    def intervals(self) -> MeanIntervals:
        """System name → measure → the mean's confidence interval at 1 - `alpha`, clipped to [0, 1]."""

        def compute_clipped_interval(name: str, measure: str) -> tuple[float, float]:
            low, high = compute_mean_interval(self.get_values(name, measure), self.alpha)
            return max(low, 0.0), min(high, 1.0)

        return {
            name: {measure: compute_clipped_interval(name, measure) for measure in self.measures}
            for name in self.systems
        }

    @property
    def regressions(self) -> list[Comparison]:
        """The comparisons that are significantly below the baseline, except on the measure `Judged`."""
        return [
            comparison
            for comparison in self.comparisons
            if comparison.significant
            and comparison.delta < 0
            # `Judged` measures the coverage of the judgments, not the quality of a ranking.
            and Measure.parse(comparison.measure).kind != "Judged"
        ]

    def per_query(self) -> pd.DataFrame:
        """Return a DataFrame with a row for each system and query, and a column for each measure."""
        import pandas as pd

        return pd.DataFrame(tables.build_per_query_rows(self))

    def misses(self) -> pd.DataFrame:
        """Return a DataFrame with a row for each relevant document that a pipeline missed, and the cause."""
        import pandas as pd

        return pd.DataFrame(tables.build_miss_rows(self), columns=tables.MISS_COLUMNS)

    def to_json(self) -> dict[str, Any]:
        """Return the report as a JSON-serializable dictionary, without the per-query values."""
        systems = self.systems.values()
        return {
            "systems": self.means,
            "comparisons": [asdict(comparison) for comparison in self.comparisons],
            # Omitted for a single system, so that scoring one run does not import SciPy.
            "intervals": self.intervals if self.comparisons else {},
            "test": self.test,
            "alpha": self.alpha,
            "queries": self.counts,
            "pipelines": {system.name: system.pipeline for system in systems if system.pipeline},
            "latency": {system.name: system.latency for system in systems if system.latency_seconds},
            "diagnosis": {system.name: system.miss_counts for system in systems if system.pipeline},
            "sweeps": [asdict(sweep) for sweep in self.sweeps],
            "warnings": self.warnings,
        }

    def to_markdown(self) -> str:
        """Return the scorecard as Markdown tables."""
        return tables.render_markdown(tables.build_scorecard(self, self.comparisons))

    def to_csv(self) -> str:
        """Return CSV text with a row for each system."""
        return tables.render_csv(tables.build_system_rows(self, self.comparisons))

    def to_html(self, path: FilePath) -> None:
        """Write the report as one self-contained HTML page.

        Args:
            path: The output file. An existing file is replaced.

        Raises:
            InputError: `path` cannot be written.
        """
        from plait.eval.rendering.html import write_html

        write_html(path, self, comparisons=self.comparisons, intervals=self.intervals, index=self.index)
