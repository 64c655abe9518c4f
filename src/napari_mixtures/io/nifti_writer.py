"""NIfTI, streamed from a stored map."""

import gzip
import json
from collections.abc import Mapping
from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ..data.progress import Progress
from ..data.scan import Scan, arrange
from ..data.units import METRES, Length, symbol
from ..engine.waves import boxes, whole
from .maps import described
from .records import RECORD
from .storing import Stored

UNITS = {"m": "meter", "mm": "mm", "µm": "micron"}
LONGEST_IN_VERSION_1 = 2**15 - 1
SLAB_BYTES = 2**26


def write(stored: Stored, path: Path, record: Mapping[str, Any], progress: Progress) -> None:
    one, array, scan = stored.map, stored.array, stored.map.scan
    # An affine applies to the scan's own order. Without one, x comes first, as is NIfTI's custom.
    spatial = "" if scan.affine is None else scan.spatial_axes
    spatial += "".join(axis for axis in "xyz" if axis not in spatial)
    axes = spatial + "tc"
    axes = axes[: max(2, 1 + max(axes.index(axis) for axis in scan.axes))]
    shape = [scan.size(axis) for axis in axes]

    header = _header(scan, spatial, shape)
    header.set_data_dtype(array.dtype)
    if one.classes is not None:
        header.set_intent("label")
    about = json.dumps({RECORD: described(one, record) | {"axes": spatial}}).encode()
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", about))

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
            values = array[tuple(parts.get(axis, slice(None)) for axis in one.axes)]
            file.write(arrange(values, one.axes, axes[::-1]).tobytes())


def _header(scan: Scan, spatial: str, shape: list[int]) -> Any:
    header = (
        nibabel.Nifti1Header if max(shape) <= LONGEST_IN_VERSION_1 else nibabel.Nifti2Header
    )()
    header.set_data_shape(shape)
    own = symbol(scan.unit)
    unit = own if own in UNITS or own not in METRES else "µm" if METRES[own] < 1e-6 else "mm"
    origins = dict(zip(scan.spatial_axes, scan.origin, strict=True))
    steps = np.array([Length(scan.step(axis), own).to(unit) for axis in spatial])
    if scan.affine is None:
        starts = [Length(origins.get(axis, 0.0), own).to(unit) for axis in spatial]
        affine = nibabel.affines.from_matvec(np.diag(steps), starts)
    else:
        # The scan's spacing may have been corrected since the affine was read.
        affine, count = np.array(scan.affine, float), len(scan.spatial_axes)
        factors = (steps / nibabel.affines.voxel_sizes(affine))[:count]
        affine[:3, :count] *= np.where(np.isclose(factors, 1, rtol=1e-4), 1, factors)
    header.set_sform(affine, "aligned")
    directions = affine[:3, :3] / nibabel.affines.voxel_sizes(affine)
    square = np.allclose(directions.T @ directions, np.eye(3), atol=1e-4)
    header.set_qform(affine, "aligned" if square else "unknown")  # a qform cannot hold a shear
    header["pixdim"][4] = scan.frame_interval or 1
    header.set_xyzt_units(UNITS.get(unit or "", "unknown"), "sec" if scan.frame_interval else None)
    if "z" in scan.axes:
        header.set_dim_info(slice=spatial.index("z"))
    return header
