"""Labels that are being painted on in memory, and saved again whenever they have changed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..data.checks import MAX_CLASSES
from ..data.scan import Scan
from ..engine.tiles import GRID, Named
from .entry import Entry
from .folder import Folder
from .label_store import blank, content_of, fill_in


@dataclass(eq=False)
class Drawing:
    """An image's `labels` of one `kind`, with their axes in napari's order.

    `digest` is that of the labels when they were last read or saved.
    """

    folder: Folder
    entry: Entry
    kind: str
    scan: Scan
    labels: Named
    digest: str

    @classmethod
    def open(cls, folder: Folder, entry: Entry, kind: str, scan: Scan) -> Self:
        axes = "".join(axis for axis in GRID if axis in scan.axes)
        shape, store = [scan.size(axis) for axis in axes], entry.drawn(kind)
        labels = store.load() if store.ids else None
        highest = max((one.id for one in folder.manifest.classes), default=0)
        dtype = np.min_scalar_type(highest + MAX_CLASSES)
        if labels is None:
            labels = blank(shape, axes, dtype)
        elif labels.array.dtype.itemsize < dtype.itemsize:
            narrow, labels = labels, blank(labels.array.shape, labels.axes, dtype)
            fill_in(labels, narrow)
        return cls(folder, entry, kind, scan, labels, content_of(labels).digest)

    def save(self) -> bool:
        """False if nothing had changed. What another program has saved meanwhile is taken in."""
        shape = tuple(map(self.scan.size, self.labels.axes))
        if self.labels.array.shape != shape:
            raise ValueError(f"Its shape is {self.labels.array.shape}, and the image's is {shape}.")
        if content_of(self.labels, self.kind).digest == self.digest:
            return False
        store = self.entry.drawn(self.kind)
        if store.digest not in (None, self.digest):
            theirs = store.load()
            if theirs is not None and theirs.axes == self.labels.axes:
                fill_in(self.labels, theirs)
        self.digest = self.folder.draw(self.entry, self.kind, self.labels, self.scan).digest
        return True
