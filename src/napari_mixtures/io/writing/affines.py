"""Reorder and rescale a scan's (4, 4) affine, from indices to world coordinates, for a file."""

import math

import numpy as np

from ...data.scan import Scan

SAME_STEP = 1e-4
"""The relative difference between a spacing and its affine's that is put down to rounding."""
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From the world axes of ITK and DICOM to those of NIfTI."""


def complete_axes(axes: str) -> str:
    """Append the missing spatial axes, so that each column of an affine has one: "yx" is "yxz"."""
    return axes + "".join(axis for axis in "xyz" if axis not in axes)


def reorder_affine(affine: np.ndarray, axes: str, wanted: str) -> np.ndarray:
    """Permute the columns of a (4, 4) affine from the spatial order `axes` to `wanted`."""
    return affine[:, [*map(complete_axes(axes).index, complete_axes(wanted)), 3]]


def written_step(scan: Scan, axis: str) -> float:
    """The spacing to write along an axis, in the scan's unit, where a format requires a number.

    If it is not known, this is the length of the affine's column, or else 1, which every format
    takes as uncalibrated.
    """
    if step := scan.known_step(axis):
        return step
    if scan.affine is None or axis not in scan.spatial_axes:
        return 1.0
    return float(np.linalg.norm(scan.affine[:3, scan.spatial_axes.index(axis)]))


def stated_affine(scan: Scan) -> np.ndarray:
    """A scan's (4, 4) affine, with its columns rescaled to `spacing` where that was overridden.

    In a sheared volume the spacing may be the perpendicular distance between planes, which is
    shorter than the column. That is not an override, and the column stays.
    """
    affine = np.array(scan.affine)
    heights = 1 / np.linalg.norm(np.linalg.inv(affine[:3, :3]), axis=1)
    for column, step in enumerate(scan.spacing):
        implied = (np.linalg.norm(affine[:3, column]), heights[column])
        if step and not any(math.isclose(step, length, rel_tol=SAME_STEP) for length in implied):
            affine[:3, column] *= step / implied[0]
    return affine


def affine_along(scan: Scan, axes: str) -> np.ndarray:
    """The (4, 4) affine from indices along the spatial `axes` to RAS coordinates.

    A scan without one gets ITK's convention for a TIFF or PNG: x, y and z run along LPS.
    """
    if scan.affine is not None:
        return reorder_affine(stated_affine(scan), scan.spatial_axes, axes)
    origins = dict(zip(scan.spatial_axes, scan.origin, strict=True))
    affine = np.diag([*(written_step(scan, axis) for axis in "xyz"), 1.0])
    affine[:3, 3] = [origins.get(axis, 0.0) for axis in "xyz"]
    return reorder_affine(LPS_TO_RAS @ affine, "xyz", axes) + 0.0
