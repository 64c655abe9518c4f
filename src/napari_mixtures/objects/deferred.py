"""Fields of a dataclass that are computed when one of them is first read."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

T = TypeVar("T", bound=type)


class Deferred:
    """Stands in for several fields. `function` returns their values by name, and is called once."""

    def __init__(self, function: Callable[[], Mapping[str, Any]]) -> None:
        self._state: Callable[[], Mapping[str, Any]] | Mapping[str, Any] = function

    def __getitem__(self, name: str) -> Any:
        if callable(state := self._state):
            self._state = state = state()  # This also frees what the function holds.
        return state[name]


def deferrable(*names: str) -> Callable[[T], T]:
    """Decorate a dataclass, so that its fields with these `names` may be given a `Deferred`."""

    def stored(name: str) -> property:
        def read(instance: Any) -> Any:
            value = vars(instance)[name]
            return value[name] if isinstance(value, Deferred) else value

        return property(read, lambda instance, value: vars(instance).update({name: value}))

    def decorate(cls: T) -> T:
        for name in names:
            setattr(cls, name, stored(name))
        return cls

    return decorate
