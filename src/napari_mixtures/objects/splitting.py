"""Part touching objects within one window of an image.

A landscape is made of the mask's depth, the brightness and the posterior. It is cut into all its
hills, which are too many, and neighbours are then joined unless there is evidence for their cut.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import ndimage

from ..engine.tiles import Tile
from .joining import Pieces, ball
from .masks import OWN
from .points import Points
from .terrain import depth_in, hills

BLUR = 0.1
"""In usual radii. Twice this loses narrow dips, and half of it keeps too much texture."""
LEAST_BLUR = 0.7
"""In pixels: enough to smooth the steps of the grid."""
WIDE_BLUR = 8.0
"""In pixels. A wider Gaussian is made of three boxes, whose cost does not grow with their width."""
DARKEST = 0.05
"""As a share of the objects' mean brightness. It keeps ratios finite."""
CORE = 0.7
"""The share of the greatest brightness nearby that a core has. 0.5 finds fewer necks."""
NEAR = 0.3
"""In usual radii: about the width of an object's blurred edge."""
HOLE = 0.5
"""In usual sizes. A smaller hole may be a nucleolus or a gap among neighbours: it counts half."""


@dataclass(frozen=True, eq=False)
class Light:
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
            own, None if image is None else image[:, t], None if posterior is None else posterior[t]
        )
        for t, own in enumerate(mask)
    ]


@dataclass(frozen=True, eq=False)
class Splitter:
    """`usual` is an object's size in pixels, and `steps` (z, y, x) are in the finest of them."""

    usual: float
    steps: np.ndarray
    dimensions: int
    light: Light | None
    points: Points = field(default_factory=Points)

    @property
    def radius(self) -> float:
        """That of a disc or ball of the usual size."""
        return float(self.usual * self.steps.prod() / ball(self.dimensions)) ** (
            1 / self.dimensions
        )

    def __call__(self, tile: Tile, *pieces: np.ndarray) -> np.ndarray:
        """A tile's objects, each with a number of its own."""
        objects, count = np.zeros(pieces[0].shape, np.int32), 0
        for t, window in enumerate(windows(self.light is not None, *pieces)):
            if window.mask.max() > 0:
                labels, height = self.split(window)
                corner = [tile.region[0].start + t, *(side.start for side in tile.region[1:])]
                labels = self.points.obeyed(labels, height, corner, self.steps)
                np.add(labels, count, out=objects[t], where=labels > 0)
                count += labels.max()
        return objects

    def split(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """A window's objects, numbered from 1, and the landscape that they were found in."""
        inside = np.ascontiguousarray(window.mask > 0)
        blur = partial(self._blurred, max(BLUR * self.radius, LEAST_BLUR))
        depth = self._depth(window.mask)
        brightness = np.broadcast_to(np.float32(1), inside.shape)
        if self.light is not None and window.channels is not None:
            brightness = blur(self.light.of(window.channels)).clip(min=DARKEST) ** self.light.trust
            cores = inside & self._solid(inside & self._cores(brightness))
            depth = (depth + depth_in(cores, self.steps)) / 2
        depth = blur(depth)
        height = depth * brightness**2
        if window.posterior is not None:
            sure = np.where(inside, np.fmax(window.posterior, 0.5, dtype=np.float32), 1)
            height *= self._blurred(LEAST_BLUR, sure) ** 2
        labels = hills(height, inside, self.steps)
        ends = Pieces.of(labels, depth, height, brightness, self.steps).joined(self.usual)
        return np.insert(ends + 1, 0, 0).astype(np.int32)[labels], height

    def _depth(self, mask: np.ndarray) -> np.ndarray:
        solid = self._solid(mask > 0)
        depth = depth_in(solid, self.steps)
        if (solid != (mask == OWN)).any():
            depth = (depth + depth_in(mask == OWN, self.steps)) / 2
        return depth

    def _solid(self, mask: np.ndarray) -> np.ndarray:
        gaps = ndimage.label(~mask)[0]
        return mask | (np.bincount(gaps.ravel()) < HOLE * self.usual)[gaps]

    def _cores(self, brightness: np.ndarray) -> np.ndarray:
        """Where no much brighter pixel is near. Glow fills a mask's necks, but not theirs."""
        sides = 2 * np.round(NEAR * self.radius / self.steps).astype(int) + 1
        sides = np.where(np.array(brightness.shape) > 1, sides, 1)
        return brightness > CORE * ndimage.maximum_filter(brightness, sides)

    def _blurred(self, sigma: float, values: np.ndarray) -> np.ndarray:
        sigmas = sigma / self.steps * (np.array(values.shape) > 1)
        if sigma <= WIDE_BLUR:
            return ndimage.gaussian_filter(values, sigmas)
        for _ in range(3):
            values = ndimage.uniform_filter(values, 2 * sigmas.astype(int) + 1)
        return values
