"""Split touching objects within one window of an image.

A watershed of distance times brightness over-segments the mask. Its regions are then merged unless
a neck, a contrast or a dark line separates them. docs/object-methods.md describes the method.

References
----------
.. [1] C. Wählby et al., "Combining intensity, edge and shape information for 2D and 3D segmentation
       of cell nuclei in tissue sections", Journal of Microscopy 215, 67-76, 2004.
"""

from dataclasses import dataclass, field, replace
from math import gamma, pi

import numpy as np
from scipy import special

from ..engine.kernels import Taps, gaussian_taps, local_mean, smooth
from ..engine.run_lengths import RunComponents
from ..engine.running import in_parallel
from ..engine.tiles import Tile
from .holes import assign_holes, concave_holes, without_lumens
from .masks import FOREGROUND
from .merging import RegionGraph
from .parameters import SplitParameters
from .points import PointCorrections
from .smoothing import maximum_filter
from .watershed import distance_transform, watershed_basins


@dataclass(frozen=True, eq=False)
class BrightnessProjection:
    """A linear map from channels to one brightness: 0 for the background and 1 for a mean object.

    Dark objects on a bright background therefore have a positive brightness too.

    Attributes
    ----------
    weights : (C,) ndarray
    offset : float
    exponent : float
        From 0 to 1. The splitter raises brightness to this power, so 0 ignores it.
    """

    weights: np.ndarray
    offset: float
    exponent: float = 1.0

    def __call__(self, channels: np.ndarray) -> np.ndarray:
        """Return the float32 brightness (Z, Y, X) of `channels` (C, Z, Y, X)."""
        weights = self.weights.astype(np.float32)
        brightness = np.multiply(channels[0], weights[0], dtype=np.float32)
        for weight, channel in zip(weights[1:], channels[1:], strict=True):
            brightness += weight * channel
        brightness += np.float32(self.offset)
        # A value that is missing, or far below the background, must not darken its neighbours.
        brightness[~np.isfinite(brightness)] = 0
        return brightness.clip(-1, np.inf, out=brightness)


@dataclass(frozen=True, eq=False)
class Window:
    """Part of one frame: its mask (Z, Y, X), and any channels (C, Z, Y, X) and posterior."""

    mask: np.ndarray
    channels: np.ndarray | None = None
    posterior: np.ndarray | None = None

    def part(self, index: tuple) -> "Window":
        """Return a copy of the pixels at an `index` of the last three axes."""
        arrays = self.channels, self.posterior
        channels, posterior = (None if array is None else array[index].copy() for array in arrays)
        return Window(self.mask[index].copy(), channels, posterior)


def windows(has_image: bool, mask: np.ndarray, *arrays: np.ndarray) -> list[Window]:
    """Return a window for each frame of a tile. `arrays` are any image, and then any posterior."""
    image = arrays[0].reshape(-1, *mask.shape) if has_image else None
    posterior = arrays[-1] if len(arrays) > has_image else None
    return [
        Window(
            mask[t],
            None if image is None else image[:, t],
            None if posterior is None else posterior[t],
        )
        for t in range(len(mask))
    ]


def unit_ball_volume(dimensions: int) -> float:
    """Return the length, area or volume of a ball of radius 1."""
    return pi ** (dimensions / 2) / gamma(dimensions / 2 + 1)


@dataclass(frozen=True, eq=False)
class Splitter:
    """Splits the objects of a mask, one tile at a time.

    Attributes
    ----------
    typical_size : float
        An object's area or volume, in pixels. Every length in the method is relative to it.
    steps : (3,) ndarray
        A pixel's length along z, y and x, relative to the finest.
    dimensions : int
        The number of axes along which the image is longer than one pixel.
    projection : BrightnessProjection or None
        None if there is no image, or it does not tell the objects from their background.
    parameters : SplitParameters
    points : PointCorrections
    """

    typical_size: float
    steps: np.ndarray
    dimensions: int
    projection: BrightnessProjection | None
    parameters: SplitParameters = field(default_factory=SplitParameters)
    points: PointCorrections = field(default_factory=PointCorrections)

    @property
    def radius(self) -> float:
        """The radius of a disc or ball of the typical size, in pixels of the finest axis."""
        volume = self.typical_size * self.steps.prod()
        return float(volume / unit_ball_volume(self.dimensions)) ** (1 / self.dimensions)

    def __call__(self, tile: Tile, *arrays: np.ndarray) -> np.ndarray:
        """Return a tile's objects (T, Z, Y, X), from its mask, any image and any posterior."""
        objects, count = np.zeros(arrays[0].shape, np.int32), 0
        for t, window in enumerate(windows(self.projection is not None, *arrays)):
            if window.mask.max() > 0:
                mask = without_lumens(window.mask, self.typical_size, self.parameters)
                labels, height = self.split(replace(window, mask=mask))
                corner = [tile.region[0].start + t, *(side.start for side in tile.region[1:])]
                labels = self.points.apply(labels, height, corner, self.steps)
                assign_holes(labels, mask, self.typical_size, self.parameters)
                np.add(labels, count, out=objects[t], where=labels > 0)
                count += labels.max()
        return objects

    def split(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return a window's objects, labelled from 1, and the watershed's landscape."""
        gaps = concave_holes(window.mask, self.parameters)
        inside = np.ascontiguousarray((window.mask > 0) & ~gaps)
        (distance, outline_distance, concavity), (brightness, core_distance) = in_parallel(
            lambda measure: measure(window, inside), [self._shape_maps, self._brightness_maps]
        )
        if core_distance is not None:
            core_distance -= distance
            core_distance *= (self.projection.exponent if self.projection else 1) / 2
            distance += core_distance
        distance = self._smooth(distance)
        height = np.square(brightness)
        height *= distance
        basins = watershed_basins(height, inside, self.steps)
        graph = RegionGraph.of(basins.labels(), distance, outline_distance, brightness, concavity)
        objects = graph.merge(self.typical_size, self.dimensions, self.parameters)
        return basins.painted(objects.astype(np.int32) + 1), height

    def _shape_maps(self, window: Window, inside: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the distance, smoothed outline distance and concavity of `RegionGraph.of`.

        `inside` is the window's objects, without the gaps between them.
        """
        filled = window.mask > 0
        taps = self._taps(self.parameters.smoothing, inside.shape)
        # Small convex holes are solid. Other holes and narrow inlets count half in the distance.
        solid = inside & self._fill_small_holes(window.mask == FOREGROUND)
        outline = self._fill_small_holes(filled | (smooth(filled, taps) > 0.5))
        outline_distance, gaps = distance_transform(outline, self.steps), filled & ~inside
        distance = distance_transform(solid, self.steps)
        distance += (
            distance_transform(outline & ~gaps, self.steps) if gaps.any() else outline_distance
        )
        distance /= 2
        return distance, self._smooth(outline_distance), self._concavity(outline, outline_distance)

    def _brightness_maps(
        self, window: Window, inside: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the brightness and the distance within bright cores, or 1 and None if unknown."""
        if (brightness := self._brightness(window)) is None:
            return np.ones(inside.shape, np.float32), None
        cores = inside & self._fill_small_holes(inside & self._cores(brightness))
        return brightness, distance_transform(cores, self.steps)

    def _brightness(self, window: Window) -> np.ndarray | None:
        """Return the smoothed brightness times the posterior, or None if neither is known."""
        if self.projection is not None and window.channels is not None:
            brightness = self._smooth(self.projection(window.channels))
            brightness.clip(self.parameters.min_brightness, np.inf, out=brightness)
            brightness **= self.projection.exponent
        elif window.posterior is not None:
            brightness = np.ones(window.mask.shape, np.float32)
        else:
            return None
        if window.posterior is not None:
            objects = window.mask > 0
            brightness[objects] *= np.fmax(window.posterior[objects], 0.5)
        return brightness

    def _concavity(self, mask: np.ndarray, distance: np.ndarray) -> np.ndarray:
        """Return, at each pixel, the greatest concavity of its connected component's outline.

        The concavity of a pixel on the outline is the Gaussian-weighted share of its surroundings
        that is in the mask, less that share at the same `distance` from a straight edge. A convex
        shape lies on one side of each tangent, so its concavity is nowhere above 0.
        """
        scale, rim = self.parameters.concavity_scale, mask & (distance <= self.steps.max())
        excess = smooth(mask, self._taps(scale, mask.shape))
        excess *= rim
        excess[rim] -= special.ndtr((distance[rim] - 0.5) / self._sigma(scale))
        components = RunComponents.of(mask)
        return components.painted(components.maxima(excess))

    def _fill_small_holes(self, mask: np.ndarray) -> np.ndarray:
        gaps = RunComponents.of(~mask)
        return mask | gaps.painted(gaps.sizes < self.parameters.small_hole * self.typical_size)

    def _cores(self, brightness: np.ndarray) -> np.ndarray:
        """Return the pixels near the local maximum. They show necks that glow has filled."""
        radii = np.round(self.parameters.core_radius * self.radius / self.steps).astype(int)
        peaks = maximum_filter(brightness, radii)
        peaks *= self.parameters.core_level
        return brightness > peaks

    def _sigma(self, radii: float) -> float:
        """Convert a Gaussian's sigma from typical radii to pixels of the finest axis."""
        return max(radii * self.radius, self.parameters.min_smoothing)

    def _taps(self, radii: float, shape: tuple[int, ...]) -> Taps:
        """Return a Gaussian window for an array of this `shape`. Its sigma is in typical radii."""
        return gaussian_taps(self._sigma(radii) / self.steps * np.greater(shape, 1))

    def _smooth(self, values: np.ndarray) -> np.ndarray:
        taps = self._taps(self.parameters.smoothing, values.shape)
        return local_mean(values, np.ones(values.shape, bool), taps)
