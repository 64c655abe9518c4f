"""The scans among some files and folders, and why each other file there is passed over."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from glob import glob
from pathlib import Path

from ..data.atomic import HIDDEN
from .formats import absolute, can_read, files_of, is_stack, is_zarr, split_name
from .lazy_files import ReadError

LABELS_SUFFIX = re.compile(r"[_-](cp_masks|masks?|seg|gt|labels)(_\d+)?$", re.IGNORECASE)
"""What Cellpose, public data sets and people append to an image's name for its labels."""


@dataclass
class Search:
    """`add` each path. The scans are then in `found`, and the reasons for the rest in `passed`.

    With `stack`, a folder's numbered images are the slices of one scan.
    """

    item: str | None
    is_output: Callable[[Path], bool]
    stack: bool = False
    found: list[Path] = field(default_factory=list)
    passed: dict[Path, str] = field(default_factory=dict)
    typed: set[Path] = field(default_factory=set)
    opened: set[Path] = field(default_factory=set)
    """The folders whose files are accounted for."""

    def add(self, path: Path) -> None:
        try:
            if path.is_dir() and not is_zarr(path) and split_name(path)[1] != "ome_zarr":
                self._add_folder(path)
                return
            # Windows leaves patterns to the program. Path.glob takes no absolute one.
            matches = [] if path.exists() else sorted(glob(str(path)))  # noqa: PTH207
        except OSError:
            matches = []  # Reading it fails too, and says why.
        for match in matches:
            self.add(Path(match))
        if matches:
            return
        if self.is_output(path):
            self.passed[path] = "it is an earlier output"
        else:
            self.found.append(path)
            self.typed.add(path)

    def _add_folder(self, folder: Path) -> None:
        members = [path for path in sorted(folder.iterdir()) if not path.name.startswith(HIDDEN)]
        self.opened.add(folder.resolve())
        self.passed |= {path: why for path in members if (why := self._why_not(path))}
        scans = [path for path in members if path not in self.passed]
        for header in (path for path in scans if path.is_file()):
            data = [
                file
                for file in files_of(absolute(header))[1:]
                if (folder / file.name) in self.passed
            ]
            self.passed |= {folder / file.name: f"it is the data of {header.name}" for file in data}
        for labels, image in label_files(scans).items():
            self.passed[labels] = f"it is named as the labels of {image.name}"
            scans.remove(labels)
        slices = _slices(scans)
        if self.stack and is_stack(folder):
            slices = set(files_of(folder)) & set(scans)
        # A folder with no scan stays, and gets its line of error with the other bad inputs.
        if slices or not scans:
            self.found.append(folder)
            self._account_for(folder, slices)
        for path in scans:
            if path.is_dir():
                self.add(path)
                self.typed.discard(path)
            elif path not in slices:
                self.found.append(path)

    def _account_for(self, folder: Path, slices: set[Path]) -> None:
        """Note the DICOM files that are no part of their folder's scan."""
        if not slices or is_stack(folder):
            return
        from .dicom.reader import series_files

        try:
            used = {path.name for path in series_files(folder, self.item)}
        except ReadError:
            return  # The folder fails as a whole when it is read.
        reason = "it is no part of its folder's DICOM series"
        self.passed |= {path: reason for path in sorted(slices) if path.name not in used}

    def _why_not(self, path: Path) -> str | None:
        """Why something in a folder is no input. One that may be unreadable is tried."""
        if path.name.startswith("."):
            return "it is hidden"
        if self.is_output(path):
            return "it is an earlier output"
        if can_read(path) or not os.access(path, os.R_OK):
            return None
        if self.stack and is_stack(path):
            return None
        if path.is_dir():
            series = len(_slices(sorted(filter(can_read, path.iterdir())))) > 1
            return None if series else "it is a subfolder, which is searched only if it is named"
        return "it is in no image format that can be read"


def label_files(paths: list[Path]) -> dict[Path, Path]:
    """Those of a folder's scans that are named as the labels of another, each with that image."""
    by_name = {split_name(path)[0]: path for path in paths}
    stems = {path: LABELS_SUFFIX.sub("", split_name(path)[0]) for path in paths}
    return {
        path: by_name[stem]
        for path, stem in stems.items()
        if stem in by_name and stem != split_name(path)[0]
    }


def _slices(scans: list[Path]) -> set[Path]:
    """The DICOM files among a folder's scans, if they make one. A lone one is just a file."""
    files = [one for one in scans if one.is_file() and split_name(one)[1] in (None, "dicom")]
    if not files or len(files) == 1 < len(scans):
        return set()
    from .dicom.reader import are_slices  # pydicom is slow to load

    return set(files) if are_slices(files) else set()
