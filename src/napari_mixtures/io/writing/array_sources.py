"""Which files a lazy array, or a result that holds one, will read.

An array can be opened in too many ways to list. So this looks for paths in all that it refers to:
its graph, the stores and proxies in that, and what its functions have captured.
"""

import gc
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import zarr

from ..lazy_files import FileArray

TRANSPARENT = {
    *("napari_mixtures", "dask", "numpy", "toolz", "cytoolz", "tlz"),
    *("fsspec", "h5py", "indexed_gzip", "nibabel", "numcodecs", "tifffile", "zarr"),
    *sys.stdlib_module_names,
}
"""Packages whose code reads no file that its arguments or attributes do not name."""
INERT = {"asyncio", "distributed", "logging", "numba", "pandas", "scipy", "skimage", "threading"}
"""Packages of the same kind whose objects hold no image, but lead to much else."""


class Sources(NamedTuple):
    """The existing `files` and folders that something names.

    It is `opaque` if it runs code that could read others, such as a reader of the user's own.
    """

    files: set[Path]
    opaque: bool


def sources_of(thing: object) -> Sources:
    names, opaque = _walk(thing)
    paths = (os.path.expanduser(name) for name in names)  # noqa: PTH111 (Path's can raise)
    # Path.exists raises on text that is too long for a name.
    return Sources({Path(path) for path in paths if os.path.exists(path)}, opaque)  # noqa: PTH110


def _walk(thing: object) -> tuple[set[str], bool]:
    """Every text or path that can be reached, and whether unknown code can."""
    names, opaque = set[str](), False
    waiting, seen = [thing], dict[int, object]()
    while waiting:
        one = waiting.pop()
        if id(one) in seen or isinstance(one, int | float | bytes | slice | ModuleType | FrameType):
            continue
        seen[id(one)] = one  # kept, or a later object could take its id
        if isinstance(one, str | os.PathLike):
            names.add(os.fsdecode(one).removeprefix("file://"))
            continue
        owner = one if isinstance(one, type | FunctionType) else type(one)
        package = str(owner.__module__).partition(".")[0]
        if package not in INERT:
            opaque |= package not in TRANSPARENT
            waiting += _held(one, package)
    return names, opaque


def _held(one: Any, package: str) -> Iterator[object]:
    if isinstance(one, FileArray):
        yield from (one.path, *one.others)
    elif isinstance(one, np.ndarray):
        yield from (one.base, getattr(one, "filename", None))
        yield from one.flat if one.dtype == object else ()
    elif isinstance(one, io.IOBase):
        yield getattr(one, "name", None)
    elif isinstance(one, zarr.Array):
        yield from _zarr_paths(one)
    elif package == "h5py" and hasattr(type(one), "file") and not isinstance(one, type):
        yield one.file.filename if one else None
    elif package == "tifffile" and type(one).__name__ == "FileHandle":
        yield one.path
    elif isinstance(one, FunctionType):
        yield from (one.__closure__, one.__defaults__, one.__kwdefaults__)
        if package not in TRANSPARENT:
            yield from _mentioned(one.__code__, one.__globals__)
    elif not isinstance(one, type):
        yield from gc.get_referents(one)


def _zarr_paths(array: zarr.Array) -> Iterator[object]:
    """The array's own folder, or the one file that its store is."""
    for name in filter(None, _walk(array.store)[0]):
        yield name if os.path.isfile(name) else f"{name}/{array.path}"  # noqa: PTH113
    if not isinstance(array.store, zarr.storage.LocalStore):
        yield array.store


def _mentioned(code: CodeType, variables: dict[str, Any]) -> Iterator[object]:
    """The constants and global variables that some code uses."""
    yield from (variables.get(name) for name in code.co_names)
    for constant in code.co_consts:
        yield from _mentioned(constant, variables) if isinstance(constant, CodeType) else [constant]
