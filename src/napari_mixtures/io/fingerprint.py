"""Recognising a scan by the content of its files, while reading as little as possible."""

import hashlib
import os
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from .formats import files_of, is_zarr

WHOLE_BYTES = 2**26
"""A scan of up to this size is hashed whole, in about 0.1 s. A larger one is sampled."""
MOST_FILES = 1024
"""Of a scan with more files, such as a large Zarr, only the first so many are looked at."""
PIECE_BYTES = 2**16
PIECES = 16
"""The least number of evenly spread pieces in a sample. Every file gives at least one."""
SYSTEM_FILES = (".DS_Store", "._", "Thumbs.db", "desktop.ini")
"""How the names start of what the Finder and Explorer leave in folders."""


class Fingerprint(NamedTuple):
    """What a scan's files held at one time.

    Attributes
    ----------
    stamp : str
        A digest of the files' sizes and times. While it stays the same, nothing is read again.
    digest : str
        Of the files' content. It does not depend on their names, places or times.
    sampled : bool
        Whether the digest covers only a sample of the content.
    """

    stamp: str
    digest: str
    sampled: bool


def fingerprint(scan: Path, *known: Fingerprint) -> Fingerprint:
    """The fingerprint of a file or folder. A `known` one is reused if its stamp still holds."""
    files = tuple(islice(scan_files(scan), MOST_FILES + 1))
    statuses = (file.stat() for file in files)
    # A rename or a copy can keep the modification time, but on POSIX not the change time.
    times = [(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses]
    stamp = hashlib.sha256(repr(times).encode()).hexdigest()[:32]
    return next((old for old in known if old.stamp == stamp), None) or _hashed(files, stamp)


def content_version(scan: Path, found: Fingerprint) -> str:
    """A text that changes with any pixel of a scan, for the key of a result.

    A sample can miss a local change, so a large scan's latest modification time is added.
    """
    if not found.sampled:
        return found.digest
    return f"{found.digest}@{max(file.stat().st_mtime_ns for file in scan_files(scan))}"


def scan_files(scan: Path) -> Iterator[Path]:
    """The files that hold a scan, in a fixed order. A Zarr's `labels` are no part of it."""
    if not is_zarr(scan):
        yield from filter(Path.exists, files_of(scan))
        return
    for folder, folders, names in os.walk(scan):
        folders[:] = sorted(name for name in folders if name != "labels" and name[0] != ".")
        kept = (name for name in sorted(names) if not name.startswith(SYSTEM_FILES))
        yield from (Path(folder, name) for name in kept)


@lru_cache(maxsize=64)
def _hashed(files: tuple[Path, ...], stamp: str) -> Fingerprint:
    sizes = [file.stat().st_size for file in files]
    sampled = len(files) > MOST_FILES or sum(sizes) > WHOLE_BYTES
    digest = hashlib.sha256(repr(sizes).encode())
    pieces = -(-PIECES // max(len(files), 1))
    for path, size in zip(files, sizes, strict=True):
        with path.open("rb") as file:
            if not sampled:
                digest.update(hashlib.file_digest(file, "sha256").digest())
                continue
            for piece in range(pieces):
                file.seek(max(size - PIECE_BYTES, 0) * (2 * piece + 1) // (2 * pieces))
                digest.update(file.read(PIECE_BYTES))
    return Fingerprint(stamp, digest.hexdigest()[:32], sampled)
