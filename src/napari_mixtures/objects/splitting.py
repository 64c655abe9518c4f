"""Part touching objects within one window of an image.

A landscape is made of the mask's depth, the brightness and the posterior. It is cut into all its
basins, which are too many, and neighbours are then joined unless there is evidence for their cut.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import ndimage

from ..engine.tiles import Tile
from .masks import FOREGROUND
from .merging import RegionGraph, unit_ball_volume
from .parameters import SplitParameters
from .points import PointCorrections
from .watershed import distance_transform, watershed_basins

MAX_GAUSSIAN_SIGMA = 8.0
"""In pixels. A wider Gaussian is approximated by three box filters, whose cost is constant."""


@dataclass(frozen=True, eq=False)
class BrightnessProjection:
    """Brightness is `weights @ channels + offset`: 0 for the background, and 1 for a mean object.

    So dark objects are bright too. `trust`, from 0 to 1, is the power to which it is raised.
    """

    weights: np.ndarray
    offset: float
    trust: float = 1.0

    def of(self, channels: np.ndarray) -> np.ndarray:
        """For values with the channel axis first."""
        brightness = np.full(channels.shape[1:], self.offset, np.float32)
        for weight, channel in zip(self.weights, channels, strict=True):
            brightness += weight * channel
        # A value that is missing, or far below the background, must not darken its neighbours.
        return np.nan_to_num(brightness, copy=False, posinf=0, neginf=0).clip(min=-1)


@dataclass(frozen=True, eq=False)
class Window:
    """One frame's mask (z, y, x), with its channels (c, z, y, x) and posterior if there are any."""

    mask: np.ndarray
    channels: np.ndarray | None = None
    posterior: np.ndarray | None = None


def windows(has_image: bool, mask: np.ndarray, *more: np.ndarray) -> list[Window]:
    """A tile's frames. `more` is the image if there is one, and then any posterior."""
    image = more[0].reshape(-1, *mask.shape) if has_image else None
    posterior = more[-1] if len(more) > has_image else None
    return [
        Window(
            frame,
            None if image is None else image[:, t],
            None if posterior is None else posterior[t],
        )
        for t, frame in enumerate(mask)
    ]


@dataclass(frozen=True, eq=False)
class Splitter:
    """`typical_size` is in pixels, and `steps` (z, y, x) are in the finest of them."""

    typical_size: float
    steps: np.ndarray
    dimensions: int
    projection: BrightnessProjection | None
    parameters: SplitParameters = field(default_factory=SplitParameters)
    points: PointCorrections = field(default_factory=PointCorrections)

    @property
    def radius(self) -> float:
        """That of a disc or unit_ball_volume of the typical_size size."""
        return float(self.typical_size * self.steps.prod() / unit_ball_volume(self.dimensions)) ** (
            1 / self.dimensions
        )

    def __call__(self, tile: Tile, *pieces: np.ndarray) -> np.ndarray:
        """A tile's objects, each with a number of its frame."""
        objects, count = np.zeros(pieces[0].shape, np.int32), 0
        for t, window in enumerate(windows(self.projection is not None, *pieces)):
            if window.mask.max() > 0:
                labels, height = self.split(window)
                corner = [tile.region[0].start + t, *(side.start for side in tile.region[1:])]
                labels = self.points.apply(labels, height, corner, self.steps)
                np.add(labels, count, out=objects[t], where=labels > 0)
                count += labels.max()
        return objects

    def split(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """A window's objects, numbered from 1, and the landscape that they were found in."""
        inside = np.ascontiguousarray(window.mask > 0)
        blur = partial(
            self._blurred,
            max(self.parameters.smoothing * self.radius, self.parameters.min_smoothing),
        )
        depth = self._depth(window.mask)
        brightness = np.broadcast_to(np.float32(1), inside.shape)
        if self.projection is not None and window.channels is not None:
            brightness = (
                blur(self.projection.of(window.channels)).clip(min=self.parameters.min_brightness)
                ** self.projection.trust
            )
            cores = inside & self._solid(inside & self._cores(brightness))
            depth = (depth + distance_transform(cores, self.steps)) / 2
        depth = blur(depth)
        height = depth * brightness**2
        if window.posterior is not None:
            sure = np.where(inside, np.fmax(window.posterior, 0.5, dtype=np.float32), 1)
            height *= self._blurred(self.parameters.min_smoothing, sure) ** 2
        labels = watershed_basins(height, inside, self.steps)
        ends = RegionGraph.of(labels, depth, height, brightness, self.steps).merge(
            self.typical_size, self.parameters
        )
        return np.insert(ends + 1, 0, 0).astype(np.int32)[labels], height

    def _depth(self, mask: np.ndarray) -> np.ndarray:
        solid = self._solid(mask > 0)
        depth = distance_transform(solid, self.steps)
        if (solid != (mask == FOREGROUND)).any():
            depth = (depth + distance_transform(mask == FOREGROUND, self.steps)) / 2
        return depth

    def _solid(self, mask: np.ndarray) -> np.ndarray:
        gaps = ndimage.label(~mask)[0]
        return (
            mask
            | (np.bincount(gaps.ravel()) < self.parameters.small_hole * self.typical_size)[gaps]
        )

    def _cores(self, brightness: np.ndarray) -> np.ndarray:
        """Where no much brighter pixel is near. Glow fills a mask's necks, but not theirs."""
        sides = 2 * np.round(self.parameters.core_radius * self.radius / self.steps).astype(int) + 1
        sides = np.where(np.array(brightness.shape) > 1, sides, 1)
        return brightness > self.parameters.core_level * ndimage.maximum_filter(brightness, sides)

    def _blurred(self, sigma: float, values: np.ndarray) -> np.ndarray:
        sigmas = sigma / self.steps * (np.array(values.shape) > 1)
        if sigma <= MAX_GAUSSIAN_SIGMA:
            return ndimage.gaussian_filter(values, sigmas)
        for _ in range(3):
            values = ndimage.uniform_filter(values, 2 * sigmas.astype(int) + 1)
        return values
