"""An in-memory cache with one lock per key."""

from collections.abc import Callable, Hashable
from typing import Any

from plait.utils.fork import ForkSafeLock


class KeyedCache:
    """Creates each key's value once. Creating one value never blocks access to another key."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, ForkSafeLock] = {}
        self._locks_lock = ForkSafeLock()

    def get_or_create[T](self, key: Hashable, factory: Callable[[], T]) -> T:
        """Return the value for `key`, calling `factory` if there is none. An exception is not cached."""
        if key not in self._values:
            with self._locks_lock:
                key_lock = self._locks.setdefault(key, ForkSafeLock())
            with key_lock:
                if key not in self._values:
                    self._values[key] = factory()
        return self._values[key]
