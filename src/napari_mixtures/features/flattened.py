"""Background subtraction by a white top-hat transform: each plane minus its grey opening.

References
----------
.. [1] Serra (1982). Image Analysis and Mathematical Morphology.
"""

from dataclasses import dataclass, replace
from math import ceil
from typing import Annotated, Self

import numpy as np
from annotated_types import Interval
from scipy import ndimage

from ..data.block import Block
from ..data.fields import Share, Value
from ..data.noise import Noise
from ..engine.kernels import box_taps, local_mean
from .base import Features
from .cell_grid import CellGrid

CELLS_PER_RADIUS = 4
"""The opening is computed on a coarse grid, of which this many cells span the radius."""
MAX_RADIUS = 128
"""In pixels: the largest radius, which bounds the halo."""


@dataclass(frozen=True)
class BackgroundSubtracted(Features):
    """Each channel minus its smooth background.

    Attributes
    ----------
    radius : float
        Half the side of the opening's square, in pixels. Anything narrower than that square is
        foreground.
    level : float
        The typical background, in image units. Only the departure from it is subtracted.
    share : float
        The fraction of that departure that is subtracted, from 0 to 1.
    """

    radius: Annotated[float, Interval(ge=1, le=MAX_RADIUS)]
    level: Value = 0.0
    share: Share = 1.0

    name = "flattened"
    reason = "Bright objects lie on an uneven background, which is taken away."

    @classmethod
    def sized_to(cls, sample: Block, noise: Noise) -> Self:
        """Use a radius that suits large objects, and the sample's median background."""
        features = cls(MAX_RADIUS / 2)
        return replace(
            features, level=float(np.median(features.background(sample)[:, sample.valid]))
        )

    def zoomed(self, factor: float) -> Self:
        return replace(self, radius=float(np.clip(self.radius * factor, 1, MAX_RADIUS)))

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        sides, cell_radii = self._cells(ratios)
        return np.r_[0, sides * (2 * cell_radii + 3)]

    def __call__(self, block: Block) -> Block:
        excess = self.background(block) - np.float32(self.level)
        return block.with_values(block.values - np.float32(self.share) * excess)

    def background(self, block: Block) -> np.ndarray:
        """Return the background (C, T, Z, Y, X) of each plane.

        The valid pixels are averaged in cells, which are opened, smoothed and interpolated
        linearly.
        """
        sides, cell_radii = self._cells(block.ratios)
        grid, window = CellGrid.of(block, sides), (1, 1, 1, *(2 * cell_radii + 1))
        eroded = ndimage.minimum_filter(np.where(grid.valid, grid.means, np.inf), window)
        opened = ndimage.maximum_filter(np.where(grid.valid, eroded, -np.inf), window)
        return grid.on_pixels(
            local_mean(np.where(grid.valid, opened, 0), grid.valid, box_taps((0, 1, 1)))
        )

    def _cells(self, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Along y and x: a cell's side in pixels, and the radius in cells."""
        radii = self.radius * ratios[1:]
        sides = np.array([max(ceil(radius / CELLS_PER_RADIUS), 1) for radius in radii])
        return sides, np.rint(radii / sides).astype(int)
