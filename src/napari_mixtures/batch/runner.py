"""The one loop over many images, which goes on when one of them fails."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from ..data.progress import Progress, part

Item = TypeVar("Item")


class Attempt(NamedTuple):
    """An `item`, and either the `result` of the work on it or the `error` that this raised."""

    item: Any
    result: Any = None
    error: Exception | None = None


def run_each(
    items: Sequence[Item],
    work: Callable[[Item, Progress], Any],
    progress: Progress,
    fatal: tuple[type[Exception], ...] = (),
) -> Iterator[Attempt]:
    """Call `work(item, progress)` for each item in turn, and yield how it went.

    An exception ends the loop only if it is `fatal`, or if `progress` raised it in order to cancel.
    """
    cancelled = False

    def watched(done: float) -> None:
        nonlocal cancelled
        try:
            progress(done)
        except BaseException:
            cancelled = True
            raise

    for done, item in enumerate(items):
        share = part(watched, done / len(items), (done + 1) / len(items))
        share(0)
        try:
            attempt = Attempt(item, work(item, share))
        except Exception as error:
            if cancelled or isinstance(error, fatal):
                raise
            attempt = Attempt(item, error=error)
        yield attempt
    progress(1)


def reason(error: Exception) -> str:
    """An error's message, after its type unless it is a `ValueError` or an `OSError`."""
    expected = isinstance(error, ValueError | OSError)
    return str(error) if expected else f"{type(error).__name__}: {error}"
