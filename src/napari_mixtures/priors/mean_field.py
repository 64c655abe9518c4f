"""A fixed number of mean-field sweeps of a Potts model, so that the halo is known."""

from dataclasses import dataclass

import numpy as np

from ..engine.jit import kernel
from ..engine.kernels import ONE, RUN, Taps, reach, smooth
from ..engine.sweeps import swept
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
        valid, forced, pooled = evidence.block.valid, evidence.forced, reach(self.pool).any()
        energy = np.require(evidence.log_likelihoods(), np.float32, ("C", "W"))
        _hold(energy.reshape(len(energy), -1), np.float32(self.strongest), np.float32(self.temper))
        if pooled:
            energy *= valid if forced is None else valid & (forced < 0)
            energy = smooth(energy, self.pool)
        energy += (self.trust * evidence.log_priors).astype(np.float32)
        shares = [1 - self.across] * (self.sweeps - 1) + [(1 - self.across) * self.confidence]
        within = [self._scaled(share)[1] for share in shares]
        sides = self._scaled(self.across / 2)[1] if self.across else None
        energy = force(energy, forced)
        return swept(energy, valid, slices, within, self.window[2], sides, self.confidence)

    def _scaled(self, share: float) -> Taps:
        return ONE, self.window[1] * np.float32(self.beta * share), self.window[2]


@kernel
def _hold(energy: np.ndarray, strongest: float, temper: float) -> None:
    """Count each column (K, N) from its highest, down to `strongest` below, and scale it."""
    peak = np.empty(RUN, np.float32)
    for start in range(0, energy.shape[1], RUN):
        peak[:] = -np.inf
        for k in range(len(energy)):
            row = energy[k, start : start + RUN]
            for n in range(len(row)):
                peak[n] = peak[n] if peak[n] > row[n] else row[n]
        for k in range(len(energy)):
            row = energy[k, start : start + RUN]
            for n in range(len(row)):
                x = row[n] - peak[n]
                row[n] = (x if x > -strongest else -strongest) * temper
