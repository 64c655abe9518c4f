"""Mean-field inference in a Potts Markov random field.

The number of iterations is fixed, so a posterior depends only on pixels within a known halo.

References
----------
.. [1] Zhang (1992). The mean field theory in EM procedures for Markov random fields.
"""

from dataclasses import dataclass

import numpy as np

from ..engine.jit import kernel
from ..engine.kernels import IDENTITY_TAPS, SOFTMAX_RUN, Taps, smooth, window_radii
from ..engine.sweeps import mean_field_sweeps
from .base import Evidence, clamp_labels


@dataclass(frozen=True, eq=False)
class MeanField:
    """Iterations of p ← softmax(log-likelihood + log prior + `beta` · local mean of p).

    The iterations run within each slice. The two adjacent slices contribute once, beforehand, so
    that one slice of the result needs only three of the image.

    Attributes
    ----------
    window : Taps
        The separable kernel of the local mean, along z, y and x.
    beta : float
        The log-odds that a class gains from a neighbourhood wholly of that class.
    prior_weight : float
        The factor on the log class priors.
    max_log_odds : float
        The cap on a pixel's log-likelihood ratios, applied before `temper`.
    temper : float
        The factor on the log-likelihoods.
    sweeps : int
        The number of iterations.
    pool : Taps
        A kernel that smooths the log-likelihoods before the iterations.
    confidence : float
        The factor on the final log-odds: an inverse temperature. It changes no label here.
    """

    window: Taps
    beta: float
    prior_weight: float
    max_log_odds: float
    temper: float
    sweeps: int
    pool: Taps = (IDENTITY_TAPS, IDENTITY_TAPS, IDENTITY_TAPS)
    confidence: float = 1.0

    @property
    def z_share(self) -> float:
        """The fraction of the neighbourhood's weight that lies in the two adjacent slices."""
        return min(1 - float(self.window[0][0]), 2 / 3)

    @property
    def halo(self) -> np.ndarray:
        """How far (3,) evidence can affect a posterior, in pixels along z, y and x."""
        within = self.sweeps * window_radii(self._in_plane_window(1))
        return window_radii(self.pool) + within + [self.z_share > 0, 0, 0]

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        """Return float32 posteriors (K, T, Z, Y, X) for these z `slices`, 0 at invalid pixels."""
        valid, fixed_labels, is_pooled = (
            evidence.block.valid,
            evidence.fixed_labels,
            window_radii(self.pool).any(),
        )
        energy = np.require(evidence.log_likelihoods(), np.float32, ("C", "W"))
        _cap_log_odds(
            energy.reshape(len(energy), -1), np.float32(self.max_log_odds), np.float32(self.temper)
        )
        if is_pooled:
            energy *= valid if fixed_labels is None else valid & (fixed_labels < 0)
            energy = smooth(energy, self.pool)
        energy += (self.prior_weight * evidence.log_priors).astype(np.float32)
        shares = [1 - self.z_share] * (self.sweeps - 1) + [(1 - self.z_share) * self.confidence]
        sweep_taps = [self._in_plane_window(share)[1] for share in shares]
        adjacent_taps = self._in_plane_window(self.z_share / 2)[1] if self.z_share else None
        energy = clamp_labels(energy, fixed_labels)
        return mean_field_sweeps(
            energy, valid, slices, sweep_taps, self.window[2], adjacent_taps, self.confidence
        )

    def _in_plane_window(self, share: float) -> Taps:
        """Return the window along y and x, multiplied by `beta` · `share`."""
        return IDENTITY_TAPS, self.window[1] * np.float32(self.beta * share), self.window[2]


@kernel
def _cap_log_odds(energy: np.ndarray, max_log_odds: float, temper: float) -> None:
    """Replace `energy` (K, N) by temper · max(energy - its column's maximum, -max_log_odds)."""
    peak = np.empty(SOFTMAX_RUN, np.float32)
    for start in range(0, energy.shape[1], SOFTMAX_RUN):
        peak[:] = -np.inf
        for k in range(len(energy)):
            row = energy[k, start : start + SOFTMAX_RUN]
            for n in range(len(row)):
                peak[n] = peak[n] if peak[n] > row[n] else row[n]
        for k in range(len(energy)):
            row = energy[k, start : start + SOFTMAX_RUN]
            for n in range(len(row)):
                x = row[n] - peak[n]
                row[n] = (x if x > -max_log_odds else -max_log_odds) * temper
