"""Find small bright spots in one frame, as peaks of the Hessian's determinant over scales.

Arrays are (z, y, x), and `steps` is a pixel's length along each axis in pixels of the finest.
Curvature is taken within the plane, since a microscope blurs more along z, by a factor that is
not known.

References
----------
.. [1] T. Lindeberg, "Feature detection with automatic scale selection", International Journal of
       Computer Vision 30(2), 79-116, 1998.
"""

from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ...data.spread import thinned
from ..smoothing import maximum_filter
from .channels import smoothed

AXIAL_BLUR = 1.5
"""The sigma along z as a multiple of that in the plane. A microscope's own blur is longer still."""
GROUPS = 12
"""The noise is estimated in this many equal ranges of brightness, and as many quantiles."""
MIN_GROUP = 2000
"""The fewest pixels of one brightness that the noise is estimated from."""
SECOND_DIFFERENCE = np.array([-1, 2, -1]) / 6**0.5
"""Along both y and x, this filter removes smooth shading and keeps the variance of white noise."""
SURROUND = 3.0
"""In sigmas of a spot: the radius of the circle on which its background is read."""
MIN_ROUNDNESS = 0.15
"""The least ratio of a spot's weaker curvature to its stronger. That of an edge or a line is 0."""
MAX_PIT_SLOPE = 3.0
"""The greatest ratio of a pit's slope to its curvature. It is greater at a dark nucleus's edge."""
PIT_SHARE = 0.185
"""The RMS of `Curvatures.pits` in Gaussian noise, as a share of the Laplacian's deviation."""
NEIGHBOURHOOD = 14
"""In sigmas of a spot: the side of the square whose texture it is compared with."""
RIM = 2.0
"""In sigmas of a spot: the radius of the circle that it must stand out from."""
MIN_SHOULDER = 0.15
"""The least height of a peak's four neighbours, as a share of its own. A hot pixel's is 0."""
ROUNDING = 1e-4
"""The least noise, as a share of the brightest value near by. It keeps rounding errors out."""


class Curvatures(NamedTuple):
    """An image's in-plane curvatures, times sigma squared. They are positive on a bright spot."""

    blurred: np.ndarray
    weaker: np.ndarray
    stronger: np.ndarray
    slopes: tuple[np.ndarray, np.ndarray]
    """Along y and x, per sigma."""

    @classmethod
    def of(cls, blurred: np.ndarray, widths: np.ndarray) -> "Curvatures":
        """Of an image that is `blurred` with these sigmas, in pixels along z, y and x."""
        yy, xx = (_curvature(blurred, axis) * float(widths[axis] ** 2) for axis in (1, 2))
        y, x = (_slope(blurred, widths, axis) for axis in (1, 2))
        mean, spread = (yy + xx) / 2, _length((yy - xx) / 2, _slope(y, widths, 2))
        return cls(blurred, mean - spread, mean + spread, (y, x))

    @property
    def pits(self) -> np.ndarray:
        """The weaker curvature of dark spots, and 0 elsewhere."""
        depth = -self.stronger
        return depth * (MAX_PIT_SLOPE * depth > _length(*self.slopes))

    @property
    def blobness(self) -> np.ndarray:
        """Twice the root of the Hessian's determinant: the Laplacian, if the spot is round."""
        return 2 * np.sqrt(self.weaker.clip(0) * self.stronger.clip(0))

    @property
    def laplacian(self) -> np.ndarray:
        """The negated Laplacian."""
        return self.weaker + self.stronger


class Peaks(NamedTuple):
    """N spots: `positions` (N, 3) in pixels, and (N,) of the other fields."""

    positions: np.ndarray
    sigmas: np.ndarray
    backgrounds: np.ndarray
    contrasts: np.ndarray
    signal_to_noise: np.ndarray


@dataclass(frozen=True, eq=False)
class SpotDetector:
    """Finds the spots whose curvature in every direction is `threshold` times its noise.

    Attributes
    ----------
    sigmas : ndarray
        The rising scales, in pixels of the finest axis. What peaks at the last one is too large.
    least_noise : float
        The least standard deviation of a pixel, which is above 0 for whole numbers.
    """

    steps: np.ndarray
    sigmas: np.ndarray
    threshold: float
    least_noise: float

    def widths(self, sigma: float | np.ndarray) -> np.ndarray:
        """A scale's sigmas in pixels along z, y and x."""
        return np.multiply.outer(sigma, np.array([AXIAL_BLUR, 1, 1]) / self.steps)

    def __call__(self, values: np.ndarray) -> Peaks:
        """Find the spots in one frame, whose missing pixels are NaN."""
        known = np.isfinite(values)
        if not known.any() or np.nanmin(values) == np.nanmax(values):
            return Peaks(np.empty((0, 3), int), *np.empty((4, 0)))
        if not known.all():
            nearest = ndimage.distance_transform_edt(~known, self.steps, False, True)
            values = values[tuple(nearest)]
        differences = _curvature(_curvature(values, 1), 2) / 6  # by `SECOND_DIFFERENCE`
        scales = pairwise(Curvatures.of(smoothed(values, w), w) for w in self.widths(self.sigmas))
        found: list[Peaks] = []
        for sigma, (scale, coarser) in zip(self.sigmas, scales, strict=False):
            peaks = self._at_scale(values, known, differences, sigma, scale, coarser)
            finer = np.vstack([np.empty((0, 3)), *(earlier.positions for earlier in found)])
            places = peaks.positions / self.widths(sigma)
            is_new = KDTree(finer / self.widths(sigma)).query(places)[0] > 2
            # Neighbouring pixels of equal response are one spot.
            is_new[KDTree(places).query_pairs(2, output_type="ndarray")[:, 1]] = False
            kept = is_new & known[tuple(peaks.positions.T)]
            found.append(Peaks(*(column[kept] for column in peaks)))
        return Peaks(*map(np.concatenate, zip(*found, strict=True)))

    def _at_scale(
        self,
        values: np.ndarray,
        known: np.ndarray,
        differences: np.ndarray,
        sigma: float,
        scale: Curvatures,
        coarser: Curvatures,
    ) -> Peaks:
        widths, blobness = self.widths(sigma), scale.blobness
        is_peak = blobness == maximum_filter(blobness, np.ones(3, int))
        is_peak &= scale.weaker > maximum_filter(coarser.weaker, (widths * [0, 1, 1]).astype(int))
        is_peak &= scale.weaker > MIN_ROUNDNESS * scale.stronger
        at = np.unravel_index(np.flatnonzero(is_peak), is_peak.shape)
        noise, skewness = self._noise(values, known, differences, scale, widths, at)
        # Few photons give noise a long tail. The Cornish-Fisher expansion allows for it.
        noise *= 1 + skewness * max(self.threshold - 1 / self.threshold, 0) / 6
        # An edge or a fibre is curved in one direction only, so the weaker curvature decides.
        is_clear = 2 * scale.weaker[at] > self.threshold * noise
        positions, noise = np.transpose(at)[is_clear], noise[is_clear]
        at = tuple(positions.T)

        sharper, heights = smoothed(values, widths * [0, 0.5, 0.5]), scale.blurred[at]
        backgrounds = np.median(_on_circle(sharper, positions, SURROUND * widths, 16), axis=1)
        # The corner or the edge of a bright area is no brighter than a good part of its rim.
        rims = np.percentile(_on_circle(sharper, positions, RIM * widths, 16), 80, axis=1)
        kept = (sharper[at] - rims > self.threshold * noise) & (sharper[at] > backgrounds)
        # The top of a larger body is a small disc in its plane, but no peak along z.
        for side in (-1, 1):
            slices = (at[0] + side * int(np.ceil(2 * widths[0]))).clip(0, len(values) - 1)
            kept &= scale.blurred[slices, at[1], at[2]] <= heights
        shoulders = _on_circle(values, positions, np.ones(3), 4).mean(axis=1)
        kept &= shoulders - backgrounds > MIN_SHOULDER * (values[at] - backgrounds)
        sigmas, ratios = np.full(len(positions), sigma), 2 * scale.weaker[at] / noise
        peaks = Peaks(positions, sigmas, backgrounds, sharper[at] - backgrounds, ratios)
        return Peaks(*(column[kept] for column in peaks))

    def _noise(
        self,
        values: np.ndarray,
        known: np.ndarray,
        differences: np.ndarray,
        scale: Curvatures,
        widths: np.ndarray,
        at: tuple[np.ndarray, ...],
    ) -> tuple[np.ndarray, np.ndarray]:
        """The Laplacian's standard deviation and skewness (N,) `at` N pixels, without spots.

        The deviation is the greater of two estimates to which bright spots add little. One is from
        the `differences` of neighbouring pixels of that brightness. The other is from the dark
        spots, which correlated noise and texture make as often as bright ones. It averages those of
        that brightness and those near by, since one cell may be more mottled than the others.
        """
        coarse = smoothed(values, widths * [1, 2, 2])
        slopes = _length(_slope(coarse, widths, 1), _slope(coarse, widths, 2))
        groups = _flat_pixels_by_brightness(coarse, slopes, known)

        def moment(samples: np.ndarray, power: int) -> np.ndarray:
            flat = samples.ravel()
            return np.array(
                [np.mean(prod([flat[group].astype(float)] * power)) for group in groups]
            )

        levels = moment(coarse, 1)
        least = np.maximum(ROUNDING * abs(levels).max(), max(self.least_noise, 1e-18))
        white = np.maximum(np.sqrt(moment(differences, 2)), least)
        # Photon noise has a third moment of its variance times the value of one photon.
        precisions = [len(group) for group in groups] / white**2
        photon = np.average(moment(differences, 3) / white**2, weights=precisions)
        white_at = np.interp(coarse[at], levels, white)
        skewness = max(photon, 0) / np.sum(SECOND_DIFFERENCE**3) ** 2 / white_at

        impulse = np.pad(np.ones((1, 1, 1)), [(0, 0), *((int(8 * w) + 2,) * 2 for w in widths[1:])])
        in_plane, broad = (
            Curvatures.of(smoothed(impulse, widths * k), widths).laplacian for k in (1, 2)
        )
        along_z = ndimage.gaussian_filter1d(np.eye(len(values)), widths[0], 0)
        gains = np.linalg.norm(in_plane) * np.linalg.norm(along_z, axis=1)
        middle = len(values) // 2
        skewness *= np.sum(in_plane**3) * np.sum(along_z[middle] ** 3) / gains[middle] ** 3
        # The dome of a nucleus hides its pits, unless the coarse image is subtracted.
        pits = Curvatures.of(scale.blurred - coarse, widths).pits
        pits *= float(np.linalg.norm(in_plane) / np.linalg.norm(in_plane - broad))
        side = 1 + (NEIGHBOURHOOD * widths * [0, 1, 1]).astype(int)
        near = ndimage.uniform_filter(pits * pits, side)[at]
        # The brightest pixels of correlated noise are seldom pits, so the median is a floor.
        plain = moment(scale.pits, 2)
        plain = plain.clip(np.median(np.repeat(plain, [len(group) for group in groups])))
        plain, flattened = (np.interp(coarse[at], levels, v) for v in (plain, moment(pits, 2)))
        texture = np.sqrt(np.maximum(plain, (flattened + near) / 2)) / PIT_SHARE
        noise = np.maximum(white_at * gains[middle], texture)
        return noise * (gains / gains[middle])[at[0]], skewness


def _flat_pixels_by_brightness(
    brightness: np.ndarray, slopes: np.ndarray, known: np.ndarray
) -> list[np.ndarray]:
    """Group the `known` pixels by rising brightness, and index each group's flatter half."""
    values = brightness[known]
    sample = np.sort(thinned(values))
    by_rank = sample[np.arange(GROUPS) * len(sample) // GROUPS]
    by_value = np.linspace(values.min(), values.max(), GROUPS, dtype=values.dtype)
    ends, numbers = [0], np.zeros(len(values), np.uint8)
    for cut in np.union1d(by_rank, by_value):
        is_above = values >= cut
        end = len(values) - int(np.count_nonzero(is_above))
        if ends[-1] + MIN_GROUP <= end <= len(values) - MIN_GROUP:
            ends.append(end)
            numbers += is_above
    # Sorting the groups' numbers takes a tenth of the time of sorting by brightness.
    groups = np.split(np.flatnonzero(known)[np.argsort(numbers, kind="stable")], ends[1:])
    steepness = [slopes.take(group) for group in groups]
    return [
        group[np.flatnonzero(slope <= np.median(thinned(slope, 2 * MIN_GROUP)))]
        for group, slope in zip(groups, steepness, strict=True)
    ]


def _neighbours(values: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The values before and after each pixel along an axis. Those at the ends are repeated."""
    lines = np.moveaxis(np.pad(values, [(int(a == axis),) * 2 for a in range(3)], "edge"), axis, 0)
    return np.moveaxis(lines[:-2], 0, axis), np.moveaxis(lines[2:], 0, axis)


def _slope(values: np.ndarray, widths: np.ndarray, axis: int) -> np.ndarray:
    """The central difference along an axis, per sigma."""
    before, after = _neighbours(values, axis)
    return (after - before) * float(widths[axis] / 2)


def _curvature(values: np.ndarray, axis: int) -> np.ndarray:
    """The negated second difference along an axis."""
    before, after = _neighbours(values, axis)
    return (values - before) + (values - after)


def _length(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """`np.hypot`, which is several times slower."""
    return np.sqrt(y * y + x * x)


def _on_circle(
    values: np.ndarray, centres: np.ndarray, radii: np.ndarray, count: int
) -> np.ndarray:
    """(N, count): the values on an in-plane circle about each of `centres` (N, 3)."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    offsets = np.stack([0 * angles, np.sin(angles), np.cos(angles)]) * radii[:, None]
    points = centres.T[:, :, None] + offsets[:, None]
    return ndimage.map_coordinates(values, points, order=1, mode="nearest")
