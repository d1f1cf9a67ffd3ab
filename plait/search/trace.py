"""The record of one query: each stage's result, and the duration of each step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

from plait.backends.documents import Span
from plait.search.ranking import Ranking
from plait.search.stages.base import Stage, StageResult


class Timing(NamedTuple):
    """The duration of one step, and the stages that needed it."""

    label: str
    stages: tuple[Stage, ...]
    seconds: float


@dataclass
class SearchTrace:
    """What a `PipelineExecutor` has run. Reading it runs nothing."""

    results: dict[Stage, StageResult] = field(default_factory=dict)
    timings: list[Timing] = field(default_factory=list)

    def get_ranking(self, stage: Stage) -> Ranking:
        """Return as much of the stage's ranking as was computed; empty if the stage did not run."""
        result = self.results.get(stage)
        return result.ranking if result else []

    def get_best_spans(self) -> dict[str, Span]:
        """Return, by document ID, the passage that the last model to score the document selected."""
        # A stage that reuses an earlier stage's scores repeats its spans, which must not count as later.
        best_spans = dict.fromkeys(span for result in self.results.values() for span in result.best_spans)
        return {best_span.document_id: best_span.span for best_span in best_spans}

    def get_total_seconds(self, pipeline: Stage) -> float:
        """Return the time spent on `pipeline`. Steps shared with other pipelines count in full."""
        stages = set(pipeline.walk())
        return sum(timing.seconds for timing in self.timings if not stages.isdisjoint(timing.stages))


@contextmanager
def record_timing(traces: Sequence[SearchTrace], label: str, stages: tuple[Stage, ...]) -> Iterator[None]:
    """Time the block, and divide its duration equally among the queries of `traces`."""
    start_time = perf_counter()
    yield
    timing = Timing(label, stages, (perf_counter() - start_time) / len(traces))
    for trace in traces:
        trace.timings.append(timing)
