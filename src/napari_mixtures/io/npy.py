"""NumPy's .npy files, such as raw RF."""

from pathlib import Path

import numpy as np

from ..data.scan import GUESSED_AXES, Scan
from .axes import name_axes
from .lazy_files import (
    FileSnapshot,
    Item,
    RawArray,
    SliceHeader,
    chunk_shape,
    lazy_array,
    refuse_item,
)


def read(path: Path, item: Item) -> Scan:
    """Open an array, and guess its axes from its shape."""
    refuse_item(item)
    source = FileSnapshot.of(path)
    try:
        mapped = np.lib.format.open_memmap(path, mode="r")  # which cannot unpickle
    except ValueError as error:
        raise ValueError(f"it is truncated, or not a .npy file of numbers ({error})") from error
    raw = RawArray(
        path, mapped.offset, mapped.shape, mapped.dtype, "F" if mapped.flags.fnc else "C"
    )
    axes = name_axes(raw.shape)
    stored = [size if axis == "c" else 1 for axis, size in zip(axes, raw.shape, strict=True)]
    chunks = chunk_shape(raw.shape, axes, raw.dtype, stored)
    return Scan(
        lazy_array(source, raw, raw.shape, raw.dtype, chunks), axes, metadata={GUESSED_AXES: True}
    )


def slice_header(path: Path) -> SliceHeader:
    """The array's shape and type."""
    data = read(path, None).data
    return SliceHeader(f"{' x '.join(map(str, data.shape))} of {data.dtype}")
