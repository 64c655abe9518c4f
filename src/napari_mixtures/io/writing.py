"""`write`: a result or a scan to OME-Zarr, OME-TIFF or NIfTI, whole or not at all."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import dask.array as da
import zarr

from ..data.atomic import OutputExistsError, refuse_existing, staged
from ..data.progress import Progress, part
from ..data.scan import Scan, arrange, as_scan
from ..engine.tiles import stores_of
from ..segmentation.result import Segmentation
from . import ome_zarr_writer
from .formats import absolute, is_zarr, split_name
from .lazy_files import FileArray, Source
from .maps import Map, map_names, map_of, record_of
from .storing import Stored, store

WRITTEN = ("ome_zarr", "tiff", "nifti")
Storer = Callable[[Callable[[Map], Path], Progress], list[Stored]]
"""Computes maps, each into the folder that it is given for it."""


def write(
    data: Segmentation | Scan | Any,
    path: str | os.PathLike[str],
    *,
    maps: Sequence[str] = (),
    with_image: bool = True,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Path:
    """Write a segmentation's labels, a despeckled image, or a scan, at full resolution.

    The ending of `path` gives the format: .zarr, .tif or .nii(.gz). Lazy data is computed block by
    block, on the active dask `Client` if there is one.

    maps: more of a result: "posteriors", "uncertainty", "detail", "labels" or "image". They go
        inside an OME-Zarr, and beside another file as `name_posteriors.tif`.
    with_image: whether an OME-Zarr holds the image under a segmentation's labels.
    settings: anything to add to the file's record, as JSON values.
    overwrite: whether to replace an existing output. An input is never replaced.
    """
    path, extra = absolute(path), [maps] if isinstance(maps, str) else list(maps)
    if not isinstance(data, Segmentation):
        if extra:
            raise ValueError(f"maps={maps!r} needs a result of segment or despeckle, not a scan.")
        only = Map("image", as_scan(data))
        return write_maps([only], path, record_of(None, settings), overwrite, progress)
    result, names = data.in_bulk(), map_names(type(data), extra)
    if format_of(path) == "ome_zarr" and names[0] == "labels" and (with_image or "image" in names):
        names = list(dict.fromkeys(["image", *names]))
    # Labels depend on every input, and cost nothing until they are computed.
    check_output(path, names, _files_under(result.labels) if result.scan.lazy else [], overwrite)

    def storer(folder: Callable[[Map], Path], progress: Progress) -> list[Stored]:
        return _store_result(result, names, folder, progress)

    return _write(storer, names, path, record_of(result, settings), overwrite, progress)


def write_maps(
    maps: Sequence[Map],
    path: Path,
    record: Mapping[str, Any],
    overwrite: bool,
    progress: Progress | None = None,
) -> Path:
    """Write maps that lie on one grid. The first is the one that `path` names."""
    names = [one.name for one in maps]
    if 0 in maps[0].scan.data.shape:
        raise ValueError(f"The image is empty: its shape is {maps[0].scan.data.shape}.")
    check_output(path, names, [f for one in maps for f in _files_under(one.scan.data)], overwrite)

    def storer(folder: Callable[[Map], Path], progress: Progress) -> list[Stored]:
        return store(maps, [folder(one) for one in maps], progress)

    return _write(storer, names, path, record, overwrite, progress)


def format_of(path: Path) -> str:
    module = split_name(path)[1]
    if module not in WRITTEN:
        raise ValueError(f"Cannot write {path}: end its name in .zarr, .tif, .nii or .nii.gz.")
    return module


def paths_of(path: Path, names: Sequence[str]) -> list[Path]:
    """The files or the folder that these maps make."""
    if format_of(path) == "ome_zarr":
        return [path]
    stem = split_name(path)[0]
    return [path, *(path.with_name(f"{stem}_{n}{path.name[len(stem) :]}") for n in names[1:])]


def check_output(path: Path, names: Sequence[str], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before any work, to replace an input, a folder of other things, or unasked."""
    existing = [one for one in paths_of(path, names) if one.exists()]
    sources = {one.resolve() for one in inputs if one.exists()} if existing else set()
    for output in existing:
        around = output.resolve().parents
        for source in sources:
            # Compared as files, since a link or another case spells the same one differently.
            holds = any(output.samefile(one) for one in (source, *source.parents))
            if holds or (source in around and is_zarr(source)):
                raise OutputExistsError(f"{output} is an input. Choose another name.")
        if not overwrite:
            refuse_existing(output)
        elif output.is_dir() and any(output.iterdir()) and not is_zarr(output):
            raise OutputExistsError(f"{output} is a folder of other things. Choose another name.")


def _write(
    storer: Storer,
    names: Sequence[str],
    path: Path,
    record: Mapping[str, Any],
    overwrite: bool,
    progress: Progress | None,
) -> Path:
    module = format_of(path)
    with staged(path, overwrite) as stand_in:
        scratch = stand_in.parent.with_name("scratch")

        def folder(one: Map) -> Path:
            if module == "ome_zarr" and one.name in names:
                return stand_in / ome_zarr_writer.folder_of(one, first=one.name == names[0])
            return scratch / one.name

        stored = storer(folder, part(progress, 0, 0.85))
        if module == "ome_zarr":
            ome_zarr_writer.finish(stored, record, part(progress, 0.85, 1))
        else:
            writer, share = import_module(f".{module}_writer", __package__), 0.15 / len(stored)
            for i, (one, file) in enumerate(zip(stored, paths_of(stand_in, names), strict=True)):
                start = 0.85 + i * share
                writer.write(one, file, record, part(progress, start, start + share))
        part(progress, 0, 1)(1)
    return path


def _store_result(
    result: Segmentation, names: Sequence[str], folder: Callable[[Map], Path], progress: Progress
) -> list[Stored]:
    """A block's detail needs its neighbours' posteriors, so it is made from the stored ones."""

    def run(result: Segmentation, names: Iterable[str], progress: Progress) -> dict[str, Stored]:
        maps = [map_of(result, name) for name in names]
        stored = store(maps, [folder(one) for one in maps], progress, result.source.image)
        return {one.map.name: one for one in stored}

    if "detail" not in names or not result.scan.lazy:
        return list(run(result, names, progress).values())
    first = dict.fromkeys("posteriors" if name == "detail" else name for name in names)
    stored = run(result, first, part(progress, 0, 0.7))
    kept = stored["posteriors"]
    posteriors = da.from_array(kept.array, kept.array.shards or kept.array.chunks, name=False)
    known = result.knowing(arrange(posteriors, kept.map.axes, kept.map.scan.axes))
    stored |= run(known, ["detail"], part(progress, 0.7, 1))
    return [stored[name] for name in names]


def _files_under(array: Any) -> Iterator[Path]:
    """The files and Zarr folders that a lazy array reads, however it was derived from them."""
    for stored in stores_of(array.dask).values() if isinstance(array, da.Array) else ():
        if isinstance(stored, FileArray):
            yield stored.source.path if isinstance(stored.source, Source) else stored.source
        elif isinstance(stored, zarr.Array) and isinstance(stored.store, zarr.storage.LocalStore):
            yield stored.store.root / stored.path
