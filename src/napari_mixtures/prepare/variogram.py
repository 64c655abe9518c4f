"""Estimate an image's noise: its variance, its grain, and how it grows with brightness.

The estimates come from variograms in small windows. A variogram is half the mean squared difference
between two pixels, as a function of the lag between them. Noise makes it rise to a plateau, the
sill, at the size of the noise's grain. Anatomy keeps it rising, so the windows with the flattest
variograms are used.

References
----------
.. [1] Cressie (1993). Statistics for Spatial Data, chapter 2.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..data.block import Block
from ..data.noise import WHITE_NOISE_SIGMA, Noise
from ..data.spread import thinned
from ..features.speckle_grain import fit_gaussian_grain

LAGS = (1, 2, 3, 4, 6, 8)
"""In pixels."""


@dataclass(frozen=True)
class VariogramParameters:
    """Tuned values of `measure_noise`. One with no stated origin is empirical.

    A pair is the two ends of a linear ramp, over which a weight goes from 0 to 1.
    """

    window: int = 16
    """In pixels: a window's side. It is halved if the image has fewer than 16 such windows."""
    max_windows: int = 512
    """The most windows that are measured."""
    flat_share: float = 0.4
    """The share of the windows, those with the flattest variograms, that are taken to hold no edge.
    """
    sill_ratio: float = 1.15
    """At a sill, doubling the lag multiplies the flattest windows' variogram by less than this."""
    sill_ratio_with_edges: float = 1.35
    """At a sill, doubling the lag multiplies the median window's variogram by less than this."""
    coarse_sill_ratio: float = 2.15
    """A coarse grain has reached its sill if the median variogram at lag 8, summed over y and x, is
    less than this times that at lag 2. A brain's folds give 2.5 or more.
    """
    coarse_sill_ratio_one_axis: float = 1.6
    """The bound on the ratio of lag 8 to lag 2 that suffices along one axis alone."""
    stationarity: tuple[float, float] = (0.47, 0.65)
    """Ramp on the ratio of a quiet window's variance to a typical one's, over which texture counts
    as noise. Simulated speckle has 0.7, scanners' 0.5, landscapes 0.45 and photographs under 0.3.
    """
    stationarity_if_growing: tuple[float, float] = (0.25, 0.4)
    """The `stationarity` ramp for smooth texture whose contrast grows with brightness."""
    oversampling: tuple[float, float] = (2.2, 2.6)
    """Ramp on the ratio of lag 2 to lag 1, over which texture is as smooth as a scanner's speckle.
    """
    convexity: tuple[float, float] = (0.9, 1.0)
    """Ramp on (lag 4 / lag 2) / (lag 2 / lag 1), over which texture ceases to count as noise."""
    min_kurtosis: float = 2.4
    """Windows with a lower kurtosis hold a pattern of a few grey levels. A Gaussian's is 3."""
    outlier_ratio: float = 4.5
    """A difference of more than this times the window's mean absolute difference is ignored."""
    speckle_growth: tuple[float, float] = (0.25, 0.4)
    """Ramp on the exponent of contrast against brightness, over which noise grows as speckle does.
    """
    growth_range: tuple[float, float] = (1.8, 2.4)
    """Ramp on the ratio of the brightest windows to the darkest, over which the exponent is used.
    """
    growth_correlation: tuple[float, float] = (0.4, 0.6)
    """Ramp on the correlation of log contrast with log brightness, over which the exponent is used.
    """


PARAMETERS = VariogramParameters()


def measure_noise(block: Block, speckled: bool = False) -> Noise:
    """Estimate the noise of a block, pooled over its channels.

    Parameters
    ----------
    block : Block
        Values (C, T, Z, Y, X) and their mask, usually a sample of patches.
    speckled : bool, default False
        Whether the image is known to have speckle, so that all fine texture counts as noise.

    Returns
    -------
    Noise
        All zeros if the block has no valid window whose values vary.
    """
    if not speckled and is_repeated(block):
        noise = measure_noise(
            Block(block.values[..., ::2, ::2], block.valid[..., ::2, ::2], block.ratios)
        )
        y, x = np.minimum(
            np.sqrt(4 * np.square(noise.grain[1:]) + 3 * WHITE_NOISE_SIGMA**2), 16
        ).tolist()
        return replace(noise, grain=(noise.grain[0], y, x), halved=noise)
    windows, next_slice = _sample_windows(block)
    if len(windows[0]) == 0:
        return Noise()
    noise = _estimate_growth(block, windows, speckled)
    pixels = block.pixels[:, :: 1 + block.valid.size // 2**16]
    variance = noise.stabilise_variance(pixels).var(axis=1, dtype=float)
    units = np.sqrt(np.where(variance > 0, variance, 1)).astype(windows.dtype)[:, None, None, None]
    windows, next_slice = (noise.stabilise_variance(part) / units for part in (windows, next_slice))

    lags = [lag for lag in LAGS if lag < min(windows.shape[-2:])]
    variograms = np.array(
        [[_semivariance(windows, lag, axis) for lag in lags] for axis in (-2, -1)]
    )
    rise = variograms[:, -1].sum(axis=0) / variograms[:, 0].sum(axis=0)
    flat = rise <= np.quantile(rise, PARAMETERS.flat_share)
    at_lag_1 = variograms[:, 0, flat].mean(axis=0)
    flat_variograms = np.median(variograms[..., flat] / at_lag_1, axis=-1)

    sill = _find_sill(flat_variograms, variograms, lags)
    if sill and sill > PARAMETERS.sill_ratio_with_edges and _is_pattern(windows[:, flat]):
        sill = None
    has_sill = sill is not None
    sill = sill or float(flat_variograms[:, -1].mean())
    # The white noise is the nugget: the variogram, extrapolated linearly to lag 0.
    share = np.clip(2 - flat_variograms[:, 1].mean(), 0, 1) * np.median(at_lag_1)
    # Correlated texture is added as far as it resembles noise.
    weight = 1 if speckled else _noise_weight(flat_variograms, variograms, has_sill, noise.growth)
    grain = np.zeros(3)
    if weight:
        along_z = _half_mean_square(windows - next_slice)[flat] / at_lag_1
        along_z = along_z[np.isfinite(along_z)]
        between_slices = np.median(along_z) / sill if along_z.size else None
        grain = weight * fit_gaussian_grain(flat_variograms / sill, lags, between_slices)
        share = share + weight * (sill * np.median(at_lag_1) - share)
    z, y, x = (round(float(width), 3) for width in grain)
    return replace(noise, share=float(min(share, 1)), grain=(z, y, x))


def is_repeated(block: Block) -> bool:
    """Whether a block's image was enlarged by repeating each row and each column once."""
    frames = thinned(np.arange(len(block.valid)), 4)
    planes = block.values[0, frames, block.valid.shape[1] // 2]
    for lines in (planes[:, ::8], planes[..., ::8].swapaxes(1, 2)):
        changes = (np.diff(lines) != 0).sum(axis=(0, 1))
        even, odd = changes[::2].sum(), changes[1::2].sum()
        if len(changes) < PARAMETERS.window or (even == 0) == (odd == 0):
            return False
    return True


def _sample_windows(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Windows (C, N, h, w) whose pixels are all valid, and the same windows in the next slice.

    The second array is NaN where there is no valid next slice.
    """
    frames, depth, height, width = block.valid.shape
    for side in (PARAMETERS.window, PARAMETERS.window // 2):
        h, w = min(side, height), min(side, width)
        rows, columns = height // h, width // w
        tiled = (frames, depth, rows, h, columns, w)
        crop = (..., slice(rows * h), slice(columns * w))
        all_valid = np.asarray(block.valid[crop].reshape(tiled).all(axis=3).all(axis=-1))
        if all_valid.sum() >= 16:
            break
    t, z, y, x = np.nonzero(all_valid & (min(h, w) > 2))
    chosen = np.unique(np.linspace(0, len(t) - 1, min(len(t), PARAMETERS.max_windows)).astype(int))
    t, z, y, x = t[chosen], z[chosen], y[chosen], x[chosen]
    tiles = np.moveaxis(block.values[crop].reshape(-1, *tiled), 4, 5)
    windows = tiles[:, t, z, y, x]
    below = np.minimum(z + 1, depth - 1)
    present = (below > z) & all_valid[t, below, y, x]
    next_slice = np.where(present[:, None, None], tiles[:, t, below, y, x], np.nan)
    # Windows that are mostly flat are clipped, or drawn, and say nothing of the noise.
    # Steps within the rounding error of the channel's values, as a correction leaves, do not count.
    level = np.abs(windows).sum(axis=(1, 2, 3), keepdims=True) / max(windows[0].size, 1)
    steps = np.abs(np.diff(windows, axis=-1)) > 4 * np.spacing(level)
    varied = steps.any(axis=0).sum(axis=(1, 2)) > 0.2 * h * (w - 1)
    return windows[:, varied], next_slice[:, varied]


def _estimate_growth(block: Block, windows: np.ndarray, speckled: bool) -> Noise:
    """A `Noise` with only `growth`, `origin` and `knee` set, from windows (C, N, h, w).

    The growth is the slope of log contrast against log brightness, through the medians of the
    darkest and brightest third of the range. It is 0 for several channels.
    """
    if len(windows) > 1:
        return Noise()
    origin = float(block.pixels.min())
    brightness = windows[0].mean(axis=(1, 2), dtype=float) - origin
    knee = float(np.median(brightness)) / 20
    contrast = np.sqrt(sum(_semivariance(windows / knee, 1, axis) for axis in (-2, -1)))
    points = np.log([brightness + knee, contrast])[:, np.argsort(brightness)]
    # Thirds of the range, not of the windows: most of an image may be one tissue.
    low, high = np.quantile(points[0], [0.03, 0.97])
    dark, bright = points[0] <= low + (high - low) / 3, points[0] >= high - (high - low) / 3
    run, rise = np.median(points[:, bright], axis=1) - np.median(points[:, dark], axis=1)
    centred = points - points.mean(axis=1, keepdims=True)
    if run <= 0.1:
        return Noise(origin=origin, knee=knee)
    growth = float(np.clip(rise / run, 0, 1))
    if speckled:
        if growth < PARAMETERS.speckle_growth[0]:
            growth = 0.0
    else:
        correlation = centred[0] @ centred[1] / (np.linalg.norm(centred, axis=1).prod() + 1e-30)
        growth *= np.interp(correlation, PARAMETERS.growth_correlation, (0, 1))
        growth *= np.interp(np.exp(high - low), PARAMETERS.growth_range, (0, 1))
    return Noise(growth=round(float(growth), 2), origin=origin, knee=knee)


def _semivariance(windows: np.ndarray, lag: int, axis: int) -> np.ndarray:
    """The variogram (N,) of each of the windows (C, N, h, w) at one lag along an axis."""
    along = np.moveaxis(windows, axis, 0)
    return _half_mean_square(np.moveaxis(along[lag:] - along[:-lag], 0, axis))


def _half_mean_square(differences: np.ndarray) -> np.ndarray:
    """Half the mean square (N,) of each window's differences (C, N, h, w).

    Outliers, which come from lines and spots, are ignored.
    """
    magnitudes = np.abs(differences).reshape(*differences.shape[:2], -1)
    typical = magnitudes.mean(axis=-1, keepdims=True)
    inliers = magnitudes * (magnitudes <= PARAMETERS.outlier_ratio * typical)
    squares = np.maximum(
        np.vecdot(inliers, inliers) / magnitudes.shape[-1], typical[..., 0] ** 2 / 8
    )
    return squares.mean(axis=0) / 2


def _find_sill(
    flat_variograms: np.ndarray, variograms: np.ndarray, lags: list[int]
) -> float | None:
    """The sill in units of the variogram at lag 1, or None if neither axis reaches one.

    `variograms` is (2, lags, N), along y and x in each window. `flat_variograms` is (2, lags): the
    median of the flattest windows, in the same units as the result.
    """
    typical = np.median(variograms / variograms[:, 0].mean(axis=0), axis=-1)
    for lag in (1, 2):
        if 2 * lag in lags:
            pair = [lags.index(lag), lags.index(2 * lag)]
            (near, far), (near_all, far_all) = flat_variograms[:, pair].T, typical[:, pair].T
            at_sill = far < PARAMETERS.sill_ratio * near
            at_sill &= far_all < PARAMETERS.sill_ratio_with_edges * near_all
            if at_sill.any():
                return float(np.maximum(near, far)[at_sill].min())
    if tuple(lags) != LAGS:
        return None
    ratios = typical[:, -1] / np.maximum(typical[:, 1], 1e-30)
    together = typical[:, -1].sum() / typical[:, 1].sum()
    has_sill = (
        together < PARAMETERS.coarse_sill_ratio
        or ratios.min() < PARAMETERS.coarse_sill_ratio_one_axis
    )
    return float(flat_variograms[ratios.argmin(), -3:].mean()) if has_sill else None


def _noise_weight(
    flat_variograms: np.ndarray, variograms: np.ndarray, has_sill: bool, growth: float
) -> float:
    """A weight from 0 to 1 for taking spatially correlated texture to be noise.

    Noise is stationary, unlike fields, roads and folds, and its variogram is concave. It also
    either reaches a sill or grows with brightness, as a scanner's speckle does. `variograms` is (2,
    lags, N), along y and x in each window, and `flat_variograms` (2, lags) is the median of the
    flattest windows. `growth` is the exponent of contrast against brightness.
    """
    quiet, typical = np.quantile(variograms[:, 1].sum(axis=0), [0.15, 0.6])
    lag_1, lag_2, lag_4 = flat_variograms.sum(axis=0)[[0, 1, min(3, flat_variograms.shape[1] - 1)]]
    smooth = max(has_sill, float(np.interp(lag_2 / lag_1, PARAMETERS.oversampling, (0, 1))))
    like_speckle = np.interp(growth, PARAMETERS.speckle_growth, (0, 1)) * smooth
    stationary = max(
        has_sill * np.interp(quiet / typical, PARAMETERS.stationarity, (0, 1)),
        like_speckle * np.interp(quiet / typical, PARAMETERS.stationarity_if_growing, (0, 1)),
    )
    concave = np.interp(lag_4 / lag_2 / (lag_2 / lag_1), PARAMETERS.convexity, (1, 0))
    return float(stationary * concave)


def _is_pattern(windows: np.ndarray) -> bool:
    """Whether windows (C, N, h, w) have too low a kurtosis for noise, as a fine grid does."""
    squares = np.square(windows - windows.mean(axis=(2, 3), keepdims=True))
    second, fourth = (np.mean(power, axis=(2, 3)) for power in (squares, np.square(squares)))
    kurtosis = np.median(fourth / np.maximum(second**2, 1e-30), axis=1)
    return bool(kurtosis.min() < PARAMETERS.min_kurtosis)
