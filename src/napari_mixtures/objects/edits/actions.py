"""Edits from clicks, lines and outlines, as a person makes them with the mouse."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import ndimage
from skimage import draw

from ...data import checks
from ...data.scan import Scan, arrange
from ...engine.tiles import GRID
from ..typical_size import SPECK_SHARE
from .edit import ACTIONS, Edit
from .editor import Editor
from .patch import Patch, checked_box, region_of

LOOP_GAP = 0.25
"""A line is a loop if its ends are closer than this share of its extent."""


def make_edit(editor: Editor, action: str, points: Any, plane: str = "yx") -> Edit:
    """Return the edit that an action makes of the editor's objects. See `Objects.make_edit`."""
    checks.choice("action", action, ACTIONS)
    vertices, shape = _vertices(points, editor.scan), [editor.scan.size(axis) for axis in GRID]
    dims = _plane_dims(plane)
    if action != "merge" and np.ptp(np.delete(vertices, dims, axis=1), axis=0).any():
        raise ValueError(f"The points of a line or an outline must lie in one {plane} plane.")
    is_outline = action in ("add", "redraw")
    if is_outline and np.linalg.matrix_rank(vertices - vertices[0]) < 2:
        raise ValueError("Draw an outline all round the object.")
    is_loop = np.linalg.norm(vertices[-1] - vertices[0]) < LOOP_GAP * np.ptp(vertices, axis=0).max()
    drawn = _rasterised(vertices, dims, shape, is_outline or (is_loop and action != "split"))
    objects = _most_covered_first(editor, drawn)
    if action == "add":
        return _added(objects, drawn)
    if action == "redraw":
        return _redrawn(_outlined(editor, drawn, dims, shape), drawn, dims)
    if not objects:
        raise ValueError("There is no object there.")
    if action == "split":
        return _split(objects, drawn, dims, editor.steps)
    if action == "delete":
        return Edit(action, objects, [])
    if len(objects) < 2:
        raise ValueError("Merging takes two or more objects.")
    return Edit(action, [], [Patch.union(objects)])


def edits_from_mask(scan: Scan, corner: Sequence[int], mask: np.ndarray) -> list[Edit]:
    """Return edits that make an object of each frame of a mask, in place of whatever it covers.

    `corner` is the index of the mask's first pixel. Both are along the scan's label axes.
    """
    if not np.any(mask):
        raise ValueError("The outline is empty.")
    (start,), frames = _vertices([corner], scan), arrange(mask != 0, scan.label_axes, GRID)
    return [
        Edit("add", [], [Patch.tight(np.add(start, (t, 0, 0, 0)), frame[None])])
        for t, frame in enumerate(frames)
        if frame.any()
    ]


def _vertices(points: Any, scan: Scan) -> np.ndarray:
    """Convert points along a scan's label axes to (N, 4) indices along t, z, y and x."""
    axes, given = scan.label_axes, np.asarray(points, float)
    if (
        given.ndim != 2
        or given.shape[1] != len(axes)
        or not len(given)
        or not np.isfinite(given).all()
    ):
        raise ValueError(f"Give a list of points, each with an index along the axes {axes!r}.")
    vertices = np.zeros((len(given), 4), np.int64)
    # Points beyond the edge are moved to just outside it, so that a line to one stays short.
    vertices[:, [GRID.index(axis) for axis in axes]] = np.rint(given.clip(-1, scan.label_shape))
    if np.ptp(vertices[:, 0]):
        raise ValueError("The points of an edit must lie in one frame.")
    return vertices


def _plane_dims(plane: str) -> list[int]:
    """Return the positions among t, z, y and x of a plane's two axes."""
    dims = sorted({GRID.index(axis) for axis in plane if axis in "zyx"})
    if len(plane) != 2 or len(dims) != 2:
        raise ValueError(f"{plane=} must be two of the axes z, y and x.")
    return dims


def _rasterised(vertices: np.ndarray, dims: list[int], shape: Sequence[int], closed: bool) -> Patch:
    """Return the pixels of the image that lie on a line, or on and within a `closed` outline."""
    ends = pairwise([*vertices, vertices[0]] if closed else vertices)
    pixels = np.vstack([vertices, *(np.transpose(draw.line_nd(*pair)) for pair in ends)])
    box = checked_box(np.array([pixels.min(axis=0), pixels.max(axis=0) + 1]))
    mask = np.zeros(box[1] - box[0], bool)
    mask[tuple((pixels - box[0]).T)] = True
    if closed:
        mask = ndimage.binary_fill_holes(mask, axes=dims)
    inside = box.clip(0, shape)
    if not (mask := Patch(box[0], mask).within(inside)).any():
        raise ValueError("That is outside the image.")
    return Patch.tight(inside[0], mask)


def _most_covered_first(editor: Editor, drawn: Patch) -> list[Patch]:
    """Return the objects under a patch, by falling number of shared pixels."""
    (under,) = editor.objects_under([drawn])
    return sorted(under.values(), key=lambda patch: -drawn.overlap(patch))


def _outlined(editor: Editor, drawn: Patch, dims: list[int], shape: Sequence[int]) -> Patch | None:
    """Return the object that an outline is meant for, which no grazed neighbour is.

    In the outline's plane, or else in one next to it, they share half of the smaller's pixels.
    """
    across = np.eye(4, dtype=int)[np.setdiff1d([1, 2, 3], dims)[0]]
    for step in (0, -1, 1):
        moved = Patch(drawn.corner + step * across, drawn.mask)
        is_in_image = (moved.box == moved.box.clip(0, shape)).all()
        for patch in _most_covered_first(editor, moved) if is_in_image else ():
            section = int(np.sum(patch.mask & _plane_of(moved, patch, dims)))
            if 2 * moved.overlap(patch) >= min(moved.size, section):
                return patch
    return None


def _added(objects: Sequence[Patch], drawn: Patch) -> Edit:
    """Make an object of the largest connected part of an outline that no other object has."""
    free = drawn.mask & ~np.any([patch.within(drawn.box) for patch in objects], axis=0)
    parts, _ = ndimage.label(free)
    sizes = np.bincount(parts[free], minlength=2)
    is_taken = any(2 * patch.overlap(drawn) > drawn.size for patch in objects)
    if is_taken or sizes.max() < SPECK_SHARE * drawn.size:
        raise ValueError("Other objects fill that outline. Redraw or delete them.")
    return Edit("add", [], [Patch.tight(drawn.corner, parts == sizes.argmax())])


def _redrawn(old: Patch | None, drawn: Patch, dims: list[int]) -> Edit:
    """Give an object, or with None a new one, an outline in one plane. Its other planes stay."""
    if old is None:
        return Edit("redraw", [], [drawn])
    other_planes = Patch(old.corner, old.mask & ~_plane_of(drawn, old, dims))
    new = Patch.union([other_planes, drawn])
    return Edit("redraw", [old], [Patch.tight(new.corner, new.mask)])


def _split(objects: Sequence[Patch], line: Patch, dims: list[int], steps: Sequence[float]) -> Edit:
    """Cut the first of the objects that the line crosses from edge to edge.

    The line itself, any specks that it cuts off and the other planes go to the nearest part.
    """
    for patch in objects:
        cut = line.within(patch.box) & patch.mask
        parts, _ = ndimage.label(patch.mask & _plane_of(line, patch, dims) & ~cut)
        beside = np.setdiff1d(parts[ndimage.binary_dilation(cut)], 0)
        if len(beside) < 2:
            continue
        sizes = np.bincount(parts.ravel())[beside]
        kept = beside[sizes >= SPECK_SHARE * np.sort(sizes)[-2]]
        nearest = ndimage.distance_transform_edt(
            ~np.isin(parts, kept), (1, *steps), return_distances=False, return_indices=True
        )
        parts = parts[tuple(nearest)] * patch.mask
        return Edit("split", [], [Patch.tight(patch.corner, parts == part) for part in kept])
    raise ValueError("Draw the line right across an object, from one edge to another.")


def _plane_of(drawn: Patch, patch: Patch, dims: list[int]) -> np.ndarray:
    """Return the plane in which something was drawn, as a mask of a patch's box."""
    box = drawn.box.copy()
    box[:, dims] = patch.box[:, dims]
    mask = np.zeros(patch.mask.shape, bool)
    mask[region_of(box.clip(*patch.box) - patch.corner)] = True
    return mask
