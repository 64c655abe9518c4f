"""Writes that a crash, a power cut or a full disk leaves either whole or not begun.

All is written under a hidden name, flushed to the disk, and then renamed. A rename replaces a file
in one step but not a folder, so each version of a folder gets the next number.
"""

import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ..data.atomic import HIDDEN, PARTIAL
from ..model.json_file import plain

T = TypeVar("T")
ABANDONED = 24 * 3600
"""In seconds. No write takes a day, so a hidden folder of that age was left by a crash."""
CAUSES = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "your disk quota is used up",
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], "the folder is read-only"),
}
UPDATING = threading.RLock()
"""Held while a file is read, changed and written, so that threads lose none of each other's."""


class SaveError(OSError):
    """A project could not be written to, and is as it was before."""


@contextmanager
def saving(place: Path) -> Iterator[None]:
    """Report a failure of the file system as a `SaveError`."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        cause = CAUSES.get(error.errno) or str(error.strerror).lower()
        problem = SaveError(f"Cannot save to {place}: {cause}. What was saved before is unharmed.")
        problem.errno = error.errno
        raise problem from error


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """A hidden folder inside this one, which goes with all that is left in it."""
    with saving(folder):
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            flush(folder.parent)
        hidden = Path(tempfile.mkdtemp(PARTIAL, HIDDEN, folder))
        try:
            yield hidden
        finally:
            shutil.rmtree(hidden, ignore_errors=True)


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """A stand-in for a file or a new folder, which takes its place if the block succeeds."""
    with scratch(path.parent) as hidden:
        yield hidden / path.name
        flush_all(hidden / path.name)
        (hidden / path.name).replace(path)
        flush(path.parent)


def save_json(path: Path, document: Any) -> None:
    text = json.dumps(plain(document), indent=2, ensure_ascii=False, allow_nan=False)
    with published(path) as stand_in:
        stand_in.write_bytes(text.encode() + b"\n")


def digest_of(*values: Any) -> str:
    """A short text that changes if any of these JSON values does."""
    return hashlib.sha256(json.dumps(plain(values), sort_keys=True).encode()).hexdigest()[:32]


def flush(path: Path) -> None:
    """Wait until the disk has a file's content or a folder's names."""
    if path.is_file():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        return
    with suppress(OSError):  # Windows and some network drives flush no folders.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def flush_all(top: Path) -> None:
    for path in (*top.rglob("*"), top):
        flush(path)


@dataclass(frozen=True)
class Revisions:
    """Folders named by a number and an `ending`. The highest counts, and the others are removed."""

    folder: Path
    ending: str = ""

    @property
    def latest(self) -> Path | None:
        numbers = self._numbers()
        return self._path(max(numbers)) if numbers else None

    def read(self, reader: Callable[[Path], T]) -> T | None:
        """`reader(latest)`, or None if there is none. It starts again if that is replaced."""
        while (path := self.latest) is not None:
            try:
                content = reader(path)
            except (OSError, ValueError):
                if path.exists():
                    raise
            else:
                if path.exists():
                    return content
        return None

    @contextmanager
    def next(self) -> Iterator[Path]:
        """An empty folder, which becomes the latest if the block succeeds."""
        with scratch(self.folder) as hidden:
            (new := hidden / "new").mkdir()
            yield new
            flush_all(new)
            number = self._claim(new)
            flush(self.folder)
            with suppress(OSError):  # What stays is only in the way, and goes next time.
                for older in filter(number.__gt__, self._numbers()):
                    self._path(older).rename(hidden / str(older))
                self._sweep()

    def _claim(self, new: Path) -> int:
        while True:
            number = max(self._numbers(), default=0) + 1
            try:
                new.rename(self._path(number))
                return number
            except OSError:
                if max(self._numbers(), default=0) < number:  # Otherwise another writer was first.
                    raise

    def _sweep(self) -> None:
        for hidden in self.folder.glob(f"{HIDDEN}*{PARTIAL}"):
            if time.time() - hidden.stat().st_mtime > ABANDONED:
                shutil.rmtree(hidden)

    def _numbers(self) -> list[int]:
        try:
            names = [path.name for path in self.folder.iterdir()]
        except FileNotFoundError:
            return []
        pattern = re.compile(rf"([1-9][0-9]*){re.escape(self.ending)}")
        return [int(match[1]) for match in map(pattern.fullmatch, names) if match]

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}{self.ending}"
