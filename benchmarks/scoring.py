"""Scoring a run as large as MS MARCO's development set gives."""

import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.context import BenchmarkContext
from benchmarks.runner import BenchmarkTarget, run_benchmark

_QUERIES, _HITS, _PASSAGES = 6980, 1000, 8_841_823


def benchmark_scoring(context: BenchmarkContext) -> None:
    """Score a run file of 6,980 queries and 1,000 hits, as a whole process."""
    qrels, run = context.work_directory / "large.qrels", context.work_directory / "large.run"
    if not qrels.exists():
        _write_synthetic(qrels, run)
    command = [sys.executable, "-m", "plait", "eval", "--json", "--qrels"]
    targets = [BenchmarkTarget("plait eval", "commands:create_command_runner", {"command": command})]
    for library in ("ir_measures", "ranx"):
        command = [context.peer_python, "-m", "benchmarks.peers.score_run", library]
        targets.append(BenchmarkTarget(library, "commands:create_command_runner", {"command": command}))

    def describe_quality(outputs: list[str]) -> str:
        printed = json.loads(outputs[0])
        if isinstance(printed, dict):
            [printed] = (means["nDCG@10"] for means in printed["systems"].values())
        return f"nDCG@10 {printed:.4f}"

    files = [str(qrels), str(run)]
    run_benchmark(
        "Score a run of 6,980 x 1,000 (synthetic)",
        targets,
        files,
        [files] * 2,
        describe_quality=describe_quality,
    )


def _write_synthetic(qrels: Path, run: Path) -> None:
    rng, judgments = np.random.default_rng(0), []
    with run.open("w") as lines:
        for query in range(_QUERIES):
            ids = rng.choice(_PASSAGES, _HITS, replace=False).tolist()
            lines.writelines(
                f"{query} Q0 {id} {rank} {30 - rank / 50:.4f} run\n" for rank, id in enumerate(ids, 1)
            )
            judgments.append(f"{query} 0 {ids[min(rng.geometric(0.05), _HITS) - 1]} 1\n")
    qrels.write_text("".join(judgments))
