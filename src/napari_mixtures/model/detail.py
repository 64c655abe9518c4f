"""The detail coefficient: the gradient magnitude of the posteriors, which marks class borders.

References
----------
.. [1] Vegas-Sánchez-Ferrero, Martín-Fernández and Sanches. A Gamma mixture model for IVUS imaging.
   In Multi-Modality Atherosclerosis Imaging and Diagnosis.
"""

import numpy as np

from ..engine.kernels import Taps, gaussian_taps, local_mean, window_radii


def halo(ratios: np.ndarray, width: float = 1.0) -> np.ndarray:
    """Return the reach (3,) of `detail`, in pixels along z, y and x."""
    return window_radii(_window(ratios, width)) + (ratios > 0)


def detail(posteriors: np.ndarray, ratios: np.ndarray, width: float = 1.0) -> np.ndarray:
    """Compute sqrt(Σ_k ‖∇p_k‖²), divided by its value at a step edge between two classes.

    The published coefficient divides by the image's maximum, which a block cannot know.

    Parameters
    ----------
    posteriors : ndarray, shape (K, T, Z, Y, X)
        All 0 at excluded pixels. The boundary of those does not count as an edge.
    ratios : ndarray, shape (3,)
        The finest pixel size divided by the pixel size along z, y and x; 0 for an axis of length 1.
    width : float
        Standard deviation of the Gaussian derivative, in pixels.

    Returns
    -------
    ndarray, shape (T, Z, Y, X)
        Values in [0, 1].
    """
    valid, window = posteriors.max(axis=0) > 0, _window(ratios, width)
    smoothed = local_mean(posteriors, valid, window)
    total = np.zeros(valid.shape, np.float32)
    for axis in np.flatnonzero(ratios):
        before, after = ((..., part, *[slice(None)] * (2 - axis)) for part in np.s_[:-1, 1:])
        step_response = 2 * window[axis][:2].sum() ** 2
        factors = (valid[before] & valid[after]) * np.float32(ratios[axis] / np.sqrt(step_response))
        for plane in smoothed:
            differences = (plane[after] - plane[before]) * factors
            slope = np.zeros_like(total)
            slope[before] = differences
            slope[after] += differences
            total += np.square(slope, out=slope)
    return np.minimum(np.sqrt(total), 1)


def _window(ratios: np.ndarray, width: float) -> Taps:
    """Return a Gaussian kernel along y and x only, so that a slice needs just its neighbours."""
    return gaussian_taps((0, *(width * ratios[1:])))
