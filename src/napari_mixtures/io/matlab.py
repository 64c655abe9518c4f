"""MATLAB's .mat files, such as raw RF. Arrays are indexed as they are in MATLAB."""

import math
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from ..data import checks
from ..data.scan import GUESSED_AXES, Scan
from .hdf5 import open_hdf5
from .lazy_files import (
    Box,
    FileSnapshot,
    Item,
    choose_largest,
    chunk_shape,
    image_arrays,
    lazy_array,
)

HDF5_VERSION = 2  # what SciPy calls the files of `save -v7.3`


def read(path: Path, item: Item) -> Scan:
    """Open the array named `item`, or else the one that is much the largest."""
    source = FileSnapshot.of(path)
    name = choose_largest(_image_shapes(source), item)
    if _is_hdf5(path):
        with open_hdf5(path) as file:
            array = file[name]
            shape, stored = array.shape[::-1], array.chunks and array.chunks[::-1]
            dtype = _joined(np.empty(0, array.dtype)).dtype
        read_box = partial(_read_hdf5, path, name)
    else:
        arrays = _load(source)
        shape, dtype, stored = arrays[name].shape, arrays[name].dtype, None
        read_box = partial(_read_loaded, source, name)
    axes = _axes(shape)
    stored = stored or [size if axis == "c" else 1 for axis, size in zip(axes, shape, strict=True)]
    data = lazy_array(source, read_box, shape, dtype, chunk_shape(shape, axes, dtype, stored))
    return Scan(data, axes, metadata={GUESSED_AXES: True})


def list_items(path: Path) -> list[str]:
    """The names of the arrays among which `read` needs a choice."""
    return image_arrays(_image_shapes(FileSnapshot.of(path)))


def _is_hdf5(path: Path) -> bool:
    """Whether the file was saved with -v7.3. Raises ValueError if it is no MATLAB file."""
    with path.open("rb") as file:
        try:
            return bool(scipy.io.matlab.matfile_version(file)[0] == HDF5_VERSION)
        except (ValueError, IndexError, scipy.io.matlab.MatReadError) as error:
            raise ValueError("it is not a MATLAB file") from error


def _image_shapes(source: FileSnapshot) -> dict[str, tuple[int, ...]]:
    """The shape, as MATLAB gives it, of each numeric array with two or more axes."""
    if not _is_hdf5(source.path):
        return {name: array.shape for name, array in _load(source).items()}
    with open_hdf5(source.path) as file:
        arrays: dict[str, Any] = {}
        file.visititems(arrays.__setitem__)
        return {
            name: a.shape[::-1] for name, a in arrays.items() if _is_image(a) and not _is_text(a)
        }


def _axes(shape: tuple[int, ...]) -> str:
    """Guess the axes from MATLAB's usual order: rows, columns, colours, frames."""
    if len(shape) > 5:
        raise ValueError(f"its shape {shape} has more than five axes")
    if len(shape) > 2 and shape[2] == 3:
        return {3: "yxc", 4: "yxct", 5: "yxczt"}[len(shape)]
    return {2: "yx", 3: "yxt", 4: "yxzt", 5: "yxzct"}[len(shape)]


def _is_image(array: Any) -> bool:
    """Whether this is a numeric array with two or more axes longer than 1."""
    return sum(size > 1 for size in getattr(array, "shape", None) or ()) > 1 and (
        array.dtype.kind in "biufc" or array.dtype.names == ("real", "imag")
    )


def _is_text(dataset: Any) -> bool:
    """Whether a dataset is a char array, which version 7.3 stores as numbers."""
    return dataset.attrs.get("MATLAB_class") in (b"char", "char")


@lru_cache(maxsize=3)
def _load(source: FileSnapshot) -> dict[str, np.ndarray]:
    """All images of a file before version 7.3, by name.

    Such a file can only be read whole. Three are cached, for an image, its mask and its strokes.
    """
    with source.path.open("rb") as file:
        try:
            for _, shape, kind in scipy.io.whosmat(file):
                if kind in ("cell", "struct", "object"):  # SciPy makes room for all elements first
                    checks.image_size([math.prod(shape)])
            variables = scipy.io.loadmat(file)
        except OSError as error:
            raise ValueError(f"it is truncated or damaged ({error})") from error
    return {name: a for key, value in variables.items() for name, a in _arrays(key, value)}


def _arrays(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The images in a variable, with paths such as `scan/rf` into its structures and cells."""
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.hasobject:
        for i, element in enumerate(value.ravel(order="F"), start=1):
            inner = f"{name}/{i}" if value.size > 1 else name
            if value.dtype.names:
                for field in value.dtype.names:
                    yield from _arrays(f"{inner}/{field}", element[field])
            else:
                yield from _arrays(inner, element)
    elif _is_image(value):
        yield name, value


def _read_loaded(source: FileSnapshot, name: str, box: Box) -> np.ndarray:
    return _load(source)[name][box].copy()


def _read_hdf5(path: Path, name: str, box: Box) -> np.ndarray:
    with open_hdf5(path) as file:
        return _joined(file[name][box[::-1]]).T


def _joined(array: np.ndarray) -> np.ndarray:
    """The array, as complex numbers if it has the fields "real" and "imag"."""
    return array["real"] + np.complex64(1j) * array["imag"] if array.dtype.names else array
