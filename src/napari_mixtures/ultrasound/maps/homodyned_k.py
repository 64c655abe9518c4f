"""Estimate the homodyned K distribution's parameters from two log-moments of the intensity I.

The amplitude is that of a coherent echo ε plus complex Gaussian scatter whose power is Gamma
distributed, with shape α and mean 2σ²α. With k = ε / (σ√α), the statistics

    U = <log I> - log <I>        X = <I log I> / <I> - <log I>

depend on α and k alone. This is the XU estimator [1]_, with its equations solved once, on a grid.
As in the source, a pair that no distribution gives keeps its X and takes the nearest possible U.

References
----------
.. [1] Destrempes, Porée and Cloutier (2013). Estimation method of the homodyned K-distribution
       based on the mean intensity and two log-moments. SIAM Journal on Imaging Sciences 6(3).
"""

from functools import cache

import numpy as np
from scipy import ndimage, special

ALPHA_RANGE = (0.1, 100.0)
"""The range of α that is reported. Beyond 100, speckle is practically fully developed."""
X_RANGE = (0.004, 10.9)
"""The table's range of X: from a k of about 30 to the K distribution of the least α."""
ROWS = 200
"""The table's size along X. With `COLUMNS` and `NODES`, it gives α to 2%."""
COLUMNS = 64
"""The table's size along U."""
NODES = 160
"""Quadrature nodes over the Gamma distribution."""


def alpha_and_k(u: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clustering α and the coherence k for arrays of U and X. NaN gives NaN."""
    xs, least, most, inverse_alphas, ks = _table()
    row = np.interp(np.log(np.maximum(x, X_RANGE[0])), np.log(xs), np.arange(ROWS))
    # U + X/2 varies far less with X than U does, so it can be interpolated between rows.
    start, end = (np.interp(row, np.arange(ROWS), bound + xs / 2) for bound in (least, most))
    along = np.clip((u + np.clip(x, *X_RANGE) / 2 - start) / (end - start), 0, 1)
    indices = [np.nan_to_num(row), np.sqrt(np.nan_to_num(along)) * (COLUMNS - 1)]
    inverse, k = (
        ndimage.map_coordinates(table, indices, order=1, mode="nearest")
        for table in (inverse_alphas, ks)
    )
    return 1 / inverse + 0 * along, k + 0 * along


def log_moments(alpha: float, k: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """U and X, each of shape (N,), for one α and positive values of `k` (N,)."""
    logits = np.linspace(-24, 16, NODES)
    weights = special.expit(logits) * special.expit(-logits)
    weights /= weights.sum()
    scatter = np.maximum(special.gammaincinv(alpha, special.expit(logits)) / alpha, 1e-200)
    coherent = k**2 / 2
    ratio = np.minimum(coherent[:, None] / scatter, 700)
    # For a given power of scatter, the amplitude is Rice, whose log-moments have closed forms.
    logs = np.log(coherent)[:, None] + special.exp1(ratio)
    products = (coherent[:, None] + scatter) * logs + scatter * (2 - np.exp(-ratio))
    mean, mean_log = coherent + scatter @ weights, logs @ weights
    return mean_log - np.log(mean), products @ weights / mean - mean_log


@cache
def _table() -> tuple[np.ndarray, ...]:
    """The lookup table: X, the least U and the greatest U, each (ROWS,), then 1/α and k.

    The last two are (ROWS, COLUMNS). U goes from least to greatest as the square of the column.
    """
    steps = np.linspace(0, 1, ROWS // 2 + 1) ** 2  # The rows crowd at X = 1, where k leaves 0.
    xs = np.r_[X_RANGE[0] ** steps[:0:-1], (X_RANGE[1] ** steps)[np.r_[: ROWS // 2 - 1, -1]]]
    inverses, ks = 1 / np.geomspace(*ALPHA_RANGE[::-1], 96), np.geomspace(1e-9, 40, 220)
    us, log_ks = np.empty((2, ROWS, len(inverses)))
    for column, inverse in enumerate(inverses):
        u, x = (statistic[::-1] for statistic in log_moments(1 / inverse, ks))
        us[:, column] = np.interp(xs, x, u + x / 2) - xs / 2
        log_ks[:, column] = np.interp(xs, x, np.log(ks[::-1]))
    least, most = np.empty((2, ROWS))
    tables = np.empty((2, ROWS, COLUMNS))
    for row, x in enumerate(xs):
        possible = inverses > x - 1
        u, inverse, k = us[row, possible], inverses[possible], np.exp(log_ks[row, possible])
        if not possible.all():  # It starts from the K distribution, which has X = 1 + 1/α.
            alpha = 1 / (x - 1)
            first = special.digamma(alpha) - np.log(alpha) - np.euler_gamma
            u, inverse, k = np.r_[first, u], np.r_[x - 1, inverse], np.r_[0, k]
        u = np.maximum.accumulate(u)
        least[row], most[row] = u[0], u[-1] + 1e-12
        wanted = u[0] + np.ptp(u) * np.linspace(0, 1, COLUMNS) ** 2
        tables[:, row] = np.interp(wanted, u, inverse), np.interp(wanted, u, k)
    return xs, least, most, *tables
