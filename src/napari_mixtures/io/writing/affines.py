"""A scan's affine in the order of axes, and with the steps, that a file needs."""

import math

import numpy as np

from ...data.scan import Scan

SAME_STEP = 1e-4
"""The share by which a spacing may differ from its affine's through rounding alone."""
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From the world axes of ITK and DICOM to those of NIfTI."""


def filled(axes: str) -> str:
    """Spatial axes, and then those that they lack: the letters of an affine's three columns."""
    return axes + "".join(axis for axis in "xyz" if axis not in axes)


def reordered(affine: np.ndarray, axes: str, wanted: str) -> np.ndarray:
    """An affine for indices along `axes`, as one for indices along the `wanted` axes."""
    return affine[:, [*map(filled(axes).index, filled(wanted)), 3]]


def written_step(scan: Scan, axis: str) -> float:
    """A number for a field that cannot be empty. 1 is every format's mark of no calibration."""
    if step := scan.known_step(axis):
        return step
    if scan.affine is None or axis not in scan.spatial_axes:
        return 1.0
    return float(np.linalg.norm(scan.affine[:3, scan.spatial_axes.index(axis)]))


def stated_affine(scan: Scan) -> np.ndarray:
    """A scan's affine, stretched to its spacing if that was corrected afterwards.

    The distance between sheared planes is no correction of the longer step along their axis.
    """
    affine = np.array(scan.affine)
    heights = 1 / np.linalg.norm(np.linalg.inv(affine[:3, :3]), axis=1)
    for column, step in enumerate(scan.spacing):
        own = (np.linalg.norm(affine[:3, column]), heights[column])
        if step and not any(math.isclose(step, one, rel_tol=SAME_STEP) for one in own):
            affine[:3, column] *= step / own[0]
    return affine


def affine_along(scan: Scan, axes: str) -> np.ndarray:
    """The affine for these spatial axes. A scan without one lies as ITK lays a TIFF or PNG."""
    if scan.affine is not None:
        return reordered(stated_affine(scan), scan.spatial_axes, axes)
    origins = dict(zip(scan.spatial_axes, scan.origin, strict=True))
    affine = np.diag([*(written_step(scan, axis) for axis in "xyz"), 1.0])
    affine[:3, 3] = [origins.get(axis, 0.0) for axis in "xyz"]
    return reordered(LPS_TO_RAS @ affine, "xyz", axes) + 0.0
