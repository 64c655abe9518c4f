"""The default spatial prior: a fixed number of mean-field Potts sweeps, so the halo is known."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..engine.kernels import ONE, Taps, box_taps, gaussian_taps, reach, smooth, softmax
from ..engine.windows import WHITE, remaining, widths
from .forcing import force

SWEEPS = 5
BETA = 7.0
"""The log-odds that a neighbourhood wholly of one class gives to that class."""
NEAREST = 0.8
"""The neighbourhood's width in pixels where there is no noise to average."""
STRONGEST = (4.0, 20.0)
"""The most log-odds that a pixel's own values count for, in a very noisy image and a clean one."""
PAINTED_BETA, PAINTED_RADIUS, PAINTED_SWEEPS = 8.0, 4, 4
PAINTED_TEMPER, PAINTED_STRONGEST = 0.3, 5.0
"""Texture's features overlap, so their joint likelihood is overconfident."""


@dataclass(frozen=True, eq=False)
class Potts:
    """Evidence is pooled in the `pool` window, and classes spread through the `window`.

    Both lie in a plane. The slices on either side have a share `across` of the neighbourhood, and
    are consulted once, before the sweeps, so a plane needs only its two neighbours. `trust`
    scales the classes' log priors. A pixel's evidence is held to `strongest`, and scaled by
    `temper`, since the pixels of one grain of speckle all say the same thing.
    """

    pool: Taps
    window: Taps
    across: float
    beta: float
    trust: float
    strongest: float
    temper: float
    sweeps: int = SWEEPS

    @classmethod
    def of(cls, prior: "SpatialPrior", ratios: np.ndarray, textured: bool = False) -> Self:
        """Where classes are `textured`, neighbours repeat each other's errors, so reach further."""
        scale = np.sqrt(max(prior.strength, 1)) * prior.width
        pool, spread = (1.0, 2.0) if textured else (0.3, 0.5)
        nearest = NEAREST * np.sqrt(max(prior.strength, 1))
        z, y, x = gaussian_taps(widths(np.hypot(nearest, spread * scale), prior.grain, ratios))
        pooled = widths(pool * scale * min(prior.strength, 1), prior.grain, ratios)
        weak = min(prior.strength, 1)
        left = float(remaining(prior.width * weak, prior.grain, ratios))
        area = float(np.prod(np.hypot(prior.grain[1:], WHITE) / WHITE))
        return cls(
            pool=gaussian_taps((0, *pooled[1:])),
            window=(ONE, y, x),
            across=min(1 - float(z[0]), 2 / 3),
            beta=BETA * weak,
            # A class's prior counts once for each independent look at a region, not once a pixel.
            # In full it would erode the small classes of a noisy image.
            trust=left,
            strongest=float(np.interp(left, (0, 1), STRONGEST)),
            temper=area ** (-0.25 * weak),
        )

    @classmethod
    def for_texture(cls, strength: float, ratios: np.ndarray) -> Self:
        """For a painted model, whose features have pooled the evidence already."""
        radii = np.round(PAINTED_RADIUS * np.sqrt(max(strength, 1)) * ratios).astype(int)
        z, y, x = box_taps(radii.tolist())
        return cls(
            pool=(ONE, ONE, ONE),
            window=(ONE, y, x),
            across=min(1 - float(z[0]), 2 / 3),
            beta=PAINTED_BETA * min(strength, 1),
            trust=PAINTED_TEMPER,
            strongest=PAINTED_STRONGEST / PAINTED_TEMPER,
            temper=PAINTED_TEMPER,
            sweeps=PAINTED_SWEEPS,
        )

    @property
    def halo(self) -> np.ndarray:
        return reach(self.pool) + self.sweeps * reach(self.window) + [self.across > 0, 0, 0]

    def posteriors(
        self,
        likelihoods: np.ndarray,
        log_priors: np.ndarray,
        valid: np.ndarray,
        forced: np.ndarray | None = None,
        slices: slice = slice(None),
    ) -> np.ndarray:
        """Posteriors (K, T, Z, Y, X) for these `slices`. The `likelihoods` are written over."""
        energy = likelihoods
        energy -= energy.max(axis=0)
        np.maximum(energy, -self.strongest, out=energy)
        energy *= self.temper
        if reach(self.pool).any():
            energy *= valid if forced is None else valid & (forced < 0)
            energy = smooth(energy, self.pool)
        energy += (self.trust * log_priors).astype(np.float32)[:, None, None, None, None]
        alone = softmax(force(energy, forced), valid)
        posteriors, valid = np.ascontiguousarray(alone[:, :, slices]), valid[:, slices]
        # Two arrays take turns, since fresh memory of a tile's size costs as much as a sweep.
        spare, energy = np.empty_like(posteriors), energy[:, :, slices]
        if self.across:
            depth = alone.shape[2]
            for at, z in enumerate(range(depth)[slices]):
                before, after = (alone[:, :, i] if 0 <= i < depth else 0 for i in (z - 1, z + 1))
                np.add(before, after, out=spare[:, :, at])
            sides = smooth(spare, self._scaled(self.across / 2))
            energy = np.add(sides, energy, out=sides)
        energy = np.ascontiguousarray(energy)
        within = self._scaled(1 - self.across)
        for _ in range(self.sweeps):
            posteriors, spare = (
                softmax(energy, valid, smooth(posteriors, within, spare)),
                posteriors,
            )
        return posteriors

    def _scaled(self, share: float) -> Taps:
        return ONE, self.window[1] * np.float32(self.beta * share), self.window[2]


@dataclass(frozen=True)
class SpatialPrior:
    """How neighbours bear on a pixel's class.

    `kind` is "potts" or "contextual", and `strength` scales it: 0 turns it off. `width` is that
    of the window that averages the noise down far enough to tell classes apart, in pixels along
    the finest axis. `grain` is the noise's, in pixels along z, y and x.
    """

    kind: str = "potts"
    strength: float = 1.0
    width: float = 0.0
    grain: tuple[float, float, float] = (0.0, 0.0, 0.0)
