"""A thread-safe least-recently-used cache, bounded in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class LRUCache:
    """A least-recently-used cache of up to `budget` bytes. It is empty after pickling."""

    def __init__(self, budget: int = 0) -> None:
        self.budget = budget
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple:
        return LRUCache, ()

    def get_or_compute(self, key: Hashable, make: Callable[[], T]) -> T:
        """The value cached for `key`, or else `make()`, which is cached and counts its `nbytes`."""
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key]
        value = make()
        with self._lock:
            self._entries[key] = value
            while (
                sum(getattr(entry, "nbytes", 0) for entry in self._entries.values()) > self.budget
            ):
                self._entries.popitem(last=False)
        return value

    def close(self) -> None:
        """Empty the cache, and store no more arrays."""
        with self._lock:
            self.budget = 0
            self._entries.clear()
