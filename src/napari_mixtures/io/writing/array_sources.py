"""Find the files that a lazy array, or a result that holds one, will read.

An array can be opened in too many ways to list. So this walks the graph of Python objects that it
refers to (its dask graph, stores, proxies and closures) and collects the paths in them.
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

KNOWN_PACKAGES = {
    *("napari_mixtures", "dask", "numpy", "toolz", "cytoolz", "tlz"),
    *("fsspec", "h5py", "indexed_gzip", "nibabel", "numcodecs", "tifffile", "zarr"),
    *sys.stdlib_module_names,
}
"""Packages whose code reads no file that its arguments or attributes do not name."""
SKIPPED_PACKAGES = {
    "asyncio",
    "distributed",
    "logging",
    "numba",
    "pandas",
    "scipy",
    "skimage",
    "threading",
}
"""Packages whose objects are not searched: they hold no image, and refer to many other objects."""


class Sources(NamedTuple):
    """What an object may read.

    Attributes
    ----------
    files : set of Path
        The existing files and folders that it names.
    opaque : bool
        Whether it holds code from outside `KNOWN_PACKAGES`, which could read other files.
    """

    files: set[Path]
    opaque: bool


def sources_of(root: object) -> Sources:
    """Search everything that `root` refers to for the paths of existing files."""
    names, opaque = _walk(root)
    paths = (os.path.expanduser(name) for name in names)  # noqa: PTH111 (Path's can raise)
    # Path.exists raises on text that is too long for a name.
    return Sources({Path(path) for path in paths if os.path.exists(path)}, opaque)  # noqa: PTH110


def _walk(root: object) -> tuple[set[str], bool]:
    """Every string or path that is reachable from `root`, and whether unknown code is too."""
    names, opaque = set[str](), False
    pending, seen = [root], dict[int, object]()
    while pending:
        value = pending.pop()
        if id(value) in seen or isinstance(
            value, int | float | bytes | slice | ModuleType | FrameType
        ):
            continue
        seen[id(value)] = value  # kept, or a later object could take its id
        if isinstance(value, str | os.PathLike):
            names.add(os.fsdecode(value).removeprefix("file://"))
            continue
        owner = value if isinstance(value, type | FunctionType) else type(value)
        package = str(owner.__module__).partition(".")[0]
        if package not in SKIPPED_PACKAGES:
            opaque |= package not in KNOWN_PACKAGES
            pending += _referents(value, package)
    return names, opaque


def _referents(value: Any, package: str) -> Iterator[object]:
    """The objects that `value`, whose type is from `package`, refers to directly."""
    if isinstance(value, FileArray):
        yield from (value.path, *value.others)
    elif isinstance(value, np.ndarray):
        yield from (value.base, getattr(value, "filename", None))
        yield from value.flat if value.dtype == object else ()
    elif isinstance(value, io.IOBase):
        yield getattr(value, "name", None)
    elif isinstance(value, zarr.Array):
        yield from _zarr_paths(value)
    elif package == "h5py" and hasattr(type(value), "file") and not isinstance(value, type):
        yield value.file.filename if value else None
    elif package == "tifffile" and type(value).__name__ == "FileHandle":
        yield value.path
    elif isinstance(value, FunctionType):
        yield from (value.__closure__, value.__defaults__, value.__kwdefaults__)
        if package not in KNOWN_PACKAGES:
            yield from _constants_and_globals(value.__code__, value.__globals__)
    elif not isinstance(value, type):
        yield from gc.get_referents(value)


def _zarr_paths(array: zarr.Array) -> Iterator[object]:
    """The array's own folder, or the one file that its store is."""
    for name in filter(None, _walk(array.store)[0]):
        yield name if os.path.isfile(name) else f"{name}/{array.path}"  # noqa: PTH113
    if not isinstance(array.store, zarr.storage.LocalStore):
        yield array.store


def _constants_and_globals(code: CodeType, variables: dict[str, Any]) -> Iterator[object]:
    """The constants and global variables that some code uses."""
    yield from (variables.get(name) for name in code.co_names)
    for constant in code.co_consts:
        yield from (
            _constants_and_globals(constant, variables)
            if isinstance(constant, CodeType)
            else [constant]
        )
