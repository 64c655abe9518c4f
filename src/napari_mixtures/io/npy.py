"""NumPy's .npy files, such as raw RF."""

from pathlib import Path

import numpy as np

from ..data.scan import GUESSED_AXES, Scan
from .axes import name_axes
from .lazy_files import Form, Item, Raw, Source, chunk_shape, lazy, refuse_item


def read(path: Path, item: Item) -> Scan:
    refuse_item(item)
    source = Source.of(path)
    try:
        mapped = np.lib.format.open_memmap(path, mode="r")  # which cannot unpickle
    except ValueError as error:
        raise ValueError(f"it is truncated, or not a .npy file of numbers ({error})") from error
    raw = Raw(path, mapped.offset, mapped.shape, mapped.dtype, "F" if mapped.flags.fnc else "C")
    axes = name_axes(raw.shape)
    stored = [size if axis == "c" else 1 for axis, size in zip(axes, raw.shape, strict=True)]
    chunks = chunk_shape(raw.shape, axes, raw.dtype, stored)
    return Scan(
        lazy(source, raw, raw.shape, raw.dtype, chunks), axes, metadata={GUESSED_AXES: True}
    )


def form(path: Path) -> Form:
    data = read(path, None).data
    return Form(f"{' x '.join(map(str, data.shape))} of {data.dtype}")
