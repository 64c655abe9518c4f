"""Results that are kept for the next stroke."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memory:
    """Results by key, up to a `budget` of bytes; the least recently used go first.

    It changes no result, and travels to another process empty.
    """

    def __init__(self, budget: int = 0) -> None:
        self.budget = budget
        self._kept: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple:
        return Memory, ()

    def recall(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave for this key before, or gives now. Its `nbytes`, if any, count."""
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]
        value = make()
        with self._lock:
            self._kept[key] = value
            while sum(getattr(one, "nbytes", 0) for one in self._kept.values()) > self.budget:
                self._kept.popitem(last=False)
        return value

    def close(self) -> None:
        with self._lock:
            self.budget = 0
            self._kept.clear()
