"""The corrected objects in one view of an image, as strokes from which a model learns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from math import prod
from typing import Self

import numpy as np

from ...engine.tiles import GRID
from ..borders import BACKGROUND_ID, BORDER_ID, INSIDE_ID, strokes_from_objects
from .edit import Edit
from .editor import Editor, read_boxes
from .patch import Patch, boxes_meet, region_of

LARGEST_VIEW = 2048**2
"""In pixels. Nobody checks every object of a larger view."""
CLUMP_RATIO = 2
"""An object is a clump if what lies beyond the view exceeds this many of its median objects."""


@dataclass(frozen=True)
class StrokeClasses:
    """The class IDs with which objects are painted.

    Attributes
    ----------
    insides : sequence of int
        An object is painted with its own class if that is among these, and else with the first.
    border : int
    background : int
        It is 0, for no strokes, if the model has several classes that are not objects.
    """

    insides: Sequence[int]
    border: int
    background: int

    @classmethod
    def choose(
        cls,
        classes: Collection[int],
        counted: Collection[int],
        border: int | None,
        painted: Collection[int],
    ) -> Self:
        """Reuse the present classes where they fit, so that earlier strokes keep their meaning.

        Parameters
        ----------
        classes : collection of int
            The classes of the present segmentation.
        counted : collection of int
            Those that the objects are made of.
        border : int or None
            That of the objects' borders, if there is one.
        painted : collection of int
            Those that a model of the strokes will have in any case.
        """
        unused = count(max([0, *classes, *counted, *painted, border or 0]) + 1)
        objects = sorted({*counted} - {border})
        others = sorted({*classes, *painted} - {*counted, border})
        backgrounds = [k for k in others if k in painted] or others[:1] or [next(unused)]
        insides = [k for k in objects if k in painted] or objects[:1] or [next(unused)]
        return cls(insides, border or next(unused), backgrounds[0] if len(backgrounds) == 1 else 0)

    @property
    def names(self) -> dict[int, str]:
        """Names for the classes, by ID."""
        names = {self.background: "Background", self.insides[0]: "Inside", self.border: "Border"}
        return {class_id: name for class_id, name in names.items() if class_id}


@dataclass(frozen=True, eq=False)
class CorrectedView:
    """A box in one plane, in which the user has corrected the objects.

    Attributes
    ----------
    box : (2, 4) ndarray
        Its first index, and one past its last, along t, z, y and x.
    labels : (1, Z, Y, X) ndarray
        The objects in the box.
    whole : ndarray
        The IDs of those that do not reach beyond it in its plane.
    """

    box: np.ndarray
    labels: np.ndarray
    whole: np.ndarray

    @classmethod
    def of(cls, editor: Editor, box: np.ndarray) -> Self:
        """Read a box (2, 4) of an editor's objects."""
        if (box[1] <= box[0]).any() or prod(box[1] - box[0]) > LARGEST_VIEW:
            raise ValueError("Zoom in on about twenty objects, and correct them first.")
        shape = [editor.scan.size(axis) for axis in GRID]
        grown = (box + np.outer([-1, 1], box[1] - box[0] > 1)).clip(0, shape)
        (around,) = read_boxes(editor.labels, [grown])
        labels = around[region_of(box - grown[0])].copy()
        around[region_of(box - grown[0])] = 0
        if not len(whole := np.setdiff1d(labels, np.append(around, 0))):
            raise ValueError("No object lies wholly in this view. Add some, or zoom out.")
        return cls(box, labels, whole)

    def strokes(
        self, classes: StrokeClasses, class_of: Mapping[int, int], edits: Sequence[Edit]
    ) -> np.ndarray:
        """Return class IDs in the shape of `labels`.

        An object that the view's edge cuts cannot be judged, so it gets 0 unless one of the `edits`
        has drawn it. `class_of` gives the present class of each object, by its ID.
        """
        kinds = strokes_from_objects(self.labels[0])[None]
        strokes = np.select(
            [kinds == BACKGROUND_ID, kinds == BORDER_ID],
            [classes.background, classes.border],
            classes.insides[0],
        )
        for class_id in classes.insides[1:]:
            members = [object_id for object_id, k in class_of.items() if k == class_id]
            strokes[(kinds == INSIDE_ID) & np.isin(self.labels, members)] = class_id
        is_known = np.isin(self.labels, [0, *self.whole])
        for edit in edits:
            for patch in edit.added if edit.action in ("add", "redraw") else ():
                is_known |= patch.within(self.box) if self._meets(patch) else False
        return strokes * is_known

    def painted_on(
        self,
        present: np.ndarray,
        strokes: np.ndarray,
        classes: StrokeClasses,
        edits: Sequence[Edit],
    ) -> np.ndarray:
        """Return the `present` strokes with this view's `strokes` added, in the shape of `labels`.

        Present strokes stay, except those of the `classes` that one of the `edits` contradicts.
        """
        is_edited = np.zeros(self.labels.shape, bool)
        for edit in edits:
            is_edited |= edit.footprint.within(self.box)
        is_outdated = is_edited & np.isin(present, [*classes.names, *classes.insides])
        is_outdated &= ~(np.isin(present, classes.insides) & np.isin(strokes, classes.insides))
        return np.where(is_outdated | (present == 0), strokes, present)

    def settled(self, edits: Sequence[Edit]) -> list[Edit]:
        """Return the edits without what those in the view did, in passing, to objects beyond it.

        To clear the view, the user deletes fragments and clumps that reach out of it, and cuts
        objects off clumps. The edits would keep those places empty or in one piece, although their
        objects can now be found properly. Every outline that was drawn stays.
        """
        sizes = np.unique(self.labels[np.isin(self.labels, self.whole)], return_counts=True)[1]
        clump_size, kept = CLUMP_RATIO * np.median(sizes), []
        made: set[object] = set()  # An object that an edit has made would come back.
        for edit in edits:
            if self._meets(edit.footprint):
                removed = [p for p in edit.removed if p.key in made or not self._size_beyond(p)]
                is_cut = edit.action == "split"
                added = [p for p in edit.added if not is_cut or self._size_beyond(p) <= clump_size]
                edit = replace(edit, removed=removed, added=added)
            made |= {patch.key for patch in edit.added}
            if edit.removed or edit.added:
                kept.append(edit)
        return kept

    def _meets(self, patch: Patch) -> bool:
        return bool(boxes_meet(patch.box[None], self.box)[0])

    def _size_beyond(self, patch: Patch) -> int:
        """The pixels of a patch that are in the view's plane, and not in the view."""
        plane = np.where(self.box[1] - self.box[0] > 1, patch.box, self.box)
        return int(patch.within(plane).sum() - patch.within(plane.clip(*self.box)).sum())
