"""A simulated brain with its skull stripped, in T1 and FLAIR, with its true tissues."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..data.scan import Scan

NAMES = ("Fluid", "Grey matter", "White matter")
CONTRASTS = {"T1": (35.0, 100.0, 150.0), "FLAIR": (25.0, 130.0, 100.0)}
"""The mean signal of each of `NAMES`. Their order is that of real scans."""
NOISE = 6.0
"""The deviation of each part of the complex signal: 4% of white matter's in T1."""
SHAPE = (40, 144, 120)
"""In voxels along z, y and x."""
STEP = (3.0, 1.25, 1.25)
"""A voxel's sides in mm."""


@dataclass(frozen=True, eq=False)
class Brain:
    """`scan` has the axes czyx. `labels` are the tissues in `names`, from 1, and 0 around them."""

    scan: Scan
    labels: np.ndarray
    names: tuple[str, ...] = NAMES


def brain(seed: int = 0) -> Brain:
    """A folded cortex round white matter and two ventricles, under Rician noise."""
    rng = np.random.default_rng(seed)
    z, y, x = np.meshgrid(
        *(
            (np.arange(size) - (size - 1) / 2) * step
            for size, step in zip(SHAPE, STEP, strict=True)
        ),
        indexing="ij",
    )
    radius = np.sqrt((z / 56) ** 2 + (y / 84) ** 2 + (x / (67 + 0.08 * y)) ** 2)
    depth = (1 - radius) * 68
    # Sulci run along the zeros of a smooth random field, and close with depth.
    field = ndimage.gaussian_filter(rng.normal(size=SHAPE), np.divide(7, STEP))
    across = np.abs(field) / np.linalg.norm(np.gradient(field, *STEP), axis=0).mean()
    sulci = across + 0.6 * (depth - 14).clip(0)
    fissure = np.abs(x) + (50 - np.abs(y)).clip(0) * (z < 20)
    from_fluid = np.minimum.reduce([depth - 2.5, sulci - 0.7, fissure - 1.5])
    ventricles = (z / 14) ** 2 + (y / 32) ** 2 + ((np.abs(x) - 8 - y**2 / 110) / 6) ** 2 < 1
    labels = np.select([radius > 1, ventricles | (from_fluid < 0), from_fluid < 3], [0, 1, 2], 3)
    # A voxel on a border is a blend of the tissues on either side.
    means = np.array([(contrast[0], *contrast) for contrast in CONTRASTS.values()])[:, labels]
    signal = ndimage.gaussian_filter(means, (0, 0, 0.55, 0.55))
    real, imaginary = rng.normal(0, NOISE, (2, *signal.shape))
    image = (np.hypot(signal + real, imaginary) * (labels > 0)).astype(np.float32)
    scan = Scan(image, "czyx", STEP, "mm", channel_names=tuple(CONTRASTS), name="Brain")
    return Brain(scan, labels.astype(np.uint8))
