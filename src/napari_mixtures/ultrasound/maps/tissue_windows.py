"""Means in a window over the pixels that lie in the same tissue as its centre."""

from collections.abc import Sequence

import numpy as np

from ...engine.kernels import Taps, smooth

MIN_TISSUE_SHARE = 0.05
"""If a tissue fills less of a window than this, the window's other pixels make up the difference.
"""


def tissue_means(
    terms: np.ndarray, valid: np.ndarray, shares: Sequence[np.ndarray], window: Taps
) -> np.ndarray:
    """Local means in which each pixel is weighted by its posterior for the central pixel's tissue.

    Parameters
    ----------
    terms : ndarray of shape (N, T, Z, Y, X)
    valid : bool ndarray of shape (T, Z, Y, X)
    shares : sequence of ndarray of shape (T, Z, Y, X)
        Each tissue's posterior or mask. With none, the window is a plain sliding one.
    window : Taps

    Returns
    -------
    float32 ndarray of shape (N, T, Z, Y, X)
        NaN where not `valid`.
    """
    weighted = np.concatenate([valid[None], terms * valid], dtype=np.float32)
    sums = unweighted = smooth(weighted, window)
    if len(shares):
        sums, highest = np.zeros_like(unweighted), np.zeros(valid.shape, np.float32)
        for share in shares:
            if (likeliest := share > highest).any():
                np.copyto(sums, smooth(weighted * share, window), where=likeliest)
                np.maximum(highest, share, out=highest)
        tissue_share = sums[0] / np.maximum(unweighted[0], 1e-30)
        sums += np.maximum(MIN_TISSUE_SHARE - tissue_share, 0) * unweighted
    return np.divide(sums[1:], sums[0], np.full_like(sums[1:], np.nan), where=valid)
