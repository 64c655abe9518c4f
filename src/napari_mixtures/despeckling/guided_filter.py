"""The default speckle filter: means that keep to a pixel's own tissue and follow its edges.

Lengths are in grains and differences in deviations of the speckle, both as measured, so that one
set of constants serves every image. They come from a search for the least squared error on
simulated vessels, photographs, cysts and layered tissue: as envelopes, and as a scanner shows them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..engine.kernels import Taps, gaussian_taps, local_mean, reach, smooth
from ..model.speckle_levels import GrainField, Speckle
from . import grain_field, not_speckle
from .guided_mean import graded_neighbours, guided_mean, steering
from .speckle_scale import FINE, Scale, grain_sizes, window


class Pass(NamedTuple):
    """A `guided_mean`, in which neighbours that differ by `tolerance` have no weight."""

    radius: float
    pairs: int
    tolerance: float
    stretch: float


class Restoring(NamedTuple):
    """How an earlier pass's detail is put back: by a Wiener gain, from its energy in a `window`.

    `speckle` is the most of that energy that speckle explains. `least` is the gain for an image
    that is all anatomy.
    """

    window: float
    speckle: float
    least: float


BOLDNESS = (0.92, 1.16)
"""Tolerances are scaled by the first for white speckle, which hides little detail, and by the
second for a `COARSE` grain."""
COARSE = 1.5
"""In pixels, along the grain's diagonal."""
PILOT = 2.0
"""The window of the first estimate."""
WIDE = 4.6
"""The window of the mean around a pixel, which is class-conditional if classes were painted."""
PULL = 0.5
"""The share of the way that the pilot moves towards that mean."""
DOUBT = 3.5
"""It moves less if the mean is this far away, as the pixel is then of another tissue."""
EDGES = 6.6
"""The window in which an edge's direction is found."""
FAINT_EDGE = 0.2
"""The squared slope of an edge that is half believed."""
PASSES = (
    Pass(radius=5.0, pairs=14, tolerance=7.5, stretch=26.0),
    Pass(radius=17.0, pairs=32, tolerance=5.6, stretch=16.0),
    Pass(radius=57.0, pairs=48, tolerance=2.8, stretch=6.0),
    Pass(radius=8.0, pairs=18, tolerance=2.6, stretch=5.0),
)
"""The first two follow the pilot, and the others the pass before. A wide pass can skip pixels, as
its input is smooth. The last softens the small steps that would look like a poster's."""
FIRST_SAY = 0.3
"""The first pass's part in the guide of the second."""
SHRINKING = 1.1
"""The later passes' radii go as this power of the speckle's share, since anatomy is the rest."""
RESTORING = (Restoring(1.5, 8.0, 0.45), Restoring(3.0, 1.5, 0.6))
"""For the first pass and the second."""
HOLLOW = 1.5
"""A pixel comes to lie in a hollow between this far below the mean around it, and twice as far."""
FLOOR = 2.0
"""The window in which a hollow keeps its mean."""
ROOMY = 0.2
"""A hollow that fills less of that window is a null of the speckle. Twice as much counts fully."""
SLICES = 2
"""A plane borrows from at most this many slices on either side, so that a plane is cheap."""
SLICE_TOLERANCE = 8.0


@dataclass(frozen=True, eq=False)
class SpeckleFilter:
    """`sizes` is the usual grain along y and x in pixels, and `across` the window along z.

    `share` is the speckle's, and `tolerance` scales every difference that counts as an edge.
    """

    sizes: np.ndarray
    across: np.ndarray
    field: GrainField | None
    share: float
    tolerance: float

    @classmethod
    def of(cls, speckle: Speckle, ratios: np.ndarray, strength: float = 1.0) -> Self:
        sizes = grain_sizes(speckle.grain, ratios) * strength**0.5
        across = gaussian_taps((FINE * sizes[0], 0, 0))[0][: SLICES + 1]
        coarse = float(np.clip(np.hypot(*speckle.grain[1:]) / COARSE, 0, 1))
        bolder = float(np.interp(coarse, (0, 1), BOLDNESS)) ** speckle.share
        tolerance = bolder * strength**0.5
        return cls(sizes[1:], across / across[0], speckle.field, speckle.share, tolerance)

    @property
    def halo(self) -> np.ndarray:
        """How far the output depends on the values and on the posteriors."""
        fine, pilot, wide, edges = (reach(self._window(w))[1:] for w in (FINE, PILOT, WIDE, EDGES))
        varied, first, *later = (np.abs(one[1]).max(axis=0, initial=0) for one in self._neighbours)
        pilot = fine + np.maximum(pilot, varied)
        kept = not_speckle.halo(self.sizes, fine + wide)
        plane = np.maximum(np.maximum(fine + wide, pilot) + edges + 1, kept + first) + sum(later)
        plane += sum(reach(self._window(one.window))[1:] for one in RESTORING)
        plane += reach(self._window(FLOOR))[1:]
        return np.array([len(self.across) - 1, *(plane + fine * (len(self.across) > 1))])

    def __call__(
        self,
        values: np.ndarray,
        valid: np.ndarray,
        scale: Scale,
        posteriors: np.ndarray | None,
        slices: slice,
        corner: tuple[int, ...],
    ) -> np.ndarray:
        """One channel (T, Z, Y, X), filtered in the `slices` that any `posteriors` are for.

        The `values` are relative to the `scale`, and 0 where not `valid`. `corner` is the first
        pixel's row and column in the scan.
        """
        own, inside = values[:, slices], valid[:, slices]
        mean = self._across(values, valid, scale, slices) if len(self.across) > 1 else own
        metric = grain_field.metric(self.field, corner, own.shape[-2:])
        fine = local_mean(mean, inside, self._window(FINE))
        around = local_mean(fine, inside, self._window(WIDE))
        kept = not_speckle.kept(own, fine, around, inside, scale, self.sizes, self.share)
        context = surroundings = scale.levelled(around)
        if posteriors is not None:
            context = scale.levelled(self._class_means(mean, posteriors))

        pilot = scale.levelled(self._pilot(mean, inside, metric))
        pull = context - pilot
        guide = pilot + PULL * pull / (1 + np.square(pull / DOUBT))
        form = steering(guide, inside, self.sizes, metric, self._window(EDGES), FAINT_EDGE)
        tissue, stages = inside & (kept < 1), list[tuple[np.ndarray, np.ndarray]]()
        for one, neighbours in zip(PASSES, self._neighbours[1:], strict=True):
            like = guide / (one.tolerance * self.tolerance)
            mean = guided_mean(mean, like, tissue, metric, form, one.stretch, *neighbours)
            level = scale.levelled(mean)
            guide = level if stages else guide + FIRST_SAY * (level - guide)
            stages.append((mean, level))
        for stage, restoring in reversed(list(zip(stages, RESTORING, strict=False))):
            lost = stage[1] - level
            gain = self._gain(np.square(lost * tissue), restoring)
            mean, level = mean + gain * (stage[0] - mean), level + gain * lost
        mean = self._as_dark(mean, own, (surroundings - level) * tissue)
        return kept * own + (1 - kept) * mean

    def _window(self, width: float) -> Taps:
        return window(width, self.sizes)

    @cached_property
    def _neighbours(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The radii, offsets and areas for a pilot that follows the field, and for each pass."""
        room, least = grain_field.room(self.field), PASSES[0].radius
        # The bell of a guided mean has the deviation of a Gaussian √12 times narrower.
        wanted = [(3 * PILOT, PASSES[0].pairs)]
        wanted += [(max(one.radius * self.share**SHRINKING, least), one.pairs) for one in PASSES]
        # The widest pass spans many grains of any size, so it is not stretched.
        widest = max(radius for radius, _ in wanted)
        found = []
        for radius, pairs in wanted:
            radii = radius * self.sizes
            own = min(room, widest / radius)
            found.append((radii, *graded_neighbours(radii, pairs, own)))
        return found

    def _pilot(self, mean: np.ndarray, valid: np.ndarray, metric: np.ndarray) -> np.ndarray:
        half = local_mean(mean, valid, self._window(PILOT / 2))
        if self.field is None:
            return local_mean(half, valid, self._window(PILOT * 3**0.5 / 2))
        flat = np.zeros((3, *half.shape), np.float32)
        return guided_mean(half, flat[0], valid, metric, flat, 0, *self._neighbours[0])

    def _class_means(self, values: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """E = Σ p_k E_k, where E_k is the local mean of class k."""
        shares, sums = (
            smooth(smooth(one, self._window(FINE)), self._window(WIDE))
            for one in (posteriors, posteriors * values)
        )
        return np.asarray(sum(posteriors * sums / np.maximum(shares, 1e-12)))

    def _gain(self, squares: np.ndarray, restoring: Restoring) -> np.ndarray:
        energy = smooth(squares, self._window(restoring.window))
        explained = restoring.speckle * self.share**0.5 * self.tolerance**2
        least = min(restoring.least * (1 - self.share) / self.tolerance, 1)
        return np.maximum(1 - explained / np.maximum(energy, explained), least)

    def _as_dark(self, mean: np.ndarray, own: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """The `mean`, lowered to that of the pixels' `own` values where it lies in a hollow.

        A little of a bright wall is a great deal in a cyst, and every pass lets in a little.
        """
        hollow = np.clip(depth / HOLLOW - 1, 0, 1)
        excess = hollow * (1 - (1 + own) / (1 + np.maximum(mean, 0)))
        total, weight = (smooth(one, self._window(FLOOR)) for one in (excess, hollow))
        hollow *= np.clip(weight / ROOMY - 1, 0, 1)
        lowered = mean - hollow * np.maximum(total / np.maximum(weight, 1e-6), 0) * (1 + mean)
        return np.maximum(lowered, np.minimum(mean, 0))

    def _across(
        self, values: np.ndarray, valid: np.ndarray, scale: Scale, slices: slice
    ) -> np.ndarray:
        """These slices, each averaged with those around it where they look alike."""
        depth = values.shape[1]
        guide = scale.levelled(local_mean(values, valid, self._window(FINE)))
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
