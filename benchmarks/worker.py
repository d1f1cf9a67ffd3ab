"""Holds one target in a process of its own, and runs it each time it is asked."""

import os
import pickle
import re
import resource
import sys
import time
from importlib import import_module
from pathlib import Path


def get_peak_megabytes() -> float:
    """Of this process or a child. `getrusage` would count in the size of our parent too."""
    [own_kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return max(int(own_kilobytes), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 1024


def main() -> None:
    # Libraries may print to stdout, so results use a duplicate of its descriptor.
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    target, arguments = pickle.load(sys.stdin.buffer)
    module, function = target.split(":")
    run = getattr(import_module(f"benchmarks.{module}"), function)(**arguments)
    while sys.stdin.buffer.peek(1):
        work, options = pickle.load(sys.stdin.buffer)
        started = time.perf_counter()
        result = run(work, **options)
        seconds = time.perf_counter() - started
        pickle.dump((seconds, get_peak_megabytes(), result), results)
        results.flush()


if __name__ == "__main__":
    main()
