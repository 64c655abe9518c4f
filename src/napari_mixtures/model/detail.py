"""The detail coefficient: how fast the posteriors change, as a share of an ideal edge's."""

import numpy as np

from ..engine.kernels import Taps, gaussian_taps, local_mean, reach


def halo(ratios: np.ndarray, width: float = 1.0) -> np.ndarray:
    return reach(_window(ratios, width)) + (ratios > 0)


def detail(posteriors: np.ndarray, ratios: np.ndarray, width: float = 1.0) -> np.ndarray:
    """sqrt(Σ‖∇p_k‖²) in [0, 1], (T, Z, Y, X), with derivatives of a Gaussian of this `width`.

    The scale is that of a step between two classes, since an image's own maximum is not local.
    The edge of what is left out, where all posteriors are 0, is no detail.
    """
    valid, window = posteriors.max(axis=0) > 0, _window(ratios, width)
    smoothed = local_mean(posteriors, valid, window)
    total = np.zeros(valid.shape, np.float32)
    for axis in np.flatnonzero(ratios):
        before, after = ((..., part, *[slice(None)] * (2 - axis)) for part in np.s_[:-1, 1:])
        ideal = 2 * window[axis][:2].sum() ** 2
        joined = (valid[before] & valid[after]) * np.float32(ratios[axis] / np.sqrt(ideal))
        for plane in smoothed:
            steps = (plane[after] - plane[before]) * joined
            slope = np.zeros_like(total)
            slope[before] = steps
            slope[after] += steps
            total += np.square(slope, out=slope)
    return np.minimum(np.sqrt(total), 1)


def _window(ratios: np.ndarray, width: float) -> Taps:
    """Smoothing stays in the plane, so that a plane needs only its two neighbours."""
    return gaussian_taps((0, *(width * ratios[1:])))
