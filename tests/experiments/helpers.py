from pathlib import Path

from plait.experiments import Experiment, ExperimentLog


def create_log(design="interleave", salt="salt", path=":memory:"):
    return ExperimentLog(Path(path), Experiment(design, ("bm25", "default"), salt))
