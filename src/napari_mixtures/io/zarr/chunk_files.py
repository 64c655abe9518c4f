"""A count of an array's chunk files, by which a partial copy is told from a sparse array.

Zarr stores no file for a blank chunk, and reads any absent chunk as blank.
"""

from typing import Any

CHUNK_FILES = "napari-mixtures chunk files"
"""The attribute that holds the `count`, and the `grid` of files that was counted."""


def record_file_count(array: Any) -> None:
    """Note in a finished Zarr 3 array, in a local folder, how many chunk files it has."""
    array.attrs[CHUNK_FILES] = {"count": _count_files(array), "grid": _grid(array)}


def count_missing_files(array: Any) -> int:
    """How many chunk files an array has lost. That is 0 if it has no count, or was rechunked."""
    recorded = array.attrs.get(CHUNK_FILES)
    if not recorded or recorded["grid"] != _grid(array):
        return 0
    return max(recorded["count"] - _count_files(array), 0)


def _grid(array: Any) -> dict[str, Any]:
    """All that decides which files an array has."""
    return {
        "shape": list(array.shape),
        "file_shape": list(array.shards or array.chunks),
        "first_file": array.metadata.encode_chunk_key((0,) * array.ndim),
    }


def _count_files(array: Any) -> int:
    """Empty files, which an interrupted copy leaves, and hidden or partial ones do not count."""
    files = (array.store.root / "c").glob("/".join("*" * array.ndim))
    return sum(file.name.isdecimal() and file.stat().st_size > 0 for file in files)
