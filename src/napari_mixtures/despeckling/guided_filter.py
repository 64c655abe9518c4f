"""The default speckle filter: means that keep to a pixel's own tissue and follow its edges.

Lengths are in grains and differences in deviations of the speckle, both as measured, so that one
set of constants serves every image. They were chosen on simulated vessels and photographs, as
envelopes and log-compressed.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..data.noise import Noise
from ..engine.kernels import ONE, Taps, gaussian_taps, local_mean, reach, smooth
from ..model.speckle_levels import Speckle, SpeckleLevel
from ..prepare.overlay import RUN, strokes
from .guided_mean import APART, guided_mean, neighbours, steering


class Pass(NamedTuple):
    """A `guided_mean`, in which neighbours that differ by `tolerance` have no weight."""

    radius: float
    pairs: int
    tolerance: float
    stretch: float


PIXEL = 0.7
"""The grain that white speckle is taken to have, in pixels."""
LONGEST = np.array([1, 6, 6])
"""Along z, y and x, no grain is longer in space than this many times that along the finest axis."""
FULL_CONTRAST = 0.22
"""Speckle with less contrast has been weakened by the scanner, and narrower windows suffice."""
PILOT = 1.2
"""The window of the first estimate. Speckle's deviation is that which this window leaves."""
WIDE = 2.6
"""The window of the class-conditional means."""
CLASS_PULL, CLASS_DOUBT = 0.8, 3.5
"""The pilot moves towards the class-conditional mean, but not if that is `CLASS_DOUBT` away: the
pixel is then of a tissue that has no class."""
EDGES, FAINT_EDGE = 5.5, 0.5
"""The window in which an edge's direction is found, and the squared slope of one half believed."""
PASSES = (
    Pass(radius=3.5, pairs=14, tolerance=14.0, stretch=6.0),
    Pass(radius=12.0, pairs=32, tolerance=8.5, stretch=20.0),
    Pass(radius=38.0, pairs=48, tolerance=4.0, stretch=8.0),
    Pass(radius=6.5, pairs=18, tolerance=5.0, stretch=3.0),
)
"""The first two follow the pilot, and the others the pass before. A wide pass can skip pixels, as
its input is smooth. The last softens the small steps that would look like a poster's."""
RING, PROUD = 9.0, 6.0
"""A point reflector, such as a wire, stands `PROUD` of everything on a `RING` around it."""
DRAWN = (70.0, 200.0)
"""Between these mean squared departures from the wide mean, pixels go from being filtered to being
kept. Speckle alone gives about 6, and lettering gives hundreds."""
FAINTEST_LINE = 10.0
"""In knees: about half the median brightness."""
SLICES, SLICE_TOLERANCE = 2, 8.0
"""A plane borrows from at most this many slices on either side, so that a plane is cheap."""


@dataclass(frozen=True)
class Scale:
    """A channel's values in knees above its origin, where float32 serves any image."""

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


@dataclass(frozen=True, eq=False)
class SpeckleFilter:
    """`sizes` is the grain along y and x in pixels, and `across` the window along z.

    `spread` scales the wider passes, and `tolerance` every difference that counts as an edge.
    """

    sizes: np.ndarray
    across: np.ndarray
    spread: float
    tolerance: float

    @classmethod
    def of(cls, speckle: Speckle, ratios: np.ndarray, strength: float = 1.0) -> Self:
        sizes = np.hypot(speckle.grain, PIXEL * ratios)
        # Along a coarse axis, anatomy that changes from pixel to pixel would pass for a grain.
        sizes = np.minimum(sizes, ratios * sizes[ratios.argmax()] * LONGEST) * strength**0.5
        across = gaussian_taps((PILOT * sizes[0], 0, 0))[0][: SLICES + 1]
        spread = float(np.clip(speckle.contrast / FULL_CONTRAST, 0.3, 1)) ** 0.75
        return cls(sizes[1:], across / across[0], spread, strength**0.5)

    @property
    def halo(self) -> np.ndarray:
        """How far the output depends on the values and on the posteriors."""
        pilot, wide, edges = (reach(self.window(width))[1:] for width in (PILOT, WIDE, EDGES))
        used = (neighbours(self._radii(one), one.pairs) for one in PASSES)
        first, *later = (np.abs(offsets).max(axis=0, initial=0) for offsets in used)
        kept = np.maximum(pilot + self._ring.max(axis=0), np.maximum(wide, RUN)) + pilot
        plane = np.maximum(wide + edges + 1, kept + first) + sum(later)
        return np.array([len(self.across) - 1, *(plane + pilot * (len(self.across) > 1))])

    def window(self, width: float) -> Taps:
        """A Gaussian in the plane. A wide one skips pixels, as it only meets smooth planes."""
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
        scale: Scale,
        posteriors: np.ndarray,
        slices: slice,
    ) -> np.ndarray:
        """One channel (T, Z, Y, X), filtered in the `slices` that the `posteriors` are for.

        The `values` are relative to the `scale`, and 0 where not `valid`.
        """
        own, inside = values[:, slices], valid[:, slices]
        mean = self._across(values, valid, scale, slices) if len(self.across) > 1 else own
        pilot = scale.levelled(local_mean(mean, inside, self.window(PILOT)))

        shares, sums = (smooth(one, self.window(WIDE)) for one in (posteriors, posteriors * mean))
        around = sum(sums) / np.maximum(sum(shares), 1e-12)
        sums *= posteriors
        sums /= np.maximum(shares, 1e-12)
        pull = scale.levelled(np.asarray(sum(sums))) - pilot
        guide = pilot + CLASS_PULL * pull / (1 + np.square(pull / CLASS_DOUBT))
        form = steering(guide, inside, self.sizes, self.window(EDGES), FAINT_EDGE)

        kept = self._kept(own, pilot, (own - around) / scale.deviation(around), inside)
        tissue = inside & (kept < 1)
        for number, one in enumerate(PASSES):
            guide = guide if number < 2 else scale.levelled(mean)
            like = guide / (one.tolerance * self.tolerance)
            mean = guided_mean(mean, like, tissue, form, self._radii(one), one.pairs, one.stretch)
        return kept * own + (1 - kept) * mean

    def _radii(self, one: Pass) -> np.ndarray:
        return max(one.radius * self.spread, PASSES[0].radius) * self.sizes

    @property
    def _ring(self) -> np.ndarray:
        """Offsets (N, 2) along y and x, close enough together that no line slips between them."""
        angles = np.arange(16) * np.pi / 8
        circle = np.transpose([np.sin(angles), np.cos(angles)])
        return np.rint(circle * RING * self.sizes).astype(int)

    def _kept(
        self, own: np.ndarray, pilot: np.ndarray, departure: np.ndarray, valid: np.ndarray
    ) -> np.ndarray:
        """1 on and around what is no speckle and would be smeared: reflectors and lettering."""
        (height, width), (top, left) = pilot.shape[-2:], self._ring.max(axis=0)
        margins = ((0, 0), (0, 0), (top, top), (left, left))
        padded = np.pad(np.where(valid, pilot, -APART), margins, constant_values=-APART)
        highest = np.full_like(pilot, -APART)
        for y, x in np.add(self._ring, (top, left)):
            np.maximum(highest, padded[..., y : y + height, x : x + width], out=highest)
        proud = np.clip(pilot - highest - PROUD, 0, 1) * (highest > -APART)
        least, most = DRAWN
        drawn = strokes(own, FAINTEST_LINE).astype(np.float32)
        # A reflector counts for so much that its skirts are kept, and a stroke for its letter.
        score = np.square(np.clip(departure, -1e3, 1e3)) + (20 * proud + 2 * drawn) * most
        share = (smooth(score * valid, self.window(PILOT)) - least) / (most - least)
        return np.clip(share, drawn, 1)

    def _across(
        self, values: np.ndarray, valid: np.ndarray, scale: Scale, slices: slice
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
