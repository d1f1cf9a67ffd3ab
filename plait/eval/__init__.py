"""Offline evaluation: measures, significance tests and reports. Scoring a run loads no index or model."""

from types import ModuleType

from plait.eval.evaluation import evaluate
from plait.eval.report import Report
from plait.utils.lazy_import import import_submodule

__all__ = ["Report", "evaluate"]


def __getattr__(name: str) -> ModuleType:
    """Import a submodule, such as `plait.eval.publish`, on first use."""
    return import_submodule(__name__, name)
