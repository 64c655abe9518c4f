"""A simulated polar coast in blue, green and red, with its true materials and reference strokes.

The means and deviations are those measured in "Theoretical Analysis and Remote Sensing Empirical
Study of the Method of Moments for Gaussian Mixture Models". The shapes, the texture and the
correlation between the bands are made up.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..data.scan import Scan

BANDS = ("blue", "green", "red")
MATERIALS = {
    "Ice": ((1763.12, 2043.05, 2172.60), (322.17, 302.81, 321.88)),
    "Snow": ((6893.41, 7099.73, 7266.87), (404.18, 424.25, 415.19)),
    "Water": ((361.96, 678.21, 741.25), (7.18, 13.86, 15.15)),
    "Land": ((1020.85, 1110.67, 1742.20), (60.55, 46.38, 95.13)),
}
"""Each band's mean and deviation, in the order of the labels from 1."""
NAMES = dict(enumerate(MATERIALS, 1))
COLOURS = {1: "#3cc8d4", 2: "#f28cb8", 3: "#3b7dd8", 4: "#f2b134"}
PIXEL_M = 30.0
SHARED_VARIANCE = 0.5
"""The share of each band's variance that is texture common to all bands."""


@dataclass(frozen=True, eq=False)
class Coast:
    """A simulated scene, its true `labels` (y, x), and reference `strokes` (y, x).

    Both are numbered as in `NAMES`. `strokes` are 0 where nothing is painted.
    """

    scan: Scan
    labels: np.ndarray
    strokes: np.ndarray


def coast(size: int = 384, seed: int = 0) -> Coast:
    """Snowy land on the left and ice floes in water on the right, as uint16 (size, size, 3)."""
    rng = np.random.default_rng(seed)

    def field(width: float) -> np.ndarray:
        smooth = ndimage.gaussian_filter(rng.normal(size=(size, size)), width, mode="wrap")
        return smooth / smooth.std()

    height = np.linspace(3.6, -4, size) + 0.6 * field(size / 20) + 0.15 * field(size / 80)
    floes = (field(size / 30) + 0.2 * field(size / 100) > 0.3) & (height < -0.3)
    labels = np.select([height > 1.8, height > 0, floes], [2, 4, 1], 3).astype(np.uint8)
    means, deviations = np.array(list(MATERIALS.values()))[labels - 1].transpose(2, 0, 1, 3)
    noise = np.sqrt(SHARED_VARIANCE) * field(1)[..., None]
    noise = noise + np.sqrt(1 - SHARED_VARIANCE) * rng.normal(size=means.shape)
    values = np.rint(means + deviations * noise).clip(0).astype(np.uint16)
    scan = Scan(values, "yxc", (PIXEL_M, PIXEL_M), "m", channel_names=BANDS, name="Coast")
    return Coast(scan, labels, _strokes(labels))


def _strokes(labels: np.ndarray) -> np.ndarray:
    """An upright stroke through the middle of each material's widest part, clear of its border."""
    y, x = np.indices(labels.shape)
    strokes = np.zeros_like(labels)
    for label in NAMES:
        depth = ndimage.distance_transform_edt(np.pad(labels == label, 1))[1:-1, 1:-1]
        row, column = np.unravel_index(depth.argmax(), depth.shape)
        near = np.hypot(np.maximum(abs(y - row) - len(labels) / 12, 0), x - column) < 5
        strokes[near & (depth > min(3, depth.max() / 2))] = label
    return strokes
