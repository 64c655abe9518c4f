"""The default speckle filter: means that keep to a pixel's own tissue and follow its edges.

Lengths are in grains and differences in deviations of the speckle, both as measured, so that one
set of constants serves every image. They were chosen on simulated vessels and photographs, as
envelopes and log-compressed.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..model import Speckle, SpeckleLevel
from .guided import guided_mean, lattice, steering
from .kernels import ONE, Taps, gaussian_taps, local_mean, reach, smooth
from .noise import Noise


class Pass(NamedTuple):
    """A `guided_mean`, in which neighbours that differ by `tolerance` have no weight."""

    radius: float
    steps: int
    tolerance: float
    stretch: float


PIXEL = 0.7
"""The grain that white speckle is taken to have, in pixels."""
LONGEST = np.array([1, 6, 6])
"""Along z, y and x, no grain is longer in space than this many times that along the finest axis."""
FULL_CONTRAST = 0.2
"""Raw speckle has this contrast. Where a scanner has weakened it, narrower windows suffice."""
PILOT = 1.2
"""The window of the first estimate. Speckle's deviation is that which this window leaves."""
WIDE = 2.6
"""The window of the class-conditional means."""
CLASS_PULL, CLASS_DOUBT = 0.8, 3.5
"""The pilot moves towards the class-conditional mean, but not if that is `CLASS_DOUBT` away: the
pixel is then of a tissue that has no class."""
EDGES, FAINT_EDGE = 5.5, 0.3
"""The window in which an edge's direction is found, and the squared slope of one half believed."""
PASSES = (
    Pass(radius=3.5, steps=3, tolerance=14.0, stretch=3.0),
    Pass(radius=12.0, steps=4, tolerance=8.0, stretch=20.0),
    Pass(radius=32.0, steps=5, tolerance=3.6, stretch=8.0),
    Pass(radius=6.0, steps=2, tolerance=3.5, stretch=4.0),
)
"""Each pass's lattice is as coarse as the passes before allow. The last hides the lattices."""
REFLECTOR = (50.0, 150.0)
"""Between these mean squared departures from the wide mean, pixels go from being filtered to being
kept. Speckle alone gives about 6, and wires, needles and lettering give hundreds."""
SLICES, SLICE_TOLERANCE = 2, 8.0
"""A plane borrows from at most this many slices on either side, so that a plane is cheap."""


@dataclass(frozen=True, eq=False)
class SpeckleFilter:
    """`sizes` is the grain along y and x in pixels, and `across` the window along z.

    `spread` scales the wider windows, and `tolerance` every difference that counts as an edge.
    """

    sizes: np.ndarray
    across: np.ndarray
    spread: float
    tolerance: float

    sweeps = 1
    """Of the spatial prior. More would harden the posteriors, and draw contours on gentle slopes."""

    @classmethod
    def of(cls, speckle: Speckle, ratios: np.ndarray, strength: float = 1.0) -> Self:
        sizes = np.hypot(speckle.grain, PIXEL * ratios) * (ratios > 0)
        # Along a coarse axis, anatomy that changes from pixel to pixel would pass for a grain.
        sizes = np.minimum(sizes, ratios * sizes[ratios == 1].max() * LONGEST) * strength**0.5
        across = gaussian_taps((PILOT * sizes[0], 0, 0))[0][: SLICES + 1]
        spread = float(np.clip(speckle.contrast / FULL_CONTRAST, 0.2, 1)) ** 0.5
        return cls(sizes[1:], across / across[0], spread, strength**0.5)

    @property
    def halo(self) -> np.ndarray:
        """How far the output depends on the posteriors and, along z, on the values."""
        pilot, wide, edges = (reach(self.window(width))[1:] for width in (PILOT, WIDE, EDGES))
        lattices = (lattice(self._radii(one), one.steps) for one in PASSES)
        first, *later = (np.abs(offsets).max(axis=0, initial=0) for offsets in lattices)
        plane = pilot * (len(self.across) > 1) + wide + np.maximum(edges + 1, first) + sum(later)
        return np.array([len(self.across) - 1, *plane])

    def window(self, width: float) -> Taps:
        """A Gaussian in the plane. A wide one skips pixels, as it only meets smooth planes."""
        width = max(width * self.spread, PILOT)
        _, y, x = gaussian_taps((0, *(width * self.sizes)))
        for taps, size in zip((y, x), self.sizes, strict=True):
            if (stride := int(width * size / 2.4)) > 1 and width > PILOT:
                taps[np.arange(len(taps)) % stride > 0] = 0
                taps /= 2 * taps.sum() - taps[0]
        return ONE, y, x

    def __call__(
        self,
        values: np.ndarray,
        valid: np.ndarray,
        scale: "Scale",
        posteriors: np.ndarray,
        slices: slice,
    ) -> np.ndarray:
        """One channel (T, Z, Y, X), filtered in the `slices` that the `posteriors` are for.

        The `values` are relative to the `scale`, and 0 where not `valid`.
        """
        narrow = self.window(PILOT)
        own, inside = values[:, slices], valid[:, slices]
        mean = own
        if len(self.across) > 1:
            mean = self._across(values, valid, scale, slices)
        pilot = local_mean(mean, inside, narrow)

        wide = self.window(WIDE)
        shares, sums = smooth(posteriors, wide), smooth(posteriors * mean, wide)
        around = sum(sums) / np.maximum(sum(shares), 1e-12)
        sums *= posteriors
        sums /= np.maximum(shares, 1e-12)
        guide = scale.levelled(pilot)
        pull = scale.levelled(sum(sums)) - guide
        guide += CLASS_PULL * pull / (1 + np.square(pull / CLASS_DOUBT))

        form = steering(guide, inside, self.sizes, self.window(EDGES), FAINT_EDGE)
        for number, one in enumerate(PASSES):
            guide = guide if number < 2 else scale.levelled(mean)
            like = guide / (one.tolerance * self.tolerance)
            mean = guided_mean(mean, like, inside, form, self._radii(one), one.steps, one.stretch)

        departure = np.square(np.clip((own - around) / scale.deviation(around), -1e3, 1e3))
        least, most = REFLECTOR
        kept = np.clip((smooth(departure * inside, narrow) - least) / (most - least), 0, 1)
        return mean + kept * (own - mean)

    def _radii(self, one: Pass) -> np.ndarray:
        return max(one.radius * self.spread, PASSES[0].radius) * self.sizes

    def _across(
        self, values: np.ndarray, valid: np.ndarray, scale: "Scale", slices: slice
    ) -> np.ndarray:
        """These slices, each averaged with those around it where they look alike."""
        depth = values.shape[1]
        guide = scale.levelled(local_mean(values, valid, self.window(PILOT)))
        guide /= SLICE_TOLERANCE * self.tolerance
        total, weight = values[:, slices].copy(), np.ones_like(values[:, slices])
        for at, z in enumerate(range(depth)[slices]):
            for other in range(max(z - len(self.across) + 1, 0), min(z + len(self.across), depth)):
                if other != z:
                    alike = np.maximum(1 - np.square(guide[:, z] - guide[:, other]), 0)
                    share = np.square(np.square(alike)) * self.across[abs(other - z)]
                    share *= valid[:, other]
                    total[:, at] += share * values[:, other]
                    weight[:, at] += share
        return total / weight


@dataclass(frozen=True)
class Scale:
    """A channel's values in units of its knee, above its origin, where float32 serves any image."""

    level: SpeckleLevel

    def relative(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.level.origin) / self.level.knee).astype(np.float32, copy=False)

    def absolute(self, relative: np.ndarray) -> np.ndarray:
        return relative * self.level.knee + self.level.origin

    def levelled(self, relative: np.ndarray) -> np.ndarray:
        """On a scale on which the speckle's deviation is 1 at any brightness."""
        return Noise(growth=self.level.growth).levelled(relative) / self.level.deviation

    def deviation(self, relative: np.ndarray) -> np.ndarray:
        """The speckle's deviation at this brightness."""
        return self.level.deviation * (1 + np.maximum(relative, 0)) ** self.level.growth
