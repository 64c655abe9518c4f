"""A reference to an image's file, by path and content, that survives moving the project."""

import hashlib
import os
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote_to_bytes

from ..io.fingerprint import Fingerprint, fingerprint, scan_files
from ..io.formats import absolute


class MissingImageError(FileNotFoundError, ValueError):
    """An image of a project is not where it was."""


class ChangedImageError(MissingImageError):
    """The file in an image's place has other content than the one that was annotated."""


@dataclass(frozen=True)
class FileReference:
    """A file's path from the project's folder, its whole path, and its `Fingerprint`.

    Paths are percent-encoded, as in a URL, since a file's name need not be valid text. A reference
    without a `stamp` is from format version 1, and has that version's kind of `digest`.
    """

    relative: str
    absolute: str
    digest: str
    stamp: str = ""
    sampled: bool = False

    @classmethod
    def of(cls, path: Path, project: Path) -> Self:
        """The reference to the file at `path`, from the project folder `project`."""
        path = canonical(path)
        same_drive = path.anchor == project.anchor
        relative = Path(os.path.relpath(path, project)) if same_drive else path
        found = fingerprint(path)
        return cls(_encoded(relative), _encoded(path), found.digest, found.stamp, found.sampled)

    @property
    def original(self) -> Path:
        """Where the file was when it was added."""
        return _decoded(self.absolute)

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.stamp, self.digest, self.sampled)

    def places(self, project: Path) -> list[Path]:
        """The paths to try: the relative one from the project's folder, then the original one."""
        beside = Path(os.path.normpath(project / _decoded(self.relative)))
        return list(dict.fromkeys([beside, self.original]))

    def matches(self, path: Path, found: Fingerprint) -> bool:
        """Whether the file at `path`, whose fingerprint is `found`, has the recorded content."""
        return self.digest == (found.digest if self.stamp else _version_1_digest(path, found.stamp))

    def is_in_original_project(self, name: str) -> bool:
        """Whether a project with an image of this name still exists where this one was created.

        If so, this project is a copy of it and was not moved.
        """
        parts = _decoded(self.relative).parts
        levels = parts.count("..")
        top = self.original.parents[len(parts) - levels - 1]
        return any((folder / "images" / name).is_dir() for folder in _projects_below(top, levels))


def canonical(path: str | os.PathLike[str]) -> Path:
    """An absolute path through no linked folder. The file itself may be a link."""
    path = absolute(path)
    return path.parent.resolve() / path.name


def _projects_below(top: Path, levels: int) -> list[Path]:
    """The project folders that are exactly `levels` folders below `top`."""
    return [manifest.parent for manifest in top.glob("*/" * levels + "project.json")]


@lru_cache(maxsize=16)
def _version_1_digest(scan: Path, stamp: str) -> str:
    """Format 1's digest: of the size and 16 pieces of 64 KiB of each of the first 16 files.

    `stamp` only keys the cache, so that a changed file is read again.
    """
    digest = hashlib.sha256()
    for path in islice(scan_files(scan), 16):
        size = path.stat().st_size
        digest.update(b"%d " % size)
        with path.open("rb") as file:
            for start in range(0, size, max(size // 16, 2**16)):
                file.seek(start)
                digest.update(file.read(2**16))
    return digest.hexdigest()[:32]


def _encoded(path: Path) -> str:
    return quote(os.fsencode(path.as_posix()), safe="/: ")


def _decoded(text: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(text)))
