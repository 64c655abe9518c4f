"""A dataset of an HDF5 file, with the axes and sizes that h5py, Fiji or ilastik gave it."""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..data.scan import GUESSED_AXES, Scan
from ..data.units import Length, seconds
from .axes import geometry, name_axes
from .lazy_files import (
    Box,
    FileSnapshot,
    Item,
    box_shape,
    choose_largest,
    chunk_shape,
    image_arrays,
    lazy_array,
)

WORDS = {"time": "t", "channel": "c", "channels": "c"}
"""Labels of dimensions, other than their letters."""


def read(path: Path, item: Item) -> Scan:
    """Open the dataset whose path is `item`, or else the one that is much the largest."""
    source = FileSnapshot.of(path)
    with _opened(path) as file:
        # A dataset may have several names, of which a walk through the file finds only one.
        named = item is not None and _is_image(file.get(str(item)))
        name = str(item) if named else choose_largest(_image_shapes(file), item)
        dataset = file[name]
        # Where another file is missing, HDF5 gives zeros.
        if dataset.is_virtual or dataset.external or dataset.id.fileno != file.id.fileno:
            raise ValueError(f"the values of {name!r} lie in other files; open those")
        _check_filters(dataset)
        kept = tuple(i for i, size in enumerate(dataset.shape) if size > 1)
        shape = [dataset.shape[i] for i in kept]
        letters = [letter for i, letter in enumerate(_letters(dataset)) if i in kept]
        steps = _steps(dataset)
        axes, dtype = name_axes(shape, letters), dataset.dtype
        stored = [
            dataset.chunks[i] if dataset.chunks else dataset.shape[i] if axis == "c" else 1
            for i, axis in zip(kept, axes, strict=True)
        ]
    chunks = chunk_shape(shape, axes, dtype, stored)
    data = lazy_array(source, partial(_read_box, path, name, kept), shape, dtype, chunks)
    notes = {} if "".join(letters) == axes else {GUESSED_AXES: True}
    interval = seconds(*steps["t"]) if "t" in steps and "t" in axes else None
    return Scan(data, axes, frame_interval=interval, metadata=notes, **geometry(axes, steps))


def list_items(path: Path) -> list[str]:
    """The paths of the datasets among which `read` needs a choice."""
    with _opened(path) as file:
        return image_arrays(_image_shapes(file))


def open_hdf5(path: Path) -> Any:
    """Open a file for reading, without a lock if this process does not hold one on it already.

    Network drives may have no locks, but HDF5 refuses a file that is open with another setting.
    """
    for locking in (False, True):
        with suppress(OSError):
            return h5py.File(path, "r", locking=locking)
    return h5py.File(path, "r")


def _opened(path: Path) -> Any:
    if not h5py.is_hdf5(path):
        raise ValueError("it is not an HDF5 file")
    return open_hdf5(path)


def _image_shapes(file: Any) -> dict[str, tuple[int, ...]]:
    """The shape of each dataset that `_is_image`, by its path."""
    members: dict[str, Any] = {}
    file.visititems(members.__setitem__)  # which follows no link to another file
    return {name: member.shape for name, member in members.items() if _is_image(member)}


def _is_image(member: Any) -> bool:
    """Whether this is a numeric dataset with two or more axes longer than 1."""
    sizes = getattr(member, "shape", None) or ()
    return sum(size > 1 for size in sizes) > 1 and 0 not in sizes and member.dtype.kind in "biufc"


def _check_filters(dataset: Any) -> None:
    """Raise ValueError if h5py lacks a codec that the dataset needs."""
    settings = dataset.id.get_create_plist()
    for code, *_, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise ValueError(
                f"it is compressed with {name.decode(errors='replace') or code}, which h5py lacks; "
                "import hdf5plugin first, or save it with gzip"
            )


def _axistags(dataset: Any) -> list[dict[str, Any]]:
    """ilastik's description of each axis, or none if it does not fit the dataset."""
    tags = json.loads(dataset.attrs["axistags"])["axes"] if "axistags" in dataset.attrs else []
    return tags if len(tags) == dataset.ndim else []


def _steps(dataset: Any) -> dict[str, Length]:
    """The step along each axis, from Fiji's `element_size_um` or ilastik's tags and units."""
    sizes = np.ravel(dataset.attrs.get("element_size_um", ())).astype(float).tolist()  # z, y, x
    steps = {axis: Length(size, "µm") for axis, size in zip("xyz", sizes[::-1], strict=False)}
    tags = [tag for tag in _axistags(dataset) if tag.get("resolution")]  # 0 if it is not known
    units = json.loads(dataset.attrs.get("axis_units", "{}")) if tags else {}
    for tag in tags:
        if units.get(tag["key"]) or tag["key"] not in steps:
            steps[tag["key"]] = Length(float(tag["resolution"]), units.get(tag["key"]))
    return steps


def _letters(dataset: Any) -> list[str]:
    """A name for each axis, from ilastik's tags or else from HDF5's labels of dimensions."""
    names = [dimension.label for dimension in dataset.dims]
    names = [tag["key"] for tag in _axistags(dataset)] or names
    return [WORDS.get(name.lower(), name.lower()) for name in names]


def _read_box(path: Path, name: str, kept: tuple[int, ...], box: Box) -> np.ndarray:
    """Read a box along the dataset's `kept` axes. The others have length 1."""
    parts = dict(zip(kept, box, strict=True))
    with open_hdf5(path) as file:
        dataset = file[name]
        return dataset[tuple(parts.get(i, 0) for i in range(dataset.ndim))].reshape(box_shape(box))
