"""`write`: a result or a scan to OME-Zarr, OME-TIFF or NIfTI, whole or not at all."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import dask.array as da

from ...data.atomic import OutputExistsError, refuse_existing, staged
from ...data.progress import Progress, part
from ...data.result import Layout, Result
from ...data.scan import MAY_SHOW_TEXT, Scan, arrange, as_scan
from ...engine.tiles import Named
from ..formats import absolute, is_zarr, read, split_name
from ..records import BESIDE, own_record
from ..zarr import writer as ome_zarr_writer
from .input_guard import Inputs, refuse_inputs
from .maps import OF_ONE_MAP, Map, map_names, map_of, record_of
from .replacing import beside, carry_over, maps_beside, refuse_clashes, users_things
from .storing import Stored, store

WRITTEN = ("ome_zarr", "tiff", "nifti")
Storer = Callable[[Callable[[Map], Path], Progress], list[Stored]]
"""Computes maps, each into the folder that it is given for it."""


def write(
    data: Result | Scan | Any,
    path: str | os.PathLike[str],
    *,
    maps: Sequence[str] = (),
    with_image: bool | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Path:
    """Write any verb's result, or a scan, at full resolution.

    Lazy data is computed block by block, on the active dask `Client` if there is one.

    Parameters
    ----------
    data : Result, Scan or array
        Of a result, the first of its `maps` is written: labels, or the despeckled image.
    path : path
        Its ending gives the format: .zarr, .tif or .nii(.gz).
    maps : sequence of str, optional
        More of the result's `maps`, such as "posteriors" or "fractions". They go inside an
        OME-Zarr, and beside another file as `name_posteriors.tif`.
    with_image : bool, optional
        Whether an OME-Zarr holds the image under the labels. By default it does, unless the image
        came from DICOM or video, whose pixels may show a patient's name.
    settings : mapping, optional
        Anything to add to the file's record, as JSON values.
    overwrite : bool, default False
        Whether to replace an existing output. An input is never replaced. The earlier output's
        other maps go, and anything that was added to an OME-Zarr stays.
    progress : callable, optional
        Is given the share that is done, from 0 to 1.

    Returns
    -------
    Path
        The absolute `path`.

    Examples
    --------
    >>> nm.write(nm.segment(scan), "tissues.zarr", maps=["fractions"])  # doctest: +SKIP
    """
    path, extra = absolute(path), [maps] if isinstance(maps, str) else list(maps)
    if not isinstance(data, Result):
        if extra:
            raise ValueError(f"maps={maps!r} needs a result, such as segment's, and not a scan.")
        only = Map("image", as_scan(data))
        return write_maps([only], path, record_of(None, settings), overwrite, progress)
    result, names = data.in_bulk(), map_names(type(data), extra)
    on_image = data.MAPS[names[0]] is Layout.LABELS and "image" in data.MAPS
    if with_image is None:
        with_image = not result.scan.metadata.get(MAY_SHOW_TEXT)
    if format_of(path) == "ome_zarr" and on_image and (with_image or "image" in names):
        names = list(dict.fromkeys(["image", *names]))

    def storer(folder: Callable[[Map], Path], progress: Progress) -> list[Stored]:
        return _store_result(result, names, folder, progress, _coarsest(path))

    layout = {name: data.MAPS[name] is Layout.LABELS for name in names}
    record = record_of(result, settings)
    return _write(storer, layout, Inputs.of_result(data), path, record, overwrite, progress)


def write_maps(
    maps: Sequence[Map],
    path: Path,
    record: Mapping[str, Any],
    overwrite: bool,
    progress: Progress | None = None,
) -> Path:
    """Write maps that lie on one grid. The first is the one that `path` names.

    A `record` that was read from a file may be passed on: what it says of that map is left out.
    Labels alone, saved into the OME-Zarr image of ours that they or their image were read from,
    join it and leave the rest as it is.
    """
    if 0 in maps[0].scan.data.shape:
        raise ValueError(f"The image is empty: its shape is {maps[0].scan.data.shape}.")

    inputs = Inputs.of_maps(maps)
    if overwrite and inputs.labels_only and _belong_in(path, maps, inputs):
        return _add_labels(maps, path, inputs, progress)

    def storer(folder: Callable[[Map], Path], progress: Progress) -> list[Stored]:
        return store(maps, [folder(one) for one in maps], progress, None, _coarsest(path))

    layout = {one.name: one.classes is not None for one in maps}
    record = {key: value for key, value in record.items() if key not in OF_ONE_MAP}
    return _write(storer, layout, inputs, path, record, overwrite, progress)


def format_of(path: Path) -> str:
    module = split_name(path)[1]
    if module not in WRITTEN:
        raise ValueError(f"Cannot write {path}: end its name in .zarr, .tif, .nii or .nii.gz.")
    return module


def paths_of(path: Path, names: Sequence[str]) -> list[Path]:
    """The files or the folder that these maps make."""
    if format_of(path) == "ome_zarr":
        return [path]
    return [path, *(beside(path, name) for name in names[1:])]


def check_output(path: Path, names: Sequence[str], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before any work, to replace an input, a folder of other things, or unasked."""
    inputs = list(inputs)
    for output in filter(Path.exists, paths_of(path, names)):
        refuse_inputs(output, inputs)
        if not overwrite:
            refuse_existing(output)
        elif output.is_dir() and any(output.iterdir()) and not is_zarr(output):
            raise OutputExistsError(f"{output} is a folder of other things. Choose another name.")


def _write(
    storer: Storer,
    layout: Mapping[str, bool],
    inputs: Inputs,
    path: Path,
    record: Mapping[str, Any],
    overwrite: bool,
    progress: Progress | None,
) -> Path:
    """`layout` says of each map's name whether it is labels."""
    module, names = format_of(path), list(layout)
    outputs = paths_of(path, names)
    if existing := list(filter(Path.exists, outputs)):
        check_output(path, names, inputs.sources.files, overwrite)
        for output in existing:
            inputs.check(output, record)
    places = {
        name: ome_zarr_writer.folder_of(name, labels, first=name == names[0])
        for name, labels in layout.items()
    }
    # Layers that are saved again take the place of all that were saved before.
    painted_too = inputs.analysed or not any(layout.values())
    if module == "ome_zarr":
        refuse_clashes(path, users_things(path, painted_too), list(places.values()))
    stale = _stale(path, outputs, inputs) if overwrite and module != "ome_zarr" else []
    with staged(path, overwrite) as stand_in:
        scratch = stand_in.parent.with_name("scratch")

        def folder(one: Map) -> Path:
            if module == "ome_zarr" and one.name in names:
                return stand_in / places[one.name]
            return scratch / one.name

        stored = storer(folder, part(progress, 0, 0.85))
        if module == "ome_zarr":
            ome_zarr_writer.finish(stored, record, part(progress, 0.85, 1))
            carry_over(path, stand_in, users_things(path, painted_too))
        else:
            writer, share = import_module(f"..{module}.writer", __package__), 0.15 / len(stored)
            for i, (one, file) in enumerate(zip(stored, paths_of(stand_in, names), strict=True)):
                start = 0.85 + i * share
                own = {**record, BESIDE: True} if i else record
                writer.write(one, file, own, part(progress, start, start + share))
        part(progress, 0, 1)(1)
    for file in stale:
        file.unlink(missing_ok=True)
    return path


def _coarsest(path: Path) -> int | None:
    return ome_zarr_writer.COARSEST if format_of(path) == "ome_zarr" else None


def _belong_in(root: Path, maps: Sequence[Map], inputs: Inputs) -> bool:
    record = own_record(root) if is_zarr(root) else {}
    came = any(Path(one).resolve().is_relative_to(root.resolve()) for one in inputs.origins)
    if not (record and came) or "classes" in record:
        return False
    image = read(root)
    return all(one.scan.size(axis) == image.size(axis) for one in maps for axis in "tzyx")


def _add_labels(maps: Sequence[Map], root: Path, inputs: Inputs, progress: Progress | None) -> Path:
    places = [ome_zarr_writer.folder_of(one.name, labels=True, first=False) for one in maps]
    refuse_clashes(root, places, places)
    for folder in filter(Path.exists, (root / place for place in places)):
        refuse_inputs(folder, inputs.sources.files)
    for done, (one, place) in enumerate(zip(maps, places, strict=True)):
        step = part(progress, done / len(maps), (done + 1) / len(maps))
        with staged(root / place, overwrite=True) as stand_in:
            (stored,) = store([one], [stand_in], part(step, 0, 0.85), None, _coarsest(root))
            ome_zarr_writer.finish_image(stored, None, part(step, 0.85, 1))
            carry_over(root / place, stand_in, users_things(root / place, painted_too=True))
        ome_zarr_writer.list_members(root / "labels")
    return root


def _stale(path: Path, outputs: Sequence[Path], inputs: Inputs) -> list[Path]:
    """The maps of an earlier output that this one neither replaces nor reads."""
    earlier = [one for one in maps_beside(path) if one not in outputs]
    return [one for one in earlier if not any(map(one.samefile, inputs.sources.files))]


def _store_result(
    result: Result,
    names: Sequence[str],
    folder: Callable[[Map], Path],
    progress: Progress,
    coarsest: int | None,
) -> list[Stored]:
    """A block's detail needs its neighbours' posteriors, so it is made from the stored ones."""
    image = Named(result.scan.data, result.scan.axes)

    def run(result: Result, names: Iterable[str], progress: Progress) -> dict[str, Stored]:
        maps = [map_of(result, name) for name in names]
        stored = store(maps, [folder(one) for one in maps], progress, image, coarsest)
        return {one.map.name: one for one in stored}

    if not ("detail" in names and result.scan.lazy and hasattr(result, "knowing")):
        return list(run(result, names, progress).values())
    first = dict.fromkeys("posteriors" if name == "detail" else name for name in names)
    stored = run(result, first, part(progress, 0, 0.7))
    kept = stored["posteriors"]
    posteriors = da.from_array(kept.array, kept.array.shards or kept.array.chunks, name=False)
    known = result.knowing(arrange(posteriors, kept.map.axes, kept.map.scan.axes))
    stored |= run(known, ["detail"], part(progress, 0.7, 1))
    return [stored[name] for name in names]
