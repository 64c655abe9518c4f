"""A lock on a file, among threads, processes and machines.

The lock is itself a file that is created exclusively. Unlike `flock`, that works on the shared
file systems of clusters and on Windows, and it leaves nothing behind.
"""

import json
import os
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from .atomic import HIDDEN

TIMEOUT_SECONDS = 60.0
"""A lock that has had one holder for so long was left by a crash on another machine."""
POLL_SECONDS = 0.01


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until nobody else holds the lock on `path`, and hold it for the block.

    The lock is not reentrant. The file itself need not exist, but its folder must.
    """
    lock = path.parent.resolve() / f"{HIDDEN}{path.name}.lock"
    holder, since = None, time.monotonic()
    while not _acquired(lock):
        with suppress(FileNotFoundError, PermissionError):  # It is being released.
            # Machines' clocks differ, so the time is taken here, from when a holder was first seen.
            if (seen := lock.read_bytes()) != holder:
                holder, since = seen, time.monotonic()
            elif _is_abandoned(lock, seen) or time.monotonic() - since > TIMEOUT_SECONDS:
                _release(lock, seen)
        time.sleep(POLL_SECONDS)
    try:
        claim = [socket.gethostname(), os.getpid(), str(lock), secrets.token_hex(4)]
        lock.write_text(json.dumps(claim))
        yield
    finally:
        _release(lock)


def _acquired(lock: Path) -> bool:
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        return False
    except PermissionError:
        # Windows refuses a name whose file is still being deleted. A read-only folder stays so.
        time.sleep(10 * POLL_SECONDS)
        with suppress(FileExistsError):
            lock.touch(exist_ok=False)
            return True
        return False
    return True


def _release(lock: Path, holder: bytes | None = None) -> None:
    """Delete the lock, if it still has this `holder`. On Windows a reader delays that."""
    for _ in range(100):
        with suppress(PermissionError):
            if holder is None or lock.read_bytes() == holder:
                lock.unlink(missing_ok=True)
            return
        time.sleep(POLL_SECONDS)


def _is_abandoned(lock: Path, holder: bytes) -> bool:
    """Whether a process of this machine has died with the lock, or its folder was copied."""
    with suppress(ValueError):  # The holder has not written its claim yet.
        host, process, place, _ = json.loads(holder)
        held = psutil.pid_exists(process) and Path(place).exists() and lock.samefile(place)
        return host == socket.gethostname() and not held
    return False
