"""NIfTI-1 and NIfTI-2, in the file's own axis order so that its affine still applies."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ...data import checks
from ...data.scan import Scan
from ...data.units import Length
from ..axes import geometry
from ..deflated import SEEK_BYTES, DeflatedArray
from ..lazy_files import (
    Box,
    FileSnapshot,
    Item,
    RawArray,
    box_shape,
    chunk_shape,
    lazy_array,
    refuse_item,
)
from ..recorded_geometry import GEOMETRY, NIFTI_FORMS, restore_geometry
from ..records import nifti_record
from ..writing.affines import affine_along, reorder_affine
from .forms import SPACE_BITS, SPACE_UNITS, forms_of, frame_interval, placement, same_affine
from .header import repaired_header, stored_header


def read(path: Path, item: Item) -> Scan:
    """Open a NIfTI file, with its scaling applied and its axes in the file's order."""
    refuse_item(item)
    source = FileSnapshot.of(path)
    as_stored = stored_header(path)
    header = repaired_header(as_stored)
    shape = tuple(map(int, header.get_data_shape()))
    raw = RawArray(path, header.get_data_offset(), shape, header.get_data_dtype(), "F")
    zipped = path.suffix.lower() == ".gz"
    checks.image_size(raw.shape, "xyztc")
    read_stored: Callable[[Box], np.ndarray]
    if zipped:
        read_stored = DeflatedArray(source, 0, raw.shape[::-1], raw.dtype, raw.offset)
    else:
        source.require(raw.end)
        read_stored = replace(raw, shape=raw.shape[::-1], order="C")

    affine, steps = placement(header, as_stored)
    record, declared = nifti_record(header), header.get_dim_info()[2]
    spatial = _spatial_axes(nibabel.affines.voxel_sizes(affine)[: len(raw.shape)], declared)
    # The header names only z, so a volume that was written as zyx would come back as zxy.
    written = record.get("axes", "")
    if sorted(written) == sorted(spatial) and written.find("z") == spatial.find("z"):
        spatial = written
    # We write a plane that lies somewhere, or has frames, as a volume of one slice.
    written_axes = record.get(GEOMETRY, {}).get("sizes", spatial)
    kept = tuple(
        i for i, size in enumerate(raw.shape) if size > 1 or (i < 3 and spatial[i] in written_axes)
    )
    colours = (len(raw.dtype.names),) if raw.dtype.names else ()
    if kept[-1] > 4 - len(colours):
        raise ValueError(f"its shape {raw.shape} has axes beyond space, time and channels")
    axes = "".join((spatial + "tc")[i] for i in kept) + ("c" if colours else "")
    shape = (*(raw.shape[i] for i in kept), *colours)

    scaling = header.get_slope_inter()
    scaling = None if colours or scaling in ((None, None), (1, 0)) else scaling
    dtype = raw.dtype[0] if colours else raw.dtype
    dtype = np.result_type(dtype, np.float32) if scaling else dtype
    stored = [size if axis == "c" else 1 for axis, size in zip(axes, shape, strict=True)]
    if zipped:  # decompression runs through whole planes of the first two axes, from a seek point
        stored[:2] = shape[:2]
        if kept[:3] == (0, 1, 2):
            stored[2] = math.ceil(SEEK_BYTES / (shape[0] * shape[1] * raw.dtype.itemsize))
    chunks = chunk_shape(shape, axes, dtype, stored)

    # An unstated unit is mm, as every brain imaging tool takes it.
    unit = SPACE_UNITS.get(int(header["xyzt_units"]) & SPACE_BITS, "mm")
    lengths = {axis: Length(step, unit) for axis, step in zip(spatial, steps, strict=False) if step}
    scan = Scan(
        lazy_array(
            source, _Voxels(read_stored, len(raw.shape), kept, scaling), shape, dtype, chunks
        ),
        axes,
        affine=reorder_affine(affine, spatial, "".join(axis for axis in axes if axis in spatial)),
        frame_interval=frame_interval(header) if "t" in axes else None,
        metadata={NIFTI_FORMS: forms_of(as_stored, affine)},
        **geometry(axes, lengths),
    )
    return _without_default_affine(restore_geometry(scan, record), record)


def _without_default_affine(scan: Scan, record: dict[str, Any]) -> Scan:
    """Drop the affine that `write` made from the spacing of a scan that had none."""
    if GEOMETRY not in record or record[GEOMETRY]["affine"] is not None:
        return scan
    notes = {key: value for key, value in scan.metadata.items() if key != NIFTI_FORMS}
    plain = replace(scan, affine=None, metadata=notes)
    unmoved = same_affine(affine_along(plain, "xyz"), affine_along(scan, "xyz"))
    return plain if unmoved else replace(scan, origin=())


def _spatial_axes(sizes: np.ndarray, declared: int | None) -> str:
    """z is the declared slice axis, else the one thick axis across square pixels, else the last."""
    steps = sizes.tolist()
    if len(steps) < 3:
        return "xy"[: len(steps)]
    thin, middle, thick = sorted(steps)
    if declared is None:
        square, cubic = (math.isclose(middle, step, rel_tol=0.01) for step in (thin, thick))
        declared = steps.index(thick) if square and not cubic else 2
    return "xy"[:declared] + "z" + "xy"[declared:]


@dataclass(frozen=True)
class _Voxels:
    """Reads a box of the file's axes that are `kept`, followed by any colours."""

    read_stored: Callable[[Box], np.ndarray]
    """Reads a box of the array in C order, whose axes are the file's reversed."""
    ndim: int
    kept: tuple[int, ...]
    scaling: tuple[float, float] | None

    def __call__(self, box: Box) -> np.ndarray:
        parts = dict(zip(self.kept, box, strict=False))
        block = self.read_stored(tuple(parts.get(i, slice(0, 1)) for i in range(self.ndim))[::-1]).T
        if block.dtype.names:
            block = structured_to_unstructured(block)[..., box[-1]]
        if self.scaling:
            block = _scaled(block, *self.scaling)
        return np.require(block.reshape(box_shape(box)), requirements="W")


def _scaled(stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Apply the header's scaling. The stored integer nearest to 0 becomes 0, for masks."""
    values = stored * np.float64(slope) + intercept
    if stored.dtype.kind in "iu":
        values[np.abs(values) < min(abs(slope) / 2, checks.LABEL_ROUNDING)] = 0
    return values
