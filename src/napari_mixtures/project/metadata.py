"""`image.json`: what a project knows of one image, apart from what is drawn on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.annotations import CORRECTIONS
from ..data.scale import Scale
from ..model.json_file import JsonFile, plain, require, validated
from .file_reference import FileReference

METADATA = "image.json"

Cell = str | bool | int | float
Points = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class ImageMetadata:
    """One image's entry.

    Attributes
    ----------
    file : FileReference
    axes, shape
        The image's, as it is analysed.
    item
        As in `read`.
    axes_given : bool
        Whether `axes` replace the file's.
    scale : Scale
    columns : dict
        The cells that it adds to each of its rows.
    accepted, excluded : bool
    split_at, merge_at : tuple of points
        As in `find_objects`.
    edits, links, examples : tuple of JSON values
        As in `Annotations`.
    numbered : bool
        Whether the accepted labels were imported as objects.
    """

    file: FileReference
    axes: str
    shape: tuple[int, ...]
    item: int | str | None = None
    axes_given: bool = False
    scale: Scale = field(default_factory=Scale)
    columns: dict[str, Cell] = field(default_factory=dict)
    accepted: bool = False
    excluded: bool = False
    split_at: Points = ()
    merge_at: Points = ()
    edits: tuple[Any, ...] = ()
    links: tuple[Any, ...] = ()
    examples: tuple[Any, ...] = ()
    numbered: bool = False

    @property
    def corrections(self) -> dict[str, Any]:
        """The edits, links and examples by name."""
        return {name: getattr(self, name) for name in CORRECTIONS.values()}

    @property
    def is_corrected(self) -> bool:
        """Whether it holds anything that was placed on the image's pixels."""
        return bool(self.split_at or self.merge_at or any(self.corrections.values()))

    @property
    def is_imported(self) -> bool:
        """Whether its objects are another program's."""
        return self.accepted and self.numbered

    @property
    def review(self) -> str:
        return "excluded" if self.excluded else "accepted" if self.accepted else "unreviewed"

    def save(self, folder: Path) -> None:
        METADATA_FILE.replace({**METADATA_FILE.header, "image": plain(self)}, folder / METADATA)


def merged_columns(old: Mapping[str, Cell], new: Mapping[str, Any]) -> dict[str, Cell]:
    """`old` with the `new` cells, of which an empty one removes its column.

    Headings that differ only in case are one column, which keeps its old spelling.
    """
    merged, spelling = dict(old), {heading.casefold(): heading for heading in old}
    for heading, value in new.items():
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(heading, str) or not heading.strip():
            raise ValueError(f"A column's heading must be text, and not {heading!r}.")
        if not isinstance(value, Cell | None):
            raise ValueError(f"The column {heading!r} must hold text or a number, not {value!r}.")
        heading = spelling.setdefault(heading.casefold(), heading)
        if value is None or value == "" or (isinstance(value, float) and not isfinite(value)):
            merged.pop(heading, None)
        else:
            merged[heading] = value
    return merged


def _from_document(document: dict[str, Any]) -> ImageMetadata:
    metadata = validated(ImageMetadata, document.get("image"), "image")
    require(len(metadata.axes) == len(metadata.shape), "its axes and its shape differ in number")
    return metadata


METADATA_FILE = JsonFile("project image", 2, _from_document)
