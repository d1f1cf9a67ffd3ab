"""The results of tuning. Their field names are the keys of `TuningResult.to_json`."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from plait.errors import format_option
from plait.eval.rendering.tables import Block, Table, format_comparison_cells, render_text
from plait.eval.results import Comparison
from plait.tuning.cross_validation import REPORT_ALPHA


@dataclass(frozen=True)
class CandidateResult:
    """The result of a fixed pipeline, or of the best in a family of pipelines.

    Attributes:
        name: The candidate's label, such as "best with reranking".
        pipeline: The expression; for a family, of the member that is best on all queries. None for an `ltr`
            objective whose model was not written.
        held_out: The mean out-of-fold score.
        median_ms: The median latency in milliseconds.
        within_budget: Whether `median_ms` is at most `budget_ms`.
        gain: The comparison with the baseline; None for the baseline itself.
    """

    name: str
    pipeline: str | None
    held_out: float
    median_ms: float
    within_budget: bool
    gain: Comparison | None


@dataclass(frozen=True)
class Bm25Result:
    """The best BM25 parameters.

    Attributes:
        k1: The selected term frequency saturation.
        b: The selected length normalization.
        gain: The out-of-fold comparison with the index's parameters, for `bm25` alone.
        worth_rebuilding: Whether the parameters differ from the index's and are significantly better.
    """

    k1: float
    b: float
    gain: Comparison
    worth_rebuilding: bool

    def __str__(self) -> str:
        gain = f"{self.gain.delta:+.4f} {self.gain.measure} for bm25 alone, p = {self.gain.p:.2g}"
        if not self.worth_rebuilding:
            return f"Keep k1 and b: tuning them gave {gain}."
        options = format_option(
            f"rebuild=True, k1={self.k1}, b={self.b}", f"--rebuild --k1 {self.k1} --b {self.b}"
        )
        return (
            f"Other values of k1 and b gave {gain}. They need a rebuild, so they are not saved: "
            f"ingest your sources with {options}, then tune again."
        )


@dataclass(repr=False)
class TuningResult:
    """The result of `tune`. It prints as a table and a conclusion.

    Attributes:
        pipeline: The expression of the selected pipeline.
        conclusion: The selection and its reason, in one sentence.
        measure: The measure that was maximized.
        findings: Each candidate's result, the baseline first.
        queries: The numbers of `judged`, `supplied` and `evaluated` queries.
        folds: The number of cross-validation folds.
        bm25: The result for k1 and b, if they were tuned.
        notes: Messages about the fields of `ltr`, and about steps that were skipped.
        saved: Whether `pipeline` was saved as the index's default.
    """

    pipeline: str
    conclusion: str
    measure: str
    findings: list[CandidateResult]
    queries: dict[str, int]
    folds: int
    bm25: Bm25Result | None = None
    notes: list[str] = field(default_factory=list)
    saved: bool = False

    def __repr__(self) -> str:
        return render_text(self._iter_blocks())

    def to_json(self) -> dict[str, Any]:
        """Return the attributes as JSON values."""
        return asdict(self)

    def _iter_blocks(self) -> Iterator[Block]:
        yield Table(
            f"{self.folds}-fold cross-validation on {self.queries['evaluated']:,} of "
            f"{self.queries['judged']:,} judged queries",
            [self._format_row(result) for result in self.findings],
        )
        yield "\n".join(f"{result.name} = {result.pipeline}" for result in self.findings if result.pipeline)
        if self.bm25:
            yield str(self.bm25)
        yield from self.notes
        yield f"{self.conclusion} It is now this index's default." if self.saved else self.conclusion

    def _format_row(self, result: CandidateResult) -> dict[str, Any]:
        latency = f"{result.median_ms:,.1f}"
        return {
            "candidate": result.name,
            self.measure: f"{result.held_out:.4f}",
            "median ms": latency if result.within_budget else f"{latency} (over budget)",
            **(format_comparison_cells(result.gain, REPORT_ALPHA) if result.gain else {}),
        }
