"""An ingest that signals its own process at a given step. Its argument is JSON; see `main`.

Time is counted in steps and not in seconds, so that they cover the whole ingest on any machine: the
first return to each line of the backends and of ingest, and every return from a write or a commit.
"""

import itertools
import json
import os
import signal
import sys
import threading

import plait
from plait.backends.embedded import generation
from plait.ingest import concurrency, runner


def main(index, file, options, signal_number=None, step=None):
    """With no `step` it runs to the end, and prints how many there were."""
    # A shell's background jobs inherit an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    concurrency.MAX_BATCH_DOCUMENTS, generation.COMMIT_INTERVAL_SECONDS = 10, 0.02
    directories = tuple(
        os.path.join(os.path.dirname(plait.__file__), name) for name in ("backends", "ingest")
    )
    steps, visited = itertools.count(), set()

    def count_step(frame, event, result):
        caller = frame.f_back
        if event in ("return", "c_return") and caller and frame.f_code.co_filename.startswith(directories):
            location = frame.f_code, frame.f_lineno
            if location not in visited or (
                event == "return" and frame.f_code.co_name in ("write_documents", "commit")
            ):
                visited.add(location)
                if next(steps) == step:
                    os.kill(os.getpid(), signal_number)

    def create_profiled_job(job_class=runner.IngestJob, **arguments):
        threading.setprofile(count_step)
        sys.setprofile(count_step)
        return job_class(**arguments)

    runner.IngestJob = create_profiled_job
    plait.Index(**index).ingest(file, **options)
    print(next(steps))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
