"""Checks that keep an output from overwriting an input, however that input was opened."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, Self

import dask.array as da
import numpy as np
import psutil

from ...data.atomic import OutputExistsError
from ...data.result import Result
from ...data.scan import Array
from ...engine.running import compute
from ..contents import read_maps
from ..formats import READ_FROM, is_zarr
from ..lazy_files import ReadError
from ..records import is_result, read_record_or_empty, same_computation
from .array_sources import Sources, sources_of
from .maps import Map

SAME_SUM = 1e-7
"""The relative tolerance on sums of pixels, since readers may rescale in float32 or in float64."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """What an output is made from.

    Attributes
    ----------
    root : object
        Anything that refers to all the arrays that will be read.
    images : sequence of array
        The pixels that are analysed or saved.
    marks : sequence of (shape, array)
        The values of masks and strokes, with or without their zeros, and their grid's shape.
    origins : sequence of str
        The files that scans were read from, though they may be in memory by now.
    analysed : bool
        Whether the output is a result, and not the arrays themselves.
    labels_only : bool
        Whether those arrays are all labels.
    """

    root: object
    images: Sequence[Array]
    marks: Sequence[tuple[Sequence[int], Array]] = ()
    origins: Sequence[str] = ()
    analysed: bool = False
    labels_only: bool = False

    @classmethod
    def of_maps(cls, maps: Sequence[Map]) -> Self:
        """The inputs when maps are saved as they are."""
        arrays = [map_.scan.data for map_ in maps]
        origins = [
            map_.scan.metadata[READ_FROM] for map_ in maps if READ_FROM in map_.scan.metadata
        ]
        labels_only = all(map_.classes is not None for map_ in maps)
        return cls(arrays, arrays, origins=origins, labels_only=labels_only)

    @classmethod
    def of_result(cls, result: Result) -> Self:
        """The inputs of a computed result: its image, masks and strokes."""
        return cls(result, [result.scan.data], result.marks, analysed=True)

    @cached_property
    def sources(self) -> Sources:
        """The files that the arrays will read."""
        return sources_of(self.root)

    def check(self, output: Path, record: Mapping[str, Any]) -> None:
        """Raise `OutputExistsError` if the existing `output` is, or may be, one of the inputs.

        `record` is the provenance record of what would replace it.
        """
        refuse_inputs(output, self.sources.files)
        old = read_record_or_empty(output)
        if old and not self.analysed:
            # A file from `write` may be edited and saved again, but not replaced by its labels.
            if self.labels_only and "classes" not in old:
                refuse_inputs(output, map(Path, self.origins))
            return
        if not is_result(old):  # It could not be computed again.
            refuse_inputs(output, [*map(Path, self.origins), *_open_files()])
            if self.sources.opaque and _has_content(output):
                raise OutputExistsError(
                    f"{output} may be an input: the data is read by code whose files cannot be "
                    "told. Choose another name, or delete it first."
                )
        if not same_computation(old, record) and self._has_copy_in(output, old):
            raise OutputExistsError(f"{output} is an input. Choose another name.")

    def _has_copy_in(self, output: Path, old: Mapping[str, Any]) -> bool:
        """Whether `output`, with the record `old`, has the values of an input with no file."""
        arrays = [(image.shape, image, False) for image in self.images]
        arrays += [(shape, values, True) for shape, values in self.marks]
        unnamed = [
            (shape, array, mark) for shape, array, mark in arrays if not _reads_known_file(array)
        ]
        with suppress(ReadError):
            return any(
                _contains_values(stored, *candidate)
                for candidate in unnamed
                for stored in _arrays_to_compare(output, old)
            )
        return False


def refuse_inputs(output: Path, inputs: Iterable[Path]) -> None:
    """Raise `OutputExistsError` if `output` is an input, contains one, or is in an input Zarr."""
    parents = output.resolve().parents
    for source in {path.resolve() for path in inputs if os.access(path, os.F_OK)}:
        # Compared as files, since a link or another case spells the same one differently.
        contains_source = any(output.samefile(path) for path in (source, *source.parents))
        if contains_source or (source in parents and is_zarr(source)):
            raise OutputExistsError(f"{output} is an input. Choose another name.")


def _open_files() -> Iterator[Path]:
    """The files that this process has open or memory-mapped.

    A result holds only a copy of a memory-mapped array, so it does not name that file.
    """
    process = psutil.Process()
    with suppress(psutil.Error):
        mapped = process.memory_maps() if hasattr(process, "memory_maps") else []  # not on macOS
        yield from (Path(file.path) for file in (*mapped, *process.open_files()))


def _has_content(output: Path) -> bool:
    return any(output.iterdir()) if output.is_dir() else output.stat().st_size > 0


def _reads_known_file(array: Array) -> bool:
    """Whether an array is lazy, and the files that it reads can all be identified."""
    files, opaque = sources_of(array) if isinstance(array, da.Array) else ((), True)
    return not opaque and any(file.is_file() or is_zarr(file) for file in files)


def _arrays_to_compare(output: Path, old: Mapping[str, Any]) -> list[Array]:
    """A file's arrays, without the copies of its image that a result may hold."""
    maps = read_maps(output)
    if is_result(old) and old["map"] != "filtered":
        maps = [map_ for map_ in maps if map_.classes is not None]
    elif is_result(old):
        maps = maps[:1]
    return [map_.scan.data for map_ in maps]


def _contains_values(stored: Array, shape: Sequence[int], values: Array, mark: bool) -> bool:
    """Whether `stored`, or one of its planes, frames or channels, has these values in any order.

    Parts of `stored` with the lengths in `shape` are compared with `values` by their sums and sums
    of squares. If `mark` is true, `values` may be a mask that was made binary after reading. It
    then also matches a part with as many non-zero pixels, all of one value.
    """
    sizes = sorted(size for size in shape if size > 1)
    for axes in combinations(range(stored.ndim), len(sizes)):
        if stored.dtype.kind == "c" or sorted(stored.shape[axis] for axis in axes) != sizes:
            continue
        (count, *sums), (counts, *found) = _moments(values, None), _moments(stored, axes)
        same = np.isclose(found[0], sums[0], SAME_SUM, 0) & np.isclose(
            found[1], sums[1], SAME_SUM, 0
        )
        if mark and sums[0] == count < math.prod(shape):
            same |= (counts == count) & np.isclose(found[0] ** 2, counts * found[1], SAME_SUM, 0)
        if count and same.any():
            return True
    return False


def _moments(array: Array, axes: Sequence[int] | None) -> tuple[np.ndarray, ...]:
    """The count, the sum and the sum of squares of the values that are finite and not 0."""
    lazy = array if isinstance(array, da.Array) else da.from_array(np.ravel(array), name=False)
    values = da.where(da.isfinite(lazy), lazy, 0).astype(float)
    return compute(*(term.sum(axes) for term in (values != 0, values, values * values)))
