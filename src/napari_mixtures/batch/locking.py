"""Taking turns at a file, among jobs that may run on different machines.

The lock is a folder, because making one is atomic on the shared file systems of clusters, which
often lack `flock`, and because it leaves nothing behind.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..data.atomic import HIDDEN

PATIENCE = 60.0
"""In seconds. A job that has held the lock for so long was killed: a turn takes a few at most."""
PAUSE = 0.05
"""In seconds, between tries."""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until no other job is at this file, and keep them out meanwhile."""
    lock = path.with_name(f"{HIDDEN}{path.name}.lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    holder, since = None, time.monotonic()
    while True:
        with suppress(FileExistsError):
            lock.mkdir()
            break
        with suppress(FileNotFoundError):
            # Machines' clocks differ, so the lock's own time only tells one holder from the next.
            if (made := lock.stat().st_mtime_ns) != holder:
                holder, since = made, time.monotonic()
            elif time.monotonic() - since > PATIENCE:
                lock.rmdir()
        time.sleep(PAUSE)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            lock.rmdir()
