"""How long calls report their progress."""

from collections.abc import Callable

Progress = Callable[[float], object]
"""Called now and then with the share done, from 0 to 1. Raising an exception in it cancels."""


def silent(done: float) -> None:
    """The `Progress` that reports nothing."""


def part(progress: Progress | None, start: float, stop: float) -> Progress:
    """A `Progress` for the step that takes a whole from `start` to `stop`."""
    return silent if progress is None else lambda done: progress(start + done * (stop - start))
