"""Means in a window over the pixels that lie in the same tissue as its centre."""

from collections.abc import Sequence

import numpy as np

from ...engine.kernels import Taps, smooth

FEWEST = 0.05
"""A tissue that fills less of a window is too small to judge, and is made up to this share with
the pixels around it."""


def tissue_means(
    terms: np.ndarray, valid: np.ndarray, shares: Sequence[np.ndarray], window: Taps
) -> np.ndarray:
    """The local means of `terms` (N, T, Z, Y, X), and NaN where not `valid`.

    Each pixel is weighed by its share of the centre's likeliest tissue. With no `shares`, this is
    a plain sliding window.
    """
    counted = np.concatenate([valid[None], terms * valid], dtype=np.float32)
    sums = plain = smooth(counted, window)
    if len(shares):
        sums, best = np.zeros_like(plain), np.zeros(valid.shape, np.float32)
        for share in shares:
            if (likeliest := share > best).any():
                np.copyto(sums, smooth(counted * share, window), where=likeliest)
                np.maximum(best, share, out=best)
        sums += np.maximum(FEWEST - sums[0] / np.maximum(plain[0], 1e-30), 0) * plain
    return np.divide(sums[1:], sums[0], np.full_like(sums[1:], np.nan), where=valid)
