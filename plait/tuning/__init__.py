"""Selects an index's pipeline from judgments, and reports only improvements on held-out queries."""

from plait.tuning.results import TuningResult
from plait.tuning.tuner import tune

__all__ = ["TuningResult", "tune"]
