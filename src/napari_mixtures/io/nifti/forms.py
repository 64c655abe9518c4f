"""Where a NIfTI header says that its voxels lie: the qform, the sform and the voxel's size.

Programs choose differently between the two forms, and place a file with neither differently. So a
map lies on its source in all of them only if it has the source's own fields.
"""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np
import scipy.linalg

from ...data.scan import Scan
from ...data.units import seconds
from ..recorded_geometry import FLOAT32_TOLERANCE, NIFTI_FORMS
from ..writing.affines import affine_along, complete_axes

FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "toffset", "xyzt_units"),
)
SPACE_UNITS = {1: "m", 2: "mm", 3: "µm"}
TIME_UNITS = {8: "s", 16: "ms", 24: "µs"}
SPACE_BITS = 0x07  # of xyzt_units
TIME_BITS = 0x38  # of xyzt_units


def placement(header: Any, stored: Any) -> tuple[np.ndarray, list[float | None]]:
    """The affine that nibabel gives, and the step along each axis if the file states one.

    `stored` is the header before nibabel has replaced its sizes of 0 by 1. A form that places
    nothing, such as an sform of zeros, is passed over.
    """
    sizes = np.abs(stored["pixdim"][1:4])
    sform = _completed(header.get_sform()) if header["sform_code"] else None
    if sform is not None:
        lengths = np.linalg.norm(header.get_sform()[:3, :3], axis=0)
        sizes = np.where(np.isclose(sizes, lengths, rtol=FLOAT32_TOLERANCE, atol=0), sizes, lengths)
    stated = np.isfinite(sizes) & (sizes > 0)
    header = header.copy()
    header["pixdim"][1:4] = np.where(stated, sizes, 1)
    other = header.get_qform if header["qform_code"] else header.get_base_affine
    # float32 by its shortest digits, so that 0.8 mm is not 0.800000012 mm
    steps = [float(str(np.float32(size))) if stated[i] else None for i, size in enumerate(sizes)]
    return other() if sform is None else sform, steps


def _completed(form: np.ndarray) -> np.ndarray | None:
    """A 4 x 4 form, with a unit normal for one empty column, or None if it is singular."""
    if not np.isfinite(form).all():
        return None
    empty = ~form[:3, :3].any(axis=0)
    if empty.sum() == 1 and np.linalg.matrix_rank(form[:3, :3]) == 2:
        form[:3, :3][:, empty] = scipy.linalg.null_space(form[:3, :3].T)
    return form if np.linalg.matrix_rank(form[:3, :3]) == 3 else None


def frame_interval(fields: Any) -> float | None:
    """The seconds between volumes in a header, or None if it gives no unit of time."""
    unit = TIME_UNITS.get(int(fields["xyzt_units"]) & TIME_BITS)
    return seconds(str(np.float32(fields["pixdim"][4])), unit)


def forms_of(stored: Any, affine: np.ndarray) -> dict[str, Any]:
    """The fields as JSON values, with the grid that they were read as."""
    fields = {name: np.nan_to_num(stored[name], posinf=0, neginf=0).tolist() for name in FIELDS}
    shape = list(map(int, stored.get_data_shape()[:3]))
    return {"fields": fields, "affine": affine.tolist(), "shape": shape}


def source_order(scan: Scan) -> str | None:
    """A scan's axes in the order of its NIfTI source, if it still has that file's geometry."""
    forms = scan.metadata.get(NIFTI_FORMS)
    if not forms or scan.affine is None:
        return None
    # Without a form, nibabel puts the middle of the grid at 0.
    coded = forms["fields"]["sform_code"] or forms["fields"]["qform_code"]
    for order in map("".join, permutations(complete_axes(scan.spatial_axes))):
        shape = [scan.size(axis) for axis in order][: len(forms["shape"])]
        if same_affine(affine_along(scan, order), forms["affine"]):
            return order if coded or shape == forms["shape"] else None
    return None


def same_affine(affine: np.ndarray, other: Sequence | np.ndarray) -> bool:
    """Whether two affines are equal to within the rounding of float32."""
    return np.allclose(
        affine, other, rtol=FLOAT32_TOLERANCE, atol=FLOAT32_TOLERANCE * np.abs(affine[:3, :3]).max()
    )


def set_forms(header: Any, scan: Scan, order: str) -> None:
    """Set the qform, sform, units and time step of a header whose spatial axes are `order`."""
    timed = False
    if source_order(scan):
        fields = scan.metadata[NIFTI_FORMS]["fields"]
        for name in FIELDS:
            header[name] = fields[name]
        timed = frame_interval(fields) == scan.frame_interval
    else:
        affine = affine_along(scan, order)
        header.set_sform(affine, "aligned")
        header.set_qform(_unsheared(affine, order), "aligned")
    codes = {unit: code for code, unit in (SPACE_UNITS | TIME_UNITS).items()}
    time = int(header["xyzt_units"]) & TIME_BITS
    if not timed:
        header["pixdim"][4] = scan.frame_interval or 1
        time = codes["s"] if scan.frame_interval else 0
    header["xyzt_units"] = codes.get(scan.unit or "", 0) | time


def _unsheared(affine: np.ndarray, order: str) -> np.ndarray:
    """The affine without shear, for a qform. It keeps the slice planes and steps, as ITK does."""
    columns = [order.index(axis) for axis in "xyz"]
    edges = affine[:3, columns]
    directions, upper = np.linalg.qr(edges)
    square = affine.copy()
    square[:3, columns] = directions * np.sign(np.diag(upper)) * np.linalg.norm(edges, axis=0)
    return square
