"""Distinguish padding from dark tissue.

Padding is a constant region that reaches the edge of the frame. So is a shadow that is clipped at
0, but a shadow has a ragged rim and fades in gradually. Padding ends at a step, or surrounds the
field of view. Every filter here works within a plane, but regions connect through a volume's
slices. Masks have shape (T, Z, Y, X).
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import ndimage

from ...data.block import Block
from ...engine.kernels import box_taps, smooth

CORE_RADIUS = 2
"""Padding contains a constant square of this radius, in pixels."""
JPEG_BLOCK = 8
"""JPEG's ringing stays within a block of this many pixels."""
HALO = np.array([0, 1, 1]) * (3 + JPEG_BLOCK + CORE_RADIUS)
"""How far `refine_padding` reads along z, y and x, in pixels."""


@dataclass(frozen=True)
class PaddingTuning:
    """The tuned values of the detection of padding."""

    max_ragged: float = 0.3
    """A rim is ragged if a larger fraction of the pixels just beyond it have the region's value."""
    min_step: float = 0.03
    """The smallest step at the rim, as a fraction of the image's range."""
    surrounding: float = 0.5
    """A region that covers this fraction of the frame's edge surrounds the field of view."""
    max_fields: float = 3.5
    """The most fields of view in a frame, by the inverse Simpson index of their areas. More are
    objects on a constant background."""
    min_fill: float = 0.98
    """A part that fills this fraction of its bounding box is a rectangle."""
    min_side: int = 48
    """A rectangle with the area of a square of this side, on the overview, is a camera's field."""


TUNING = PaddingTuning()


@dataclass(frozen=True, eq=False)
class PaddingRegion:
    """Padding that was found in some planes.

    Attributes
    ----------
    value : ndarray of shape (C,)
    ringing : float
        How far lossy compression has moved the value near the rim, in image units.
    where : ndarray of bool
        The padding.
    enclosed : ndarray of bool
        Other constant regions with that value, which are inside the field of view.
    """

    value: np.ndarray
    ringing: float
    where: np.ndarray
    enclosed: np.ndarray


def constant_region_values(block: Block, max_values: int = 3) -> list[np.ndarray]:
    """The values (C,) of the block's constant regions, the commonest first."""
    values = block.values
    same = np.zeros_like(block.valid)
    corner = values[..., 1:, 1:]
    same[..., 1:, 1:] = ((corner == values[..., 1:, :-1]) & (corner == values[..., :-1, 1:])).all(0)
    if not same.any():
        return []
    is_core = _box_mean(same & block.valid, CORE_RADIUS) > 0.999
    cores = np.compress(is_core.ravel(), block.flat, axis=1)
    cores = cores[:, :: 1 + cores.shape[1] // 4096]
    found, counts = np.unique(cores, axis=1, return_counts=True)
    return list(found.T[np.argsort(-counts, kind="stable")[:max_values]])


def find_padding_region(
    block: Block, value: np.ndarray, is_known: bool = False
) -> PaddingRegion | None:
    """Find the padding with this `value` (C,) in a block of whole planes, or return None.

    Unless the value `is_known` to be padding, the region must also look like padding.
    """
    distance = _distance(block.values, value)
    flat = (distance == 0) | ~block.valid
    core = ~_dilate(~flat, CORE_RADIUS)
    if not core[_border(core)].any():
        return None
    rim_core = _reconstruct(core, _border(core))
    opened = _dilate(rim_core, CORE_RADIUS)
    if not (opened & block.valid).any():
        return None
    at_rim = distance[_dilate(opened, 1) & ~opened & block.valid]
    beyond = distance[_dilate(opened, JPEG_BLOCK + 4) & ~_dilate(opened, JPEG_BLOCK) & block.valid]
    if at_rim.size == 0:
        return None
    subsample = block.pixels[:, :: 1 + block.valid.size // 2**16]
    value_range = np.ptp(np.quantile(subsample, [0.001, 0.999], axis=1), axis=0).max()
    step = TUNING.min_step * float(value_range)
    is_sharp = np.median(at_rim) > step
    has_ringing = (
        not is_sharp and beyond.size > 0 and np.median(beyond) > max(step, 3 * np.median(at_rim))
    )
    if not is_known:
        edge = opened[_border(opened)].mean()
        saturated = (value >= subsample.max(axis=1)).all()
        stepped = not saturated and (is_sharp or (has_ringing and edge >= TUNING.surrounding / 2))
        if (
            np.mean(at_rim == 0) > TUNING.max_ragged
            or not (stepped or edge >= TUNING.surrounding)
            or _is_many_objects(~opened)
        ):
            return None
    ringing = float(min(2 * np.quantile(at_rim, 0.9), 2 * step)) if has_ringing else 0.0
    reached = _reconstruct(flat, rim_core)
    where = _with_ringing(reached, distance, ringing)
    if ringing:
        # Where a disc nearly touches the frame, the wedge between them is all ringing.
        near_border = _dilate(_border(where), CORE_RADIUS + 1)
        where |= _reconstruct((distance <= ringing) & near_border, where)
    if (shadows := _find_shadows(where, distance, step)).any():
        where = _reconstruct(where & ~shadows, _border(where))
    return PaddingRegion(value, ringing, where, _dilate(core, CORE_RADIUS) & ~where)


def refine_padding(
    values: np.ndarray, value: np.ndarray, ringing: float, near: np.ndarray
) -> np.ndarray:
    """Return the padding among `values` (C, T, Z, Y, X), given a mask `near` of where it may be."""
    distance = _distance(values, value)
    flat = (distance == 0) & near
    if flat.all():
        return flat
    # A lone dark pixel of tissue beside the rim is not padding; a thin wedge of them is.
    where = flat & (_box_mean(~flat, 1) < 0.4)
    for _ in range(2):
        where = flat & _dilate(where, 1)
    return _with_ringing(where, distance, ringing)


def _is_many_objects(field: np.ndarray) -> bool:
    """Whether the mask's fullest frame has too many separate parts to be a field of view.

    Large upright rectangles are fields however many there are, as on a slide that was scanned in
    several places.
    """
    parts = ndimage.label(field[field.sum(axis=(1, 2, 3)).argmax()])[0]
    sizes = np.bincount(parts.ravel())[1:]
    boxes = np.array([parts[box].size for box in ndimage.find_objects(parts)])
    is_field = (sizes >= TUNING.min_fill * boxes) & (sizes >= len(parts) * TUNING.min_side**2)
    if 2 * sizes[is_field].sum() > sizes.sum():
        return False
    return bool(sizes.sum() ** 2 > TUNING.max_fields * np.square(sizes.astype(float)).sum())


def _with_ringing(where: np.ndarray, distance: np.ndarray, ringing: float) -> np.ndarray:
    """Grow the padding over adjacent pixels whose `distance` from its value is within `ringing`."""
    if not ringing:
        return where
    close = distance <= ringing
    for _ in range(JPEG_BLOCK):
        where = where | (close & (_box_mean(where, 1) > 0.3))
    return where | (_box_mean(where, CORE_RADIUS) > 0.6)


def _find_shadows(where: np.ndarray, distance: np.ndarray, step: float) -> np.ndarray:
    """The parts of the padding that are shadows: concavities of the field with a soft rim."""
    shadows = np.zeros_like(where)
    field = ~where
    fading = field & (_box_mean(distance * field, 3) < step * _box_mean(field, 3))
    for plane in zip(*np.nonzero((fading & _dilate(where, 1)).any(axis=(2, 3))), strict=True):
        components, _ = ndimage.label(field[plane])
        main = components == np.argmax(np.bincount(components.ravel())[1:]) + 1
        concavities = where[plane] & (_between(main, 0) | _between(main, 1))
        nearest = ndimage.distance_transform_edt(~main, return_distances=False, return_indices=True)
        shadows[plane] = concavities & fading[plane][tuple(nearest)]
    return shadows


def _between(region: np.ndarray, axis: int) -> np.ndarray:
    """Mark the pixels that have some of the region on both sides along an axis."""
    after = np.logical_or.accumulate(region, axis)
    return after & np.flip(np.logical_or.accumulate(np.flip(region, axis), axis), axis)


def _distance(values: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Each pixel's largest absolute difference from the `value` (C,) in any channel."""
    pairs = zip(values, value.astype(values.dtype), strict=True)
    return reduce(np.maximum, (np.abs(channel - level) for channel, level in pairs))


def _box_mean(region: np.ndarray, radius: int) -> np.ndarray:
    return smooth(region, box_taps((0, radius, radius)))


def _dilate(region: np.ndarray, radius: int) -> np.ndarray:
    """Dilate a mask by a square in each plane, doubling its radius at each step."""
    region = region.copy()
    for lines in (region, region.swapaxes(-1, -2)):
        reach = 0
        while shift := min(reach + 1, radius - reach):
            before = lines.copy("K")
            lines[..., shift:] |= before[..., :-shift]
            lines[..., :-shift] |= before[..., shift:]
            reach += shift
    return region


def _border(like: np.ndarray) -> np.ndarray:
    """A mask of each plane's edge. A volume's ends do not count, since a lumen joins them."""
    frame = np.ones_like(like)
    frame[..., 1:-1, 1:-1] = False
    return frame


def _reconstruct(region: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The connected components of a region that contain a seed, in each frame."""
    kept = np.empty_like(region)
    for frame, volume in enumerate(region):
        components, count = ndimage.label(volume)
        seeded = np.zeros(count + 1, bool)
        seeded[components[seeds[frame] & volume]] = True
        kept[frame] = seeded[components]
    return kept
