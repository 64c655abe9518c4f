"""An output never replaces an input, however that was opened."""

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
from ..records import is_result, own_record, same_work
from .array_sources import Sources, sources_of
from .maps import Map

SAME_SUM = 1e-7
"""The share by which sums may differ, if one reader scaled in float32 and another in float64."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """What an output is made from.

    Attributes
    ----------
    held : object
        Anything that refers to all the arrays that will be read.
    images : sequence of array
    marks : sequence of (shape, array)
        The values of masks and strokes, with or without their zeros, and their grid's shape.
    origins : sequence of str
        The files that scans were read from, though they may be in memory by now.
    analysed : bool
        Whether the output is a result, and not the arrays themselves.
    labels_only : bool
        Whether those arrays are all labels.
    """

    held: object
    images: Sequence[Array]
    marks: Sequence[tuple[Sequence[int], Array]] = ()
    origins: Sequence[str] = ()
    analysed: bool = False
    labels_only: bool = False

    @classmethod
    def of_maps(cls, maps: Sequence[Map]) -> Self:
        arrays = [one.scan.data for one in maps]
        origins = [one.scan.metadata[READ_FROM] for one in maps if READ_FROM in one.scan.metadata]
        labels_only = all(one.classes is not None for one in maps)
        return cls(arrays, arrays, origins=origins, labels_only=labels_only)

    @classmethod
    def of_result(cls, result: Result) -> Self:
        return cls(result, [result.scan.data], result.marks, analysed=True)

    @cached_property
    def sources(self) -> Sources:
        return sources_of(self.held)

    def check(self, output: Path, record: Mapping[str, Any]) -> None:
        """Refuse to replace an existing file with one that has this record, if it is an input."""
        refuse_inputs(output, self.sources.files)
        old = own_record(output)
        if old and not self.analysed:
            # What we saved may be read, changed and saved again, but labels are not their image.
            if self.labels_only and "classes" not in old:
                refuse_inputs(output, map(Path, self.origins))
            return
        if not is_result(old):  # so it cannot be made again
            refuse_inputs(output, [*map(Path, self.origins), *_open_files()])
            if self.sources.opaque and _has_content(output):
                raise OutputExistsError(
                    f"{output} may be an input: the data is read by code whose files cannot be "
                    "told. Choose another name, or delete it first."
                )
        if not same_work(old, record) and self._are_in(output, old):
            raise OutputExistsError(f"{output} is an input. Choose another name.")

    def _are_in(self, output: Path, old: Mapping[str, Any]) -> bool:
        """Whether a file has the values of an array that names no file, such as a copy of it."""
        arrays = [(one.shape, one, False) for one in self.images]
        arrays += [(shape, values, True) for shape, values in self.marks]
        unnamed = [one for one in arrays if not _names_a_file(one[1])]
        with suppress(ReadError):
            return any(_holds(stored, *one) for one in unnamed for stored in _compared(output, old))
        return False


def refuse_inputs(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an existing output that is an input, holds one, or is part of a Zarr that is one."""
    around = output.resolve().parents
    for source in {one.resolve() for one in inputs if os.access(one, os.F_OK)}:
        # Compared as files, since a link or another case spells the same one differently.
        holds = any(output.samefile(one) for one in (source, *source.parents))
        if holds or (source in around and is_zarr(source)):
            raise OutputExistsError(f"{output} is an input. Choose another name.")


def _open_files() -> Iterator[Path]:
    """What this process has open or mapped. A result holds only a copy of a mapped array."""
    process = psutil.Process()
    with suppress(psutil.Error):
        mapped = process.memory_maps() if hasattr(process, "memory_maps") else []  # not on macOS
        yield from (Path(one.path) for one in (*mapped, *process.open_files()))


def _has_content(output: Path) -> bool:
    return any(output.iterdir()) if output.is_dir() else output.stat().st_size > 0


def _names_a_file(array: Array) -> bool:
    files, opaque = sources_of(array) if isinstance(array, da.Array) else ((), True)
    return not opaque and any(one.is_file() or is_zarr(one) for one in files)


def _compared(output: Path, old: Mapping[str, Any]) -> list[Array]:
    """A file's arrays, without the copies of its image that a result may hold."""
    maps = read_maps(output)
    if is_result(old) and old["map"] != "filtered":
        maps = [one for one in maps if one.classes is not None]
    elif is_result(old):
        maps = maps[:1]
    return [one.scan.data for one in maps]


def _holds(stored: Array, shape: Sequence[int], values: Array, mark: bool) -> bool:
    """Whether an array, or one of its planes, frames or channels, has these values in any order.

    A `mark` may have become true and false since it was read.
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
    return compute(*(one.sum(axes) for one in (values != 0, values, values * values)))
