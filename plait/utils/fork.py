"""Locks and per-process values that stay valid in a forked child.

A child inherits the parent's memory but only the forking thread. A lock that another thread held stays
locked forever, thread pools have no threads, and sockets are shared with the parent.
"""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable
from typing import Protocol


class ForkAware(Protocol):
    """An object with state to discard in a forked child."""

    def reset_after_fork(self) -> None:
        """Discard the inherited state. Runs in the child, before it has a second thread."""


_fork_aware_instances: weakref.WeakValueDictionary[int, ForkAware] = weakref.WeakValueDictionary()


def register_for_fork(instance: ForkAware) -> None:
    """Call `instance.reset_after_fork()` in every forked child, without keeping `instance` alive."""
    _fork_aware_instances[id(instance)] = instance


def leak_reference(value: object) -> None:
    """Keep `value` from being finalized in this process, even at interpreter shutdown.

    An inherited object's finalizer may join threads that the child lacks, or close the parent's connection.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


class ForkSafeLock:
    """A context-manager lock that is unlocked in a forked child, even if another thread held it at the fork.

    If the forking thread holds the lock, it still holds it in the child until its `with` block ends.

    Args:
        reentrant: Whether the thread that holds the lock may acquire it again.
    """

    def __init__(self, reentrant: bool = False) -> None:
        self._reentrant = reentrant
        self._lock = self._create_lock()
        self._owner: int | None = None
        self._depth = 0
        register_for_fork(self)

    def __enter__(self) -> None:
        self._lock.acquire()
        self._owner = threading.get_ident()
        self._depth += 1

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._owner = None
        self._lock.release()

    def reset_after_fork(self) -> None:
        """Replace the lock with an unlocked one, unless the forking thread holds it."""
        if self._owner != threading.get_ident():
            self._lock, self._owner, self._depth = self._create_lock(), None, 0

    def _create_lock(self) -> threading.Lock | threading.RLock:
        return threading.RLock() if self._reentrant else threading.Lock()


class ProcessLocal[T]:
    """A value that is created on first use, once per process.

    A forked child never finalizes the parent's value.

    Args:
        factory: Creates the value. If it raises, the next `get` calls it again.
    """

    def __init__(self, factory: Callable[[], T]) -> None:
        self._factory = factory
        self._lock = ForkSafeLock()
        self._slot: tuple[T] | None = None  # a tuple, because None is a valid value
        register_for_fork(self)

    def get(self) -> T:
        """Return this process's value, creating it if necessary. Thread-safe."""
        if (slot := self._slot) is None:
            with self._lock:
                if (slot := self._slot) is None:
                    slot = self._slot = (self._factory(),)
        return slot[0]

    def pop(self) -> T | None:
        """Remove and return this process's value, for the caller to close; None if none was created."""
        with self._lock:
            slot, self._slot = self._slot, None
        return None if slot is None else slot[0]

    def reset_after_fork(self) -> None:
        """Drop the parent's value without finalizing it."""
        if self._slot is not None:
            leak_reference(self._slot)
            self._slot = None


def _reset_registered_instances() -> None:
    for instance in list(_fork_aware_instances.values()):
        instance.reset_after_fork()


if hasattr(os, "register_at_fork"):  # absent on Windows, which has no fork
    os.register_at_fork(after_in_child=_reset_registered_instances)
