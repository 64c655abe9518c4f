"""A grain that varies with place: measuring it in a sample, and reading it at each pixel.

The finer the grain along a direction, the more often two pixels a step apart lie on opposite sides
of their local mean. For a Gaussian field that chance is arccos(correlation) / π. It takes no notice
of brightness, and a strong edge counts for no more than a faint grain.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import ndimage

from ..engine.tiles import Region
from ..model.speckle_levels import NODES, GrainField

STEP = 0.6
"""In grains: the distance between the two pixels."""
POOL = 0.9
"""In nodes: the deviation of the window over which pairs are counted."""
GRAINS = 150.0
"""The window widens until it holds about this many grains, which give a size to 8%."""
USUAL = 20.0
"""The usual grain counts for this many at every node, and so fills the places that have none."""
LEAST_CORRELATION = 0.15
FULLER = 1.4
"""Taking out the local mean evens out the sizes. Their logarithms, times this, are right again on
simulated sectors."""
CHANCE = 0.12
"""This much is taken off the logarithm of a stretch, as uniform speckle gives it by chance."""
STRETCHES = (0.6, 2.4)
"""The least and the most that a grain is stretched."""
UNIFORM = 1.25
"""If no part of the image has a stretch or a squeeze of more than this, one grain serves."""


def measure_field(
    above: np.ndarray,
    counted: np.ndarray,
    regions: Sequence[Region],
    shape: tuple[int, int],
    sizes: np.ndarray,
) -> GrainField | None:
    """The field in planes of this `shape`, or None if the grain is the same everywhere.

    `above` and `counted` are (patches, Z, Y, X): whether each pixel is above its local mean, and
    whether it is speckle that may be counted. The patches lie in these `regions`.
    """
    ly, lx = np.maximum(np.rint(STEP * sizes), 1).astype(int).tolist()
    height, width = above.shape[-2:]
    if height <= 2 * ly or width <= 2 * lx:
        return None
    owners = [
        [_owners(one[axis], size, lag) for one in regions]
        for axis, size, lag in zip((2, 3), shape, (ly, lx), strict=True)
    ]
    counts = np.zeros((2, 4, NODES, NODES))
    centre = np.s_[..., ly:-ly, lx:-lx]
    for way, (dy, dx) in enumerate(((ly, 0), (0, lx), (ly, lx), (ly, -lx))):
        other = np.s_[..., ly + dy : height - ly + dy, lx + dx : width - lx + dx]
        pairs = counted[centre] & counted[other]
        for kind, found in enumerate((pairs, pairs & (above[centre] != above[other]))):
            for plane, rows, columns in zip(found.sum(axis=1, dtype="f4"), *owners, strict=True):
                counts[kind, way] += rows @ plane @ columns.T
    used, area = counts[0, 0], 2 * np.pi * float(np.prod(sizes))
    if counts[1].sum(axis=(1, 2)).min() < GRAINS:
        return None
    width_in_nodes = max(
        POOL, np.sqrt(GRAINS * area / (4 * np.pi) * used.sum() / np.vdot(used, used))
    )
    pooled = ndimage.gaussian_filter(
        counts, (0, 0, width_in_nodes, width_in_nodes), mode="constant"
    )
    prior = USUAL * area / (4 * np.pi * width_in_nodes**2)
    usual = counts[1].sum(axis=(1, 2), keepdims=True) / counts[0].sum(axis=(1, 2), keepdims=True)
    chances = (pooled[1] + prior * usual) / (pooled[0] + prior)
    return _field(chances, used, shape)


def _owners(span: slice, size: int, lag: int) -> np.ndarray:
    """(nodes, pixels): 1 at the nearest node to each pixel of a span, without `lag` at each end."""
    nearest = np.rint(np.arange(span.start + lag, span.stop - lag) * (NODES - 1) / (size - 1))
    return (nearest == np.arange(NODES)[:, None]).astype(np.float32)


def _field(chances: np.ndarray, used: np.ndarray, shape: tuple[int, int]) -> GrainField | None:
    # A Gaussian correlation is exp(-uᵀ M u / 2), so the four directions give the metric M.
    yy, xx, plus, minus = -2 * np.log(np.maximum(np.cos(np.pi * chances), LEAST_CORRELATION))
    units = np.sqrt([_quantile(one, 0.5, used) for one in (yy, xx)])
    metrics = np.array([[yy, (plus - minus) / 4], [(plus - minus) / 4, xx]]).transpose(2, 3, 0, 1)
    values, axes = np.linalg.eigh(metrics / np.outer(units, units))
    logs = -FULLER / 2 * np.log(np.maximum(values, 1e-3))
    logs = np.clip(np.sign(logs) * np.maximum(np.abs(logs) - CHANCE, 0), *np.log(STRETCHES))
    if _quantile(np.abs(logs).max(axis=-1), 0.95, used) < np.log(UNIFORM):
        return None
    stretches = ((axes * logs[..., None, :]) @ axes.swapaxes(-1, -2)).reshape(-1, 4).round(2) + 0.0
    return GrainField(shape, *(tuple(stretches[:, part].tolist()) for part in (0, 1, 3)))


def _quantile(values: np.ndarray, share: float, weights: np.ndarray) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def room(field: GrainField | None) -> float:
    """The most that the field stretches a grain."""
    return 1.0 if field is None else max(float(np.exp(_eigen(field)[0].max())), 1.0)


def metric(field: GrainField | None, corner: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """The (yy, yx, xx) planes of the form that is 1 at the local grain, in units of the usual one.

    They have this `shape`, and start at this row and column of the field's plane.
    """
    if field is None:
        planes = np.zeros((3, *shape), np.float32)
        planes[::2] = 1
        return planes
    logs, axes = _eigen(field)
    nodes = (axes * np.exp(-2 * logs)[..., None, :]) @ axes.swapaxes(-1, -2)
    planes = np.array([nodes[..., 0, 0], nodes[..., 0, 1], nodes[..., 1, 1]], np.float32)
    for axis in (1, 0):
        at = (corner[axis] + np.arange(shape[axis])) * (NODES - 1) / (field.shape[axis] - 1)
        first = np.minimum(at.astype(int), NODES - 2)
        share = (at - first).astype(np.float32).reshape(-1, *[1] * (1 - axis))
        planes = (
            planes.take(first, axis + 1) * (1 - share) + planes.take(first + 1, axis + 1) * share
        )
    return planes


@lru_cache(4)
def _eigen(field: GrainField) -> tuple[np.ndarray, np.ndarray]:
    matrices = np.transpose([[field.yy, field.yx], [field.yx, field.xx]], (2, 0, 1))
    return np.linalg.eigh(matrices.reshape(NODES, NODES, 2, 2))
