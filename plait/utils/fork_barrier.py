"""Delays a fork until no other thread is inside code whose locks cannot be reset in the child.

Python's import locks, Numba's compiler, ONNX Runtime's allocator, torch and SQLite all guard state that is
inconsistent while a thread is inside them.
"""

# concurrent.futures.thread, logging and filelock acquire locks before a fork. Hooks run in reverse order of
# registration, so importing them first makes the barrier wait while its sections can still use them.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import filelock  # noqa: F401


class _ForkBarrier:
    """Tracks threads by id: those in a section, those in a blocking section, and those about to fork."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._active_threads: set[int] = set()
        self._blocking_threads: set[int] = set()
        self._forking_threads: set[int] = set()

    @contextmanager
    def delay_fork(self, *, may_block: bool = False) -> Iterator[None]:
        """Make a fork in another thread wait for the end of this section. Sections run concurrently and nest.

        Args:
            may_block: Whether the section may wait for other threads or run for long, as loading a model
                does. Other sections keep starting until it ends. Without it, the section must not wait for
                a thread that enters a section. The outermost section's value applies.
        """
        thread_id = threading.get_ident()
        if thread_id in self._active_threads:
            yield
            return
        try:
            with self._condition:
                self._condition.wait_for(lambda: self._forking_threads <= {thread_id})
                self._active_threads.add(thread_id)
                if may_block:
                    self._blocking_threads.add(thread_id)
            yield
        finally:
            with self._condition:
                self._active_threads.discard(thread_id)
                self._blocking_threads.discard(thread_id)
                self._condition.notify_all()

    def wait_before_fork(self) -> None:
        thread_id = threading.get_ident()
        if thread_id in self._active_threads:
            return  # other sections may be waiting for this one
        with self._condition:
            self._condition.wait_for(lambda: not self._blocking_threads)
            self._forking_threads.add(thread_id)
            self._condition.wait_for(lambda: not self._active_threads)

    def resume_in_parent(self) -> None:
        with self._condition:
            self._forking_threads.discard(threading.get_ident())
            self._condition.notify_all()

    def reset_in_child(self) -> None:
        self._condition = threading.Condition()
        self._active_threads &= {threading.get_ident()}
        self._blocking_threads &= self._active_threads
        self._forking_threads.clear()


_barrier = _ForkBarrier()
delay_fork = _barrier.delay_fork

if hasattr(os, "register_at_fork"):  # absent on Windows, which has no fork
    os.register_at_fork(
        before=_barrier.wait_before_fork,
        after_in_parent=_barrier.resume_in_parent,
        after_in_child=_barrier.reset_in_child,
    )
