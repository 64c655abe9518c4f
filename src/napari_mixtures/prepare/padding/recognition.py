"""Telling padding from dark tissue.

Padding is a solid, flat region that reaches the frame's edge. So is a shadow that is clipped at 0,
but that frays at its rim and fades in slowly, where padding ends at a step or surrounds the field.
Everything here works within a plane, except that regions connect through a volume's slices.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import ndimage

from ...data.block import Block
from ...engine.kernels import box_taps, smooth

SOLID = 2
"""A solid region holds a flat square of this radius."""
RINGING = 8
"""JPEG's ringing stays within a block of this many pixels."""
FRAYED = 0.3
"""A rim is frayed if more than this share of the pixels just beyond it have the region's value."""
STEP = 0.03
"""A difference under this share of the image's range is no step."""
SURROUNDS = 0.5
"""Holding this share of the frame's edge, a region surrounds the field."""
FIELDS = 3.5
"""A frame has at most this many fields of view, counted as if they were of one size."""
HALO = np.array([0, 1, 1]) * (3 + RINGING + SOLID)


@dataclass(frozen=True, eq=False)
class Outside:
    """Padding of one `value` a channel: `where` it is, and the flat regions that are `enclosed`.

    Near it, lossy compression has moved the value by up to `ringing`.
    """

    value: np.ndarray
    ringing: float
    where: np.ndarray
    enclosed: np.ndarray


def solid_values(block: Block, most: int = 3) -> list[np.ndarray]:
    """The values that fill solid regions, the commonest first."""
    values = block.values
    same = np.zeros_like(block.valid)
    corner = values[..., 1:, 1:]
    same[..., 1:, 1:] = ((corner == values[..., 1:, :-1]) & (corner == values[..., :-1, 1:])).all(0)
    if not same.any():
        return []
    rest = np.compress((_share(same & block.valid, SOLID) > 0.999).ravel(), block.flat, axis=1)
    rest = rest[:, :: 1 + rest.shape[1] // 4096]
    found, counts = np.unique(rest, axis=1, return_counts=True)
    return list(found.T[np.argsort(-counts, kind="stable")[:most]])


def find_outside(block: Block, value: np.ndarray, certain: bool = False) -> Outside | None:
    """The padding that has this value in whole planes, if it is padding or `certain` to be."""
    distance = _distance(block.values, value)
    flat = (distance == 0) | ~block.valid
    core = ~_grown(~flat, SOLID)
    if not core[_frame(core)].any():
        return None
    rim_core = _connected(core, _frame(core))
    opened = _grown(rim_core, SOLID)
    if not (opened & block.valid).any():
        return None
    first = distance[_grown(opened, 1) & ~opened & block.valid]
    beyond = distance[_grown(opened, RINGING + 4) & ~_grown(opened, RINGING) & block.valid]
    if first.size == 0:
        return None
    some = block.pixels[:, :: 1 + block.valid.size // 2**16]
    step = STEP * float(np.ptp(np.quantile(some, [0.001, 0.999], axis=1), axis=0).max())
    sharp = np.median(first) > step
    rings = not sharp and beyond.size > 0 and np.median(beyond) > max(step, 3 * np.median(first))
    if not certain:
        edge = opened[_frame(opened)].mean()
        saturated = (value >= some.max(axis=1)).all()
        stepped = not saturated and (sharp or (rings and edge >= SURROUNDS / 2))
        if np.mean(first == 0) > FRAYED or not (stepped or edge >= SURROUNDS) or _objects(~opened):
            return None
    ringing = float(min(2 * np.quantile(first, 0.9), 2 * step)) if rings else 0.0
    reached = _connected(flat, rim_core)
    where = _with_ringing(reached, distance, ringing)
    if ringing:
        # Where a disc nearly touches the frame, the wedge between them is all ringing.
        where |= _connected((distance <= ringing) & _grown(_frame(where), SOLID + 1), where)
    if (shadows := _shadows(where, distance, step)).any():
        where = _connected(where & ~shadows, _frame(where))
    return Outside(value, ringing, where, _grown(core, SOLID) & ~where)


def refine(values: np.ndarray, value: np.ndarray, ringing: float, near: np.ndarray) -> np.ndarray:
    """The padding in a block, given only `near` where it may be. Reaches as far as `HALO`."""
    distance = _distance(values, value)
    flat = (distance == 0) & near
    # A lone dark pixel of tissue beside the rim is not padding; a thin wedge of them is.
    where = flat & (_share(~flat, 1) < 0.4)
    for _ in range(2):
        where = flat & _grown(where, 1)
    return _with_ringing(where, distance, ringing)


def _objects(field: np.ndarray) -> bool:
    """Whether the field (T, Z, Y, X) is many separate things, and so not a field of view."""
    sizes = np.bincount(ndimage.label(field[field.sum(axis=(1, 2, 3)).argmax()])[0].ravel())[1:]
    return bool(sizes.sum() ** 2 > FIELDS * np.square(sizes.astype(float)).sum())


def _with_ringing(where: np.ndarray, distance: np.ndarray, ringing: float) -> np.ndarray:
    if not ringing:
        return where
    close = distance <= ringing
    for _ in range(RINGING):
        where = where | (close & (_share(where, 1) > 0.3))
    return where | (_share(where, SOLID) > 0.6)


def _shadows(where: np.ndarray, distance: np.ndarray, step: float) -> np.ndarray:
    """Flat bays in the field whose nearest shore fades in: shadows that have met the padding."""
    shadows = np.zeros_like(where)
    field = ~where
    fading = field & (_share(distance * field, 3) < step * _share(field, 3))
    for plane in zip(*np.nonzero((fading & _grown(where, 1)).any(axis=(2, 3))), strict=True):
        parts, _ = ndimage.label(field[plane])
        main = parts == np.argmax(np.bincount(parts.ravel())[1:]) + 1
        bays = where[plane] & (_between(main, 0) | _between(main, 1))
        shore = ndimage.distance_transform_edt(~main, return_distances=False, return_indices=True)
        shadows[plane] = bays & fading[plane][tuple(shore)]
    return shadows


def _between(region: np.ndarray, axis: int) -> np.ndarray:
    after = np.logical_or.accumulate(region, axis)
    return after & np.flip(np.logical_or.accumulate(np.flip(region, axis), axis), axis)


def _distance(values: np.ndarray, value: np.ndarray) -> np.ndarray:
    pairs = zip(values, value.astype(values.dtype), strict=True)
    return reduce(np.maximum, (np.abs(channel - own) for channel, own in pairs))


def _share(region: np.ndarray, radius: int) -> np.ndarray:
    return smooth(region, box_taps((0, radius, radius)))


def _grown(region: np.ndarray, radius: int) -> np.ndarray:
    return _share(region, radius) > 0


def _frame(like: np.ndarray) -> np.ndarray:
    """Each plane's edge. A volume's ends do not count: a lumen runs from one to the other."""
    frame = np.ones_like(like)
    frame[..., 1:-1, 1:-1] = False
    return frame


def _connected(region: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The parts of a region that hold a seed, in each frame."""
    kept = np.empty_like(region)
    for frame, volume in enumerate(region):
        parts, count = ndimage.label(volume)
        seeded = np.zeros(count + 1, bool)
        seeded[parts[seeds[frame] & volume]] = True
        kept[frame] = seeded[parts]
    return kept
