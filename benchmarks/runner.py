"""Runs Plait and its peers in turn on the same inputs, and prints how they compare."""

import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).parents[1]
#: Lets a target's threads stop spinning before the next one starts.
_SETTLE_SECONDS = 0.25


@dataclass
class BenchmarkTarget:
    name: str
    #: "module:function". The function sets up, untimed, and returns the callable that is timed.
    factory: str
    arguments: dict[str, Any] = field(default_factory=dict)
    #: Keyword arguments for that callable. Each is tried on the warm-up input, and the fastest is kept.
    variants: Sequence[dict[str, Any]] = ({},)
    python: str = sys.executable
    seconds: list[float] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)
    megabytes: float = 0

    def __enter__(self) -> BenchmarkTarget:
        self._log = tempfile.TemporaryFile("w+")
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process = subprocess.Popen([self.python, "-m", "benchmarks.worker"], cwd=ROOT, **pipes)
        self._send_message((self.factory, self.arguments))
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._log.close()

    def warm_up(self, work: Any) -> None:
        self.options = self.variants[0]
        self.time_run(work)
        if len(self.variants) > 1:
            # Twice each, since OpenVINO compiles every new shape and a long job would pay that only once.
            self.options = min(
                self.variants, key=lambda options: min(self.time_run(work, options)[0] for _ in range(2))
            )

    def time_run(self, work: Any, options: dict[str, Any] | None = None) -> tuple[float, Any]:
        time.sleep(_SETTLE_SECONDS)
        self._send_message((work, self.options if options is None else options))
        try:
            seconds, self.megabytes, result = pickle.load(self._process.stdout)  # type: ignore[arg-type]
        except EOFError:
            self._log.seek(0)
            raise SystemExit(f"{self.name} failed:\n{self._log.read()[-3000:]}") from None
        return seconds, result

    def _send_message(self, message: Any) -> None:
        assert self._process.stdin
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()


def run_benchmark(
    title: str,
    targets: Sequence[BenchmarkTarget],
    warm_up: Any,
    rounds: Sequence[Any],
    per_round: int = 1,
    describe_quality: Callable[[list[Any]], str] | None = None,
    after_run: Callable[[], None] = lambda: None,
) -> BenchmarkTarget:
    """The first target is Plait. Each round has an input of its own. Returns the fastest peer."""
    with ExitStack() as running:
        for target in targets:
            running.enter_context(target).warm_up(warm_up)
            after_run()
        for number, work in enumerate(rounds):
            # Rotated, so that no target always follows the same one or finds the same pages cached.
            first = number % len(targets)
            for target in [*targets[first:], *targets[:first]]:
                seconds, result = target.time_run(work)
                target.seconds.append(seconds)
                target.results.append(result)
                after_run()
    print(f"\n### {title}\n")
    print("| Target | ms each | Time / Plait's (min-max) | Peak MB | Quality |\n|---|---|---|---|---|")
    plait, peers = targets[0], sorted(targets[1:], key=lambda peer: sum(peer.seconds))
    for target in [plait, *peers]:
        ratios = [
            peer_time / plait_time
            for peer_time, plait_time in zip(target.seconds, plait.seconds, strict=True)
        ]
        name = ", ".join([target.name, *(f"{key}={value}" for key, value in target.options.items())])
        print(
            f"| {name} | {median(target.seconds) / per_round * 1000:.4g} "
            f"| {median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f}) | {target.megabytes:,.0f} "
            f"| {describe_quality(target.results) if describe_quality else ''} |",
            flush=True,
        )
    return peers[0]
