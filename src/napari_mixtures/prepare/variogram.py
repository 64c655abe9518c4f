"""How strong an image's noise is, how coarse its grain, and whether it grows with brightness.

All three come from variograms, half the mean squared difference between pixels a lag apart, in
small windows. Noise makes a variogram rise to a plateau at the size of its grain; anatomy keeps
it rising. Only the flattest windows are believed.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data.block import Block
from ..data.noise import WHITE, Noise
from ..data.spread import thinned

WINDOW = 16
MOST_WINDOWS = 512
LAGS = (1, 2, 3, 4, 6, 8)
FLATTEST = 0.4
"""The share of windows that are taken to hold no edge."""
LEVEL = 1.15
LEVEL_WITH_EDGES = 1.35
"""At a plateau, doubling the lag gains less than this in the flattest windows, and in most."""
SETTLED, SETTLED_ALONG_ONE = 2.15, 1.6
"""A coarser grain has settled if, in most windows, lag 8 gains less than this over lag 2: on both
axes together, or on one. A brain's folds, the finest anatomy that we have met, gain 2.5 or more."""
EVEN, EVEN_IF_GROWING = (0.47, 0.65), (0.25, 0.4)
"""Between these ratios of a calm window's variance to a usual one's, variation comes to be noise.
Simulated speckle has 0.7, scanners' 0.5, landscapes 0.45 and photographs under 0.3."""
OVERSAMPLED = (2.2, 2.6)
"""Between these rises from lag 1 to lag 2, texture comes to be as smooth as a scanner's speckle."""
CONCAVE = (0.9, 1.0)
"""Between these ratios of the rise over lags 2 to 4 to that over lags 1 to 2, it ceases to be."""
LEAST_KURTOSIS = 2.4
OUTLYING = 4.5
"""Noise all but never makes a step this many times its mean step."""
GROWING = (0.25, 0.4)
"""Between these powers of brightness, contrast comes to grow as speckle's does."""
GROWTH_RANGE = (1.8, 2.4)
"""Growth comes to be believed over these ratios of the brightest windows to the darkest."""
GROWTH_CORRELATION = (0.4, 0.6)
"""And as the windows follow it this well. With less, it comes from textures or from edges."""
WIDEST_GRAIN = 6.0


def measure_noise(block: Block, speckled: bool = False) -> Noise:
    """Measure a block's noise. If it is known to be `speckled`, all fine texture counts."""
    if not speckled and is_repeated(block):
        noise = measure_noise(
            Block(block.values[..., ::2, ::2], block.valid[..., ::2, ::2], block.ratios)
        )
        y, x = np.minimum(np.sqrt(4 * np.square(noise.grain[1:]) + 3 * WHITE**2), 16).tolist()
        return replace(noise, grain=(noise.grain[0], y, x), halved=noise)
    windows, beneath = _windows(block)
    if len(windows[0]) == 0:
        return Noise()
    noise = _growth(block, windows, speckled)
    spread = noise.levelled(block.pixels[:, :: 1 + block.valid.size // 2**16]).var(
        axis=1, dtype=float
    )
    units = np.sqrt(np.where(spread > 0, spread, 1)).astype(windows.dtype)[:, None, None, None]
    windows, beneath = (noise.levelled(part) / units for part in (windows, beneath))

    lags = [lag for lag in LAGS if lag < min(windows.shape[-2:])]
    curves = np.array([[_semivariance(windows, lag, axis) for lag in lags] for axis in (-2, -1)])
    rise = curves[:, -1].sum(axis=0) / curves[:, 0].sum(axis=0)
    flat = rise <= np.quantile(rise, FLATTEST)
    first = curves[:, 0, flat].mean(axis=0)
    shapes = np.median(curves[..., flat] / first, axis=-1)

    plateau = _plateau(shapes, curves, lags)
    if plateau is not None and plateau > LEVEL_WITH_EDGES and _patterned(windows[:, flat]):
        plateau = None
    settled, plateau = plateau is not None, plateau or float(shapes[:, -1].mean())
    # The white part is what is left at lag 0 of a variogram that rises in a line.
    share, grain = np.clip(2 - shapes[:, 1].mean(), 0, 1) * np.median(first), np.zeros(3)
    if belief := 1 if speckled else _speckle_like(shapes, curves, settled, noise.growth):
        across = _half_square(windows - beneath)[flat] / first
        across = across[np.isfinite(across)]
        grain = np.array([_grain(shape / plateau, lags) for shape in shapes[[0, 0, 1]]])
        if across.size:
            # Patches are too thin for more than one lag along z, so it is compared with y's.
            own, other = (_grain([v / plateau], [1]) for v in (np.median(across), shapes[0, 0]))
            grain[0] = own * (grain[1] / other if other else 1)
        share, grain = share + belief * (plateau * np.median(first) - share), belief * grain
    z, y, x = (round(float(width), 3) for width in grain)
    return replace(noise, share=float(min(share, 1)), grain=(z, y, x))


def is_repeated(block: Block) -> bool:
    """Whether the image was enlarged by repeating each row and column."""
    some = thinned(np.arange(len(block.valid)), 4)
    planes = block.values[0, some, block.valid.shape[1] // 2]
    for lines in (planes[:, ::8], planes[..., ::8].swapaxes(1, 2)):
        changes = (np.diff(lines) != 0).sum(axis=(0, 1))
        if (
            len(changes) < WINDOW
            or not 0 == changes[::2].sum() * changes[1::2].sum() < changes.sum()
        ):
            return False
    return True


def _windows(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Wholly valid windows that vary, (C, N, h, w), and the same one slice on (NaN if none is)."""
    frames, depth, height, width = block.valid.shape
    for side in (WINDOW, WINDOW // 2):
        h, w = min(side, height), min(side, width)
        rows, columns = height // h, width // w
        tiled = (frames, depth, rows, h, columns, w)
        crop = (..., slice(rows * h), slice(columns * w))
        whole = np.asarray(block.valid[crop].reshape(tiled).all(axis=3).all(axis=-1))
        if whole.sum() >= 16:
            break
    t, z, y, x = np.nonzero(whole & (min(h, w) > 2))
    spread = np.unique(np.linspace(0, len(t) - 1, min(len(t), MOST_WINDOWS)).astype(int))
    t, z, y, x = t[spread], z[spread], y[spread], x[spread]
    tiles = np.moveaxis(block.values[crop].reshape(-1, *tiled), 4, 5)
    windows = tiles[:, t, z, y, x]
    below = np.minimum(z + 1, depth - 1)
    present = (below > z) & whole[t, below, y, x]
    beneath = np.where(present[:, None, None], tiles[:, t, below, y, x], np.nan)
    # Windows that are mostly flat are clipped, or drawn, and say nothing of the noise.
    varied = (np.diff(windows, axis=-1) != 0).any(axis=0).sum(axis=(1, 2)) > 0.2 * h * (w - 1)
    return windows[:, varied], beneath[:, varied]


def _growth(block: Block, windows: np.ndarray, speckled: bool) -> Noise:
    """Regress the windows' log contrast on their log brightness, by medians of thirds."""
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
        growth *= growth >= GROWING[0]
    else:
        correlation = centred[0] @ centred[1] / (np.linalg.norm(centred, axis=1).prod() + 1e-30)
        growth *= np.interp(correlation, GROWTH_CORRELATION, (0, 1))
        growth *= np.interp(np.exp(high - low), GROWTH_RANGE, (0, 1))
    return Noise(growth=round(float(growth), 2), origin=origin, knee=knee)


def _semivariance(windows: np.ndarray, lag: int, axis: int) -> np.ndarray:
    along = np.moveaxis(windows, axis, 0)
    return _half_square(np.moveaxis(along[lag:] - along[:-lag], 0, axis))


def _half_square(steps: np.ndarray) -> np.ndarray:
    """Half the mean square in each window, without the few large steps of lines and spots."""
    sizes = np.abs(steps).reshape(*steps.shape[:2], -1)
    typical = sizes.mean(axis=-1, keepdims=True)
    kept = sizes * (sizes <= OUTLYING * typical)
    squares = np.maximum(np.vecdot(kept, kept) / sizes.shape[-1], typical[..., 0] ** 2 / 8)
    return squares.mean(axis=0) / 2


def _plateau(flat: np.ndarray, curves: np.ndarray, lags: list[int]) -> float | None:
    """The level at which either axis's variogram flattens, if one does."""
    typical = np.median(curves / curves[:, 0].mean(axis=0), axis=-1)
    for lag in (1, 2):
        if 2 * lag in lags:
            pair = [lags.index(lag), lags.index(2 * lag)]
            (near, far), (near_all, far_all) = flat[:, pair].T, typical[:, pair].T
            level = (far < LEVEL * near) & (far_all < LEVEL_WITH_EDGES * near_all)
            if level.any():
                return float(np.maximum(near, far)[level].min())
    if tuple(lags) != LAGS:
        return None
    gains = typical[:, -1] / np.maximum(typical[:, 1], 1e-30)
    together = typical[:, -1].sum() / typical[:, 1].sum()
    settled = together < SETTLED or gains.min() < SETTLED_ALONG_ONE
    return float(flat[gains.argmin(), -3:].mean()) if settled else None


def _speckle_like(shapes: np.ndarray, curves: np.ndarray, settled: bool, growth: float) -> float:
    """From 0 to 1, how far correlated variation is noise, and not the image's own texture.

    Noise is equally strong everywhere, where fields, roads and folds are not. And it has no white
    part beneath it, so its variogram rises fastest at first. It has then `settled`, or else
    grows with brightness, as a scanner's speckle does.
    """
    low, usual = np.quantile(curves[:, 1].sum(axis=0), [0.15, 0.6])
    first, second, fourth = shapes.sum(axis=0)[[0, 1, min(3, shapes.shape[1] - 1)]]
    smooth = max(settled, float(np.interp(second / first, OVERSAMPLED, (0, 1))))
    scanned = np.interp(growth, GROWING, (0, 1)) * smooth
    even = max(
        settled * np.interp(low / usual, EVEN, (0, 1)),
        scanned * np.interp(low / usual, EVEN_IF_GROWING, (0, 1)),
    )
    return float(even * np.interp(fourth / second / (second / first), CONCAVE, (1, 0)))


def _patterned(windows: np.ndarray) -> bool:
    """Whether the values keep to a few levels, as in a fine grid. Noise has a bell's tails."""
    squares = np.square(windows - windows.mean(axis=(2, 3), keepdims=True))
    second, fourth = (np.mean(power, axis=(2, 3)) for power in (squares, np.square(squares)))
    return bool(np.median(fourth / np.maximum(second**2, 1e-30), axis=1).min() < LEAST_KURTOSIS)


def _grain(variogram: Sequence[float], lags: Sequence[int]) -> float:
    """A Gaussian's width through the first correlation below a half: the peak itself has a cusp."""
    correlations = 1 - np.asarray(variogram)
    at = int(np.argmax(correlations < 0.5)) if correlations.min() < 0.5 else len(lags) - 1
    if correlations[at] < 0.1:
        if at == 0:
            return 0.0
        at -= 1
    return float(min(lags[at] / np.sqrt(-2 * np.log(min(correlations[at], 0.999))), WIDEST_GRAIN))
