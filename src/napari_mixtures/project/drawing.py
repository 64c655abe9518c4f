"""Labels that are being painted on in memory, and saved again whenever they have changed."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Self

import numpy as np

from ..analysis.annotations import CONTENT
from ..data.checks import MAX_CLASSES
from ..data.scan import Scan
from ..engine.tiles import GRID, NamedArray
from ..io.label_chunks import blank, copied, labelled_regions
from .entry import Entry
from .folder import ProjectFolder


@dataclass(eq=False)
class Drawing:
    """An image's `labels` of one `kind`, with their axes in napari's order.

    `saved` is a copy of them as they were last read or written, and `digest` is that copy's.
    """

    folder: ProjectFolder
    entry: Entry
    kind: str
    scan: Scan
    labels: NamedArray
    saved: NamedArray
    digest: str
    merges: int = 0
    """How often `save` has put another program's changes into `labels`."""

    @classmethod
    def open(cls, folder: ProjectFolder, entry: Entry, kind: str, scan: Scan) -> Self:
        """Load an image's labels of one `kind`, or zeros, in a type with room for new classes."""
        axes, store = "".join(axis for axis in GRID if axis in scan.axes), entry.drawn(kind)
        saved = (store.load() if store.ids else None) or blank(list(map(scan.size, axes)), axes)
        highest = max((listed.id for listed in folder.manifest.classes), default=0)
        dtype = np.promote_types(np.min_scalar_type(highest + MAX_CLASSES), saved.array.dtype)
        labels, summary = copied(saved, dtype)
        return cls(folder, entry, kind, scan, labels, saved, summary.digest)

    def save(self) -> bool:
        """Save the labels if they have changed, and return whether they had.

        Changes that another process has saved meanwhile are merged in first.
        """
        shape = tuple(map(self.scan.size, self.labels.axes))
        if self.labels.array.shape != shape:
            raise ValueError(f"Its shape is {self.labels.array.shape}, and the image's is {shape}.")
        present, summary = copied(self.labels)
        if summary.digest == self.digest:
            return False
        entry = self._target_entry()
        store = entry.drawn(self.kind)
        if store.digest != self.digest and (theirs := store.load()) is not None:
            self._merge(theirs)
            self.merges += 1
            present = copied(self.labels)[0]
        self.digest = self.folder.draw(entry, self.kind, present, self.scan).digest
        self.saved = present
        return True

    def _merge(self, theirs: NamedArray) -> None:
        """Three-way merge: pixels that are unchanged since `saved` take the values of `theirs`."""
        if theirs.axes != self.labels.axes:
            return
        for region in (*labelled_regions(theirs), *labelled_regions(self.saved)):
            at = self.labels.index(region)
            mine, base, other = (labels.array[at] for labels in (self.labels, self.saved, theirs))
            if (taken := (mine == base) & (other != base)).any():
                self.labels.array[at] = np.where(taken, other, mine)

    def _target_entry(self) -> Entry:
        """The entry to save to. It is under `removed/` if another process has removed the image."""
        removed = takewhile(lambda old: old.folder.exists(), self.folder.removed(self.entry.name))
        for entry in (self.entry, *reversed(list(removed))):
            with suppress(ValueError):
                if entry.metadata.file.digest == self.scan.metadata[CONTENT]:
                    return entry
        return self.folder.entry(self.entry.name)
