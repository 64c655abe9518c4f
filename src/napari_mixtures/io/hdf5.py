"""A dataset of an HDF5 file, with the axes and sizes that h5py, Fiji or ilastik gave it."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..data.scan import GUESSED_AXES, Scan
from ..data.units import Length
from .axes import geometry, name_axes
from .lazy_files import (
    Box,
    Item,
    Source,
    box_shape,
    choose_largest,
    chunk_shape,
    image_arrays,
    lazy,
)

WORDS = {"time": "t", "channel": "c", "channels": "c"}
"""Labels of dimensions, other than their letters."""


def read(path: Path, item: Item) -> Scan:
    source = Source.of(path)
    with _opened(path) as file:
        name = choose_largest(
            _image_shapes(file), item.removeprefix("/") if isinstance(item, str) else item
        )
        dataset = file[name]
        if dataset.is_virtual or dataset.external:  # where one is missing, HDF5 gives zeros
            raise ValueError(f"the values of {name!r} lie in other files; open those")
        _check_filters(dataset)
        kept = tuple(i for i, size in enumerate(dataset.shape) if size > 1)
        shape = [dataset.shape[i] for i in kept]
        letters = [letter for i, letter in enumerate(_letters(dataset)) if i in kept]
        # Fiji's HDF5 plugin gives the size of a voxel along z, y and x.
        sizes = np.ravel(dataset.attrs.get("element_size_um", ())).astype(float).tolist()
        steps = {axis: Length(size, "µm") for axis, size in zip("xyz", sizes[::-1], strict=False)}
        axes, dtype = name_axes(shape, letters), dataset.dtype
        stored = [
            dataset.chunks[i] if dataset.chunks else dataset.shape[i] if axis == "c" else 1
            for i, axis in zip(kept, axes, strict=True)
        ]
    chunks = chunk_shape(shape, axes, dtype, stored)
    data = lazy(source, partial(_read_box, path, name, kept), shape, dtype, chunks)
    notes = {} if "".join(letters) == axes else {GUESSED_AXES: True}
    return Scan(data, axes, metadata=notes, **geometry(axes, steps))


def list_items(path: Path) -> list[str]:
    with _opened(path) as file:
        return image_arrays(_image_shapes(file))


def _opened(path: Path) -> Any:
    if not h5py.is_hdf5(path):
        raise ValueError("it is not an HDF5 file")
    return h5py.File(path, "r", locking=False)


def _image_shapes(file: Any) -> dict[str, tuple[int, ...]]:
    members: dict[str, Any] = {}
    file.visititems(members.__setitem__)  # which follows no link to another file
    return {name: member.shape for name, member in members.items() if _is_image(member)}


def _is_image(member: Any) -> bool:
    sizes = getattr(member, "shape", None) or ()
    return sum(size > 1 for size in sizes) > 1 and 0 not in sizes and member.dtype.kind in "biufc"


def _check_filters(dataset: Any) -> None:
    settings = dataset.id.get_create_plist()
    for code, *_, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise ValueError(
                f"it is compressed with {name.decode(errors='replace') or code}, which h5py lacks; "
                "import hdf5plugin first, or save it with gzip"
            )


def _letters(dataset: Any) -> list[str]:
    """From ilastik's tags, or else from HDF5's own labels of dimensions."""
    names = [dimension.label for dimension in dataset.dims]
    if "axistags" in dataset.attrs:
        tags = [tag["key"] for tag in json.loads(dataset.attrs["axistags"])["axes"]]
        names = tags if len(tags) == len(names) else names
    return [WORDS.get(name.lower(), name.lower()) for name in names]


def _read_box(path: Path, name: str, kept: tuple[int, ...], box: Box) -> np.ndarray:
    parts = dict(zip(kept, box, strict=True))
    with h5py.File(path, "r", locking=False) as file:
        dataset = file[name]
        return dataset[tuple(parts.get(i, 0) for i in range(dataset.ndim))].reshape(box_shape(box))
