"""Find the images among files and folders, and give a reason for each file that is skipped."""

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
class ImageSearch:
    """A search for images. Call `add` for each path, and then read `found` and `skipped`.

    Attributes
    ----------
    item : str or None
        The DICOM series to read, in a folder that holds several.
    is_output : callable
        Whether a path is an earlier output, and so is skipped.
    stack : bool
        Whether a folder's numbered images are the slices of one scan.
    found : list of Path
        Image files, and folders that are one scan each.
    skipped : dict of Path to str
        Every other file, with the reason.
    named : set of Path
        Those of `found` that were given directly, and not found in a folder.
    searched_folders : set of Path
        The resolved folders whose files are all in `found` or `skipped`.
    """

    item: str | None
    is_output: Callable[[Path], bool]
    stack: bool = False
    found: list[Path] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    named: set[Path] = field(default_factory=set)
    searched_folders: set[Path] = field(default_factory=set)

    def add(self, path: Path) -> None:
        """Add a file, the images in a folder, or the matches of a glob pattern."""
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
            self.skipped[path] = "it is an earlier output"
        else:
            self.found.append(path)
            self.named.add(path)

    def _add_folder(self, folder: Path) -> None:
        members = [path for path in sorted(folder.iterdir()) if not path.name.startswith(HIDDEN)]
        self.searched_folders.add(folder.resolve())
        self.skipped |= {path: reason for path in members if (reason := self._reason_to_skip(path))}
        scans = [path for path in members if path not in self.skipped]
        for header in (path for path in scans if path.is_file()):
            data = [
                file
                for file in files_of(absolute(header))[1:]
                if (folder / file.name) in self.skipped
            ]
            self.skipped |= {
                folder / file.name: f"it is the data of {header.name}" for file in data
            }
        for labels, image in label_files(scans).items():
            self.skipped[labels] = f"it is named as the labels of {image.name}"
            scans.remove(labels)
        slices = _dicom_slices(scans)
        if self.stack and is_stack(folder):
            slices = set(files_of(folder)) & set(scans)
        # A folder with no scan stays, and gets its line of error with the other bad inputs.
        if slices or not scans:
            self.found.append(folder)
            self._skip_other_series(folder, slices)
        for path in scans:
            if path.is_dir():
                self.add(path)
                self.named.discard(path)
            elif path not in slices:
                self.found.append(path)

    def _skip_other_series(self, folder: Path, slices: set[Path]) -> None:
        """Mark as skipped the DICOM files that are not in the series which their folder gives."""
        if not slices or is_stack(folder):
            return
        from .dicom.reader import series_files

        try:
            used = {path.name for path in series_files(folder, self.item)}
        except ReadError:
            return  # The folder fails as a whole when it is read.
        reason = "it is no part of its folder's DICOM series"
        self.skipped |= {path: reason for path in sorted(slices) if path.name not in used}

    def _reason_to_skip(self, path: Path) -> str | None:
        """Why a folder's member is no input, or None. An unreadable one stays, to fail later."""
        if path.name.startswith("."):
            return "it is hidden"
        if self.is_output(path):
            return "it is an earlier output"
        if can_read(path) or not os.access(path, os.R_OK):
            return None
        if self.stack and is_stack(path):
            return None
        if path.is_dir():
            series = len(_dicom_slices(sorted(filter(can_read, path.iterdir())))) > 1
            return None if series else "it is a subfolder, which is searched only if it is named"
        return "it is in no image format that can be read"


def label_files(paths: list[Path]) -> dict[Path, Path]:
    """Map each path that is named like another's labels, such as `a_mask.png`, to that image."""
    by_name = {split_name(path)[0]: path for path in paths}
    stems = {path: LABELS_SUFFIX.sub("", split_name(path)[0]) for path in paths}
    return {
        path: by_name[stem]
        for path, stem in stems.items()
        if stem in by_name and stem != split_name(path)[0]
    }


def _dicom_slices(scans: list[Path]) -> set[Path]:
    """The DICOM files among `scans` if they are the slices of one scan, or else an empty set.

    A single DICOM file among other images is an image by itself.
    """
    files = [path for path in scans if path.is_file() and split_name(path)[1] in (None, "dicom")]
    if not files or len(files) == 1 < len(scans):
        return set()
    from .dicom.reader import are_slices  # pydicom is slow to load

    return set(files) if are_slices(files) else set()
