"""The data that an evaluation produces. Statistical tests and rendering are in other modules."""

from dataclasses import dataclass, field
from enum import StrEnum
from statistics import fmean

import numpy as np

from plait.search.ranking import Ranking
from plait.types import Qrels

#: The number of hits stored for each ranking, unless `limit` is higher. Measures use the whole ranking.
STORED_HIT_COUNT = 100

#: System name → measure → the confidence interval of the mean.
type MeanIntervals = dict[str, dict[str, tuple[float, float]]]


class MissReason(StrEnum):
    """The stage at which a pipeline lost a relevant document, in pipeline order."""

    NOT_INDEXED = "not in the index"
    NOT_RETRIEVED = "in neither leg"
    RANKED_LOW = "ranked too low"
    CUT_AT_FUSION = "cut at fusion"
    NOT_PROMOTED = "not lifted by the reranker"
    DEMOTED = "pushed down by the reranker"


@dataclass(frozen=True, slots=True)
class MissedDocument:
    """A relevant document that is not within the first measure's cutoff."""

    #: The query id.
    query: str
    #: The document id.
    document: str
    grade: int
    cause: MissReason
    #: The expression of each stage that returned the document → its rank there, in pipeline order.
    ranks: dict[str, int]


@dataclass
class SystemResult:
    """The results of one pipeline, run or callable. Mappings by query id cover every evaluated query."""

    name: str
    #: The pipeline's expression, with `default` resolved. None for a run or a callable.
    pipeline: str | None = None
    #: Measure → query id → value.
    values: dict[str, dict[str, float]] = field(default_factory=dict)
    #: Query id → the first `max(STORED_HIT_COUNT, limit)` hits.
    rankings: dict[str, Ranking] = field(default_factory=dict, repr=False)
    #: Query id → the id of each judged document in the whole ranking → its rank from 1, in rank order.
    judged_ranks: dict[str, dict[str, int]] = field(default_factory=dict, repr=False)
    #: Query id → latency. Empty for a run.
    latency_seconds: dict[str, float] = field(default_factory=dict, repr=False)
    #: Empty for a run or a callable.
    misses: list[MissedDocument] = field(default_factory=list, repr=False)

    @property
    def means(self) -> dict[str, float]:
        """Measure → mean over queries."""
        return {measure: fmean(values.values()) for measure, values in self.values.items()}

    @property
    def latency(self) -> dict[str, float]:
        """`median_ms` and `p95_ms`. Empty for a run."""
        if not self.latency_seconds:
            return {}
        median_ms, p95_ms = np.percentile(list(self.latency_seconds.values()), [50, 95]) * 1000
        return {"median_ms": float(median_ms), "p95_ms": float(p95_ms)}

    @property
    def miss_counts(self) -> dict[str, int]:
        """The value of each `MissReason` that occurred → the number of missed documents."""
        counts = {reason.value: sum(miss.cause is reason for miss in self.misses) for reason in MissReason}
        return {reason: count for reason, count in counts.items() if count}


@dataclass(frozen=True)
class Comparison:
    """A system's difference from the baseline on one measure, paired by query."""

    system: str
    baseline: str
    measure: str
    delta: float
    #: The bounds of the t interval of `delta`, at confidence 1 - alpha and uncorrected.
    low: float
    high: float
    #: Two-sided, after Holm's correction over the systems compared on this measure.
    p: float
    p_uncorrected: float
    significant: bool
    wins: int
    ties: int
    losses: int


@dataclass(frozen=True)
class Sweep:
    """The mean of a measure as one parameter of a pipeline varies."""

    #: "fusion weight" (the first retriever's weight, from 0 to 1) or "rerank depth".
    parameter: str
    #: The expression of the pipeline that was varied.
    pipeline: str
    measure: str
    #: (parameter value, mean), in ascending order of parameter value.
    points: list[tuple[float, float]]


@dataclass(repr=False)
class EvaluationResult:
    """The results of several systems on the same queries."""

    #: By system name. The first is the baseline.
    systems: dict[str, SystemResult]
    #: Canonical measure names.
    measures: list[str]
    #: The judgments of the evaluated queries, by query id.
    qrels: Qrels
    #: Query id → text. Empty if no queries were supplied.
    queries: dict[str, str]
    #: The number of queries that were `judged`, `supplied` (if any were) and `evaluated`.
    counts: dict[str, int]
    #: The name of the significance test.
    test: str = "t"
    #: The significance level.
    alpha: float = 0.05
    sweeps: list[Sweep] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def means(self) -> dict[str, dict[str, float]]:
        """System name → measure → mean over queries."""
        return {name: system.means for name, system in self.systems.items()}

    def get_values(self, system_name: str, measure: str) -> np.ndarray:
        """Return a system's value of `measure` for each query, in the order of `qrels`."""
        values_by_query = self.systems[system_name].values[measure]
        return np.array([values_by_query[query_id] for query_id in self.qrels])
