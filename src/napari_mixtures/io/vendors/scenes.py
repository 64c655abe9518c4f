"""What the microscope makers' formats share: scenes, which are read a plane at a time."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from ...data.scan import AXES, COLOUR, Scan, arrange
from ...data.units import Length
from ..axes import channel_names, geometry
from ..lazy_files import Box, FileSnapshot, Item, box_shape, choose_item, chunk_shape, lazy_array

LETTERS = {"T": "t", "C": "c", "Z": "z", "Y": "y", "X": "x", "S": "c"}
"""A scan's axis for each dimension. S is the red, green and blue of a colour camera."""

ReadPlane = Callable[[Mapping[str, int], Box], np.ndarray]
"""From the indices of a plane, by dimension, and a box within it, to the pixels of that box."""
Opener = Callable[[], AbstractContextManager[ReadPlane]]
"""Opens a file at a scene. It can be pickled."""


def choose_scene(names: Sequence[str], item: Item) -> int:
    """The number of the scene that `item` gives by number or name. A lone scene needs none."""
    if not names:
        raise ValueError("it is truncated, or it holds no image")
    if item is None and len(names) == 1:
        return 0
    if item in names and not str(item).isdecimal():
        return names.index(item)
    return choose_item({i: i for i in range(len(names))}, item, names.__getitem__)


def scene_scan(
    source: FileSnapshot,
    opener: Opener,
    sizes: Mapping[str, int],
    dtype: Any,
    steps: Mapping[str, Length],
    names: Sequence[str | None] = (),
    tile: int | None = None,
    frame_dimensions: Sequence[str] | None = None,
    **fields: Any,
) -> Scan:
    """A scene as a scan in the order `tczyx`, or with its colours last.

    Parameters
    ----------
    source : FileSnapshot
    opener : callable
    sizes : mapping
        The length of each dimension. The last two other than C, with any S, make a plane.
    dtype : dtype
    steps : mapping
        By the scan's axis.
    names : sequence of str, optional
        Of the channels.
    tile : int, optional
        The side of the least that is worth reading. By default that is a whole plane.
    frame_dimensions : sequence of str, optional
        The last dimensions, which `opener` reads at once. By default they are a plane's, but where
        channels alternate line by line, as in a line scan, a frame is one line.
    **fields
        More of the scan's.
    """
    plane = [name for name in sizes if name != "C"][-3 if "S" in sizes else -2 :]
    within = plane if frame_dimensions is None else frame_dimensions
    kept = {name: size for name, size in sizes.items() if size > 1 or name in plane}
    if unknown := [name for name in kept if name not in LETTERS]:
        raise ValueError(
            f"it has {kept[unknown[0]]} {unknown[0]}, beside space, time and channels; "
            "merge or split them in the microscope's software"
        )
    if {"C", "S"} <= kept.keys():
        raise ValueError(f"each of its {kept['C']} channels is in colour; export one of them")
    axes, shape = "".join(map(LETTERS.__getitem__, kept)), tuple(kept.values())
    stored = [(tile or size) if name in plane else 1 for name, size in kept.items()]
    reader = partial(_read_box, opener, [name for name in kept if name not in within])
    data = lazy_array(source, reader, shape, dtype, chunk_shape(shape, axes, dtype, stored))
    order = "".join(axis for axis in ("tzyxc" if "S" in kept else AXES) if axis in axes)
    # Channels that share a name cannot be matched by it.
    if kept.get("S") == 3 or len(set(names)) < len(names):
        names = ()
    return Scan(
        arrange(data, axes, order),
        order,
        channel_names=channel_names(names, kept.get("C", kept.get("S", 1))),
        metadata={COLOUR: True} if kept.get("S") == 3 else {},
        **geometry(order, steps),
        **{name: value for name, value in fields.items() if "T" in kept or "frame_" not in name},
    )


def _read_box(opener: Opener, leading: Sequence[str], box: Box) -> np.ndarray:
    """Read a box, one frame for each index along the `leading` dimensions."""
    outer, inner = box[: len(leading)], box[len(leading) :]
    planes = []
    with opener() as read_plane:
        for place in np.ndindex(box_shape(outer)):
            index = zip(leading, outer, place, strict=True)
            planes.append(read_plane({name: part.start + i for name, part, i in index}, inner))
    return np.stack(planes).reshape(box_shape(box))
