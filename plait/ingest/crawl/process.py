"""Runs a crawl in a child process, because Twisted's reactor can start only once in a process."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress

from plait.ingest.crawl.messages import CrawlEnd, CrawlJob, Visit


def run_crawler_process(job: CrawlJob, on_visit: Callable[[Visit], None]) -> CrawlEnd | str:
    """Run `job`, and return its last message, or a description of the process's abnormal end."""
    # Unlike multiprocessing, `-m` does not import the caller's main module. The child uses the caller's
    # import path, and `-P` keeps the working directory out of it.
    command = [sys.executable, "-P", "-m", "plait.ingest.crawl.worker"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(_list_import_paths())}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=environment
        ) as process,
    ):
        assert process.stdin
        assert process.stdout
        try:
            with suppress(BrokenPipeError):  # The read below reports that the process has ended.
                os.write(process.stdin.fileno(), pickle.dumps(job))
            with suppress(EOFError, pickle.UnpicklingError):
                while isinstance(message := pickle.load(process.stdout), Visit):
                    on_visit(message)
                return message
            exit_status = process.wait()
        finally:
            process.kill()
        if exit_status < 0:
            return f"the crawler process was interrupted by signal {-exit_status}"
        log.seek(max(0, log.seek(0, os.SEEK_END) - 4096))
        last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"the crawler process exited with status {exit_status} ({last_line})"


def _list_import_paths() -> list[str]:
    return [path for path in sys.path if path and isinstance(path, str)]
