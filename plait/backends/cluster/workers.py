"""Daemon threads for blocking calls that the caller may abandon.

`ThreadPoolExecutor` joins its threads at exit, and abandoned calls would occupy its fixed slots.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from plait.utils.fork import ProcessLocal

type _TaskQueue = SimpleQueue[tuple[Callable[[], Any], SimpleQueue[Any]]]

_IDLE_TIMEOUT_SECONDS = 10.0
_idle_workers: ProcessLocal[list[_TaskQueue]] = ProcessLocal(list)


def run_in_worker[T](function: Callable[[], T], results: SimpleQueue[T]) -> None:
    """Call `function`, which must not raise, on an idle or new thread, and put its result in `results`."""
    idle_workers = _idle_workers.get()
    try:
        tasks = idle_workers.pop()
    except IndexError:
        tasks = SimpleQueue()
        threading.Thread(
            target=_run_worker, args=(tasks, idle_workers), name="plait-http", daemon=True
        ).start()
    tasks.put((partial(copy_context().run, function), results))


def _run_worker(tasks: _TaskQueue, idle_workers: list[_TaskQueue]) -> None:
    while True:
        try:
            function, results = tasks.get(timeout=_IDLE_TIMEOUT_SECONDS)
        except Empty:
            # ValueError means that a caller has just claimed this worker.
            with suppress(ValueError):
                idle_workers.remove(tasks)
                return
            continue
        result = function()
        idle_workers.append(tasks)
        results.put(result)
        del function, results, result
