"""Where an image's file is, after the project or the image has been moved."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote_to_bytes

from ..io.formats import absolute, files_of, is_zarr
from ..io.naming import legible

PIECES, PIECE_BYTES = 16, 2**16
"""A file is known by its size and this many pieces, evenly spread: all of it, up to a megabyte."""
MEMBERS = 16
"""A scan that is a folder is known by this many of its files."""


class MissingImageError(FileNotFoundError, ValueError):
    """An image of a project is not where it was."""


@dataclass(frozen=True)
class Whereabouts:
    """A file's path from the project's folder, its whole path, and its `content_digest`.

    Paths are percent-encoded, as in a URL, since a file's name need not be valid text.
    """

    relative: str
    absolute: str
    digest: str

    @classmethod
    def of(cls, path: Path, project: Path) -> Self:
        path = canonical(path)
        same_drive = path.anchor == project.anchor
        relative = Path(os.path.relpath(path, project)) if same_drive else path
        return cls(_encoded(relative), _encoded(path), content_digest(path))

    @property
    def first_seen(self) -> Path:
        return _decoded(self.absolute)

    def places(self, project: Path) -> list[Path]:
        """Where the file may be: beside the project as before, or where it always was."""
        beside = Path(os.path.normpath(project / _decoded(self.relative)))
        return list(dict.fromkeys([beside, self.first_seen]))

    def find(self, project: Path) -> Path:
        """The file. In a new place it must have the same content, or it is another image."""
        places = self.places(project)
        present = [path for path in places if path.exists()]
        for path in present:
            if path == self.first_seen or content_digest(path) == self.digest:
                return path
        problem = "is not the image that was added" if present else "is missing"
        raise MissingImageError(
            f"{legible(str(places[0]))} {problem}. Say where it is now, with Find missing images "
            "in the Project dock, or with Project.relocate."
        )


def canonical(path: str | os.PathLike[str]) -> Path:
    """An absolute path through no linked folder. The file itself may be a link."""
    path = absolute(path)
    return path.parent.resolve() / path.name


def content_digest(scan: Path) -> str:
    """Tells a scan from another of the same name, without reading all of a large one."""
    digest = hashlib.sha256()
    for path in islice(_members(scan), MEMBERS):
        size = path.stat().st_size
        digest.update(b"%d " % size)
        with path.open("rb") as file:
            for start in range(0, size, max(size // PIECES, PIECE_BYTES)):
                file.seek(start)
                digest.update(file.read(PIECE_BYTES))
    return digest.hexdigest()[:32]


def last_changed(scan: Path) -> int:
    """In whole seconds, which is all that a copy to another file system keeps."""
    return max((int(path.stat().st_mtime) for path in _members(scan)), default=0)


def _members(scan: Path) -> Iterator[Path]:
    if not is_zarr(scan):
        yield from filter(Path.exists, files_of(scan))
    else:  # Listed only as far as is needed. Labels may be added to it.
        for folder, folders, files in os.walk(scan):
            folders[:] = sorted(name for name in folders if name != "labels")
            yield from (Path(folder, name) for name in sorted(files) if name != ".DS_Store")


def _encoded(path: Path) -> str:
    return quote(os.fsencode(path.as_posix()), safe="/: ")


def _decoded(text: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(text)))
