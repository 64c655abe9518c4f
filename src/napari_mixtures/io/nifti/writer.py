"""NIfTI, streamed from a stored map."""

import gzip
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ...data.progress import Progress
from ...data.scan import Scan, arrange
from ...data.units import METRES, Length, symbol
from ...engine.waves import boxes, whole
from ..recorded_geometry import NIFTI_FORMS
from ..records import record_to_text
from ..writing.affines import complete_axes, stated_affine
from ..writing.maps import record_for_map
from ..writing.storing import StoredMap
from .forms import SPACE_UNITS, set_forms, source_order

LONGEST_IN_VERSION_1 = 2**15 - 1
SLAB_BYTES = 2**26


def write(stored: StoredMap, path: Path, record: Mapping[str, Any], progress: Progress) -> None:
    """Write one stored map to a .nii or .nii.gz file, with the record in a comment extension."""
    image_map, array = replace(stored.map, scan=_in_nifti_unit(stored.map.scan)), stored.array
    spatial, axes = _file_axes(image_map.scan)
    shape = [image_map.scan.size(axis) for axis in axes]

    header = _header(image_map.scan, spatial, shape)
    header.set_data_dtype(array.dtype)
    if "c" in axes:
        header.set_intent("vector")  # or ITK takes the channels for a fifth dimension
    elif image_map.classes is not None:
        header.set_intent("label")
    about = record_to_text(record_for_map(image_map, record) | {"axes": spatial})
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", about.encode()))

    # The first axis runs fastest, so the file is a series of slabs along the last in space.
    last = min(len(axes), 3) - 1
    depth = max(SLAB_BYTES // (prod(shape[:last]) * array.dtype.itemsize), 1)
    step = [*shape[:last], depth, *[1] * len(axes[3:])]
    slabs = boxes(whole(shape[::-1]), step[::-1])
    with ExitStack() as stack:
        file: Any = stack.enter_context(path.open("wb"))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
        header.write_to(file)
        file.write(bytes(int(header.get_data_offset()) - file.tell()))
        for done, slab in enumerate(slabs):
            progress(done / len(slabs))
            parts = dict(zip(axes[::-1], slab, strict=True))
            values = array[tuple(parts.get(axis, slice(None)) for axis in image_map.axes)]
            file.write(arrange(values, image_map.axes, axes[::-1]).tobytes())


def _in_nifti_unit(scan: Scan) -> Scan:
    """The scan with its geometry in m, mm or µm, which are the only units NIfTI has."""
    scan_unit = symbol(scan.unit)
    if scan_unit not in METRES or scan_unit in SPACE_UNITS.values():
        return replace(scan, unit=scan_unit)
    unit = "µm" if METRES[scan_unit] < METRES["µm"] else "mm"
    factor = Length(1.0, scan_unit).to(unit)
    return replace(
        scan,
        unit=unit,
        spacing=tuple(step and Length(step, scan_unit).to(unit) for step in scan.spacing),
        origin=tuple(Length(start, scan_unit).to(unit) for start in scan.origin),
        affine=None if scan.affine is None else np.diag([factor] * 3 + [1]) @ stated_affine(scan),
    )


def _file_axes(scan: Scan) -> tuple[str, str]:
    """The letters of the file's three spatial axes, and of all the axes that it has."""
    # An oriented volume keeps its order. Otherwise x comes first, as is NIfTI's custom.
    volume = scan.affine is not None and len(scan.spatial_axes) == 3
    kept = source_order(scan)
    spatial = kept or complete_axes(scan.spatial_axes if volume else "")
    # ITK reads only two rows of the affine of a file with two axes.
    least = 2 if scan.affine is None else len(scan.metadata[NIFTI_FORMS]["shape"]) if kept else 3
    axes = spatial + "tc"
    return spatial, axes[: max(least, 1 + max(map(axes.index, scan.axes)))]


def _header(scan: Scan, spatial: str, shape: list[int]) -> Any:
    """A NIfTI-1 header, or NIfTI-2 if an axis is too long, with the scan's geometry."""
    kind = nibabel.Nifti1Header if max(shape) <= LONGEST_IN_VERSION_1 else nibabel.Nifti2Header
    header = kind()
    header.set_data_shape(shape)
    set_forms(header, scan, spatial)
    if len(shape) > 2:
        header.set_dim_info(slice=spatial.index("z"))
    unknown = [a for a in scan.spatial_axes if not (scan.unit and scan.known_step(a))]
    if unknown:  # NIfTI has no way to leave a size out
        header["descrip"] = f"Voxel size not known along {', '.join(sorted(unknown))}"
    return header
