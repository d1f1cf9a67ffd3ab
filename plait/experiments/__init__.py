"""Online experiments between pipelines A and B: assignment, event log and analysis."""

from plait.experiments.analysis import ExperimentResult, analyze_experiment
from plait.experiments.assignment import Design, Experiment
from plait.experiments.event_log import ExperimentLog

__all__ = ["Design", "Experiment", "ExperimentLog", "ExperimentResult", "analyze_experiment"]
