"""How long calls report their progress."""

from collections.abc import Callable

Progress = Callable[[float], object]
"""Called now and then with the share done, from 0 to 1. Raising an exception in it cancels."""


def silent(done: float) -> None:
    """The `Progress` that reports nothing."""


def part(progress: Progress | None, start: float, stop: float) -> Progress:
    """A callback for one stage of a task: it maps 0 to 1 onto `start` to `stop` of `progress`."""
    return silent if progress is None else lambda done: progress(start + done * (stop - start))
