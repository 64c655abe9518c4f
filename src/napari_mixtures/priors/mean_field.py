"""A fixed number of mean-field sweeps of a Potts model, so that the halo is known."""

from dataclasses import dataclass

import numpy as np

from ..engine.kernels import ONE, Taps, reach, smooth, softmax
from .base import Evidence, force


@dataclass(frozen=True, eq=False)
class MeanField:
    """Sweeps of p ← softmax(evidence + `beta` · the mean of p in a `window`).

    The slices on either side are consulted once, before the sweeps, so a plane needs only its two
    neighbours. `trust` scales the classes' log priors. A pixel's evidence is held to `strongest`,
    scaled by `temper`, and averaged in the plane over the `pool` window. The last
    sweep's log-odds are multiplied by `confidence`, which changes no label.
    """

    window: Taps
    beta: float
    trust: float
    strongest: float
    temper: float
    sweeps: int
    pool: Taps = (ONE, ONE, ONE)
    confidence: float = 1.0

    @property
    def across(self) -> float:
        """The share of the neighbourhood that lies in the slices on either side."""
        return min(1 - float(self.window[0][0]), 2 / 3)

    @property
    def halo(self) -> np.ndarray:
        within = self.sweeps * reach(self._scaled(1))
        return reach(self.pool) + within + [self.across > 0, 0, 0]

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        energy, valid, forced = evidence.log_likelihoods(), evidence.block.valid, evidence.forced
        energy -= energy.max(axis=0)
        np.maximum(energy, -self.strongest, out=energy)
        energy *= self.temper
        if reach(self.pool).any():
            energy *= valid if forced is None else valid & (forced < 0)
            energy = smooth(energy, self.pool)
        energy += (self.trust * evidence.log_priors).astype(np.float32)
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
        energy, within = np.ascontiguousarray(energy), self._scaled(1 - self.across)
        for left in range(self.sweeps, 0, -1):
            if left == 1 and self.confidence != 1:
                energy = energy * np.float32(self.confidence)
                within = self._scaled((1 - self.across) * self.confidence)
            spare, posteriors = (
                posteriors,
                softmax(energy, valid, smooth(posteriors, within, spare)),
            )
        return posteriors

    def _scaled(self, share: float) -> Taps:
        return ONE, self.window[1] * np.float32(self.beta * share), self.window[2]
