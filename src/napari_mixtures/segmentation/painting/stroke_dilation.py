"""Moving some training samples from a stroke outwards, towards the edge of the region it lies in.

People paint the middles of objects. A classifier with wide filters would learn only middles, and
miss every rim. So every second sample moves along a ray, to a point that the ray reaches before the
image changes towards another class's colour. Rays are shortened where the classes overlap in
colour, because an edge could then be crossed unnoticed.

A thin class has the opposite fault: the filters blur it, and no stroke says that the blur belongs
to the other class. So if most rays from one of two classes soon change towards the other's colour,
some samples of the other class move to where they do.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...data.block import Block
from ...data.spread import GOLDEN
from ...data.strokes import Strokes
from ...engine.cache import LRUCache
from ...engine.kernels import Taps, gaussian_taps, local_mean, window_radii
from ...engine.tiles import Region
from ...model.api import Model
from ...prepare.source import region_key
from .feature_cache import FeatureCache

MAD_TO_SIGMA = 1.48
"""A normal distribution's standard deviation divided by its median absolute deviation."""


@dataclass(frozen=True)
class DilationTuning:
    """Values chosen empirically, on images with known labels."""

    step: float = 2.5
    """The distance between the points that are tested along a ray, in pixels."""
    max_steps: int = 16
    """The length of a ray, in steps."""
    edge_fraction: float = 0.35
    """A ray ends where the colour has moved this fraction of the way to another class's."""
    separation_range: tuple[float, float] = (1.1, 2.5)
    """The separation over which the rays' length ramps from none to full. It is the distance
    between two classes' colours divided by the sum of their standard deviations."""
    min_rays: int = 20
    """If a class has fewer rays than this, all rays are shortened in proportion."""
    thin_steps: int = 3
    """A class is thin if, within this many steps, its median ray has moved `edge_fraction` of the
    way to the other class's colour."""
    thin_agreement: float = 0.7
    """This fraction of its rays must also have moved that way at all. In noise, half do."""
    surround_steps: int = 3
    """The width of the band around a thin class that is sampled, in steps."""
    surround_share: float = 0.3
    """The fraction of the other class's samples that move into that band."""


TUNING = DilationTuning()


def dilate_samples(
    model: Model, cache: FeatureCache, strokes: Strokes, stroke_numbers: np.ndarray
) -> tuple[np.ndarray, list[int]]:
    """Return the samples' positions (4, N) along t, z, y and x, and the IDs of any thin classes.

    `stroke_numbers` (N,) identifies each pixel's stroke within its class. `model` supplies the
    channels and the width of the denoising.
    """
    source, points = cache.source, strokes.points
    if len(strokes.classes) < 2:
        return points, []
    model = model.matched_to(source.scan, source.alpha)
    moved = np.hstack(
        [np.flatnonzero(strokes.ids == class_id)[::2] for class_id in strokes.classes]
    )
    numbers = np.arange(len(moved))
    angles = 2 * np.pi * GOLDEN * numbers
    moves = np.array([np.sin(angles), np.cos(angles)]) * TUNING.step * source.ratios[1:, None]
    rays = points[:, moved, None].repeat(TUNING.max_steps + 1, axis=2)
    rays[2:] += np.rint(moves[..., None] * np.arange(TUNING.max_steps + 1)).astype(int)
    rays = rays.clip(0, np.array(source.shape)[:, None, None] - 1)
    window = gaussian_taps(max(model.prior.width, 1) * source.ratios * (0, 1, 1))
    read = partial(_validity_and_colours, model, window, cache.memory)
    along_rays = source.at(rays.reshape(4, -1), read, window_radii(window)).reshape(
        -1, *rays.shape[1:]
    )
    lengths = ray_lengths(
        along_rays[1:], along_rays[0] > 0, strokes.ids[moved], stroke_numbers[moved]
    )
    # The square root of a uniform sequence spreads the samples evenly over a disc's area.
    steps = (np.sqrt(numbers * 2**0.5 % 1) * lengths).astype(int)
    points[:, moved] = rays[:, numbers, steps]
    thin = []
    for class_id in strokes.classes if len(model.classes) == 2 else ():
        in_class = strokes.ids[moved] == class_id
        ray_indices, steps = surround(along_rays[1:], along_rays[0] > 0, in_class)
        unmoved = np.flatnonzero(strokes.ids != class_id)[1::2]
        if count := min(int(2 * TUNING.surround_share * len(unmoved)), len(steps)):
            chosen, replaced = (np.arange(count) * n // count for n in (len(steps), len(unmoved)))
            points[:, unmoved[replaced]] = rays[:, ray_indices[chosen], steps[chosen]]
            thin.append(class_id)
    return points, thin


def surround(
    x: np.ndarray, valid: np.ndarray, in_class: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rays and steps of points just outside a thin class, or none if it is not thin.

    `x` and `valid` are as in `ray_lengths`, and `in_class` (R,) marks the rays from that class.
    """
    difference = x[:, ~in_class, 0].mean(axis=1) - x[:, in_class, 0].mean(axis=1)
    direction = difference / max(np.square(difference).sum(), 1e-30)
    progress = np.tensordot(direction, x - x[..., :1], 1)
    nearby = progress[in_class, : TUNING.thin_steps + 1]
    is_outside = np.median(nearby, axis=0) > TUNING.edge_fraction
    is_outside &= np.mean(nearby > 0, axis=0) > TUNING.thin_agreement
    rays = np.flatnonzero(in_class & is_outside.any())
    steps = is_outside.argmax() + rays % TUNING.surround_steps
    kept = valid[rays, steps] & (progress[rays, steps] > TUNING.edge_fraction)
    return rays[kept], steps[kept]


def ray_lengths(
    x: np.ndarray, valid: np.ndarray, ids: np.ndarray, stroke_numbers: np.ndarray
) -> np.ndarray:
    """Return how many points (R,) of each ray lie in the region where it starts.

    One limit applies to all classes. If only some had samples near the borders, they would take
    the borders.

    Parameters
    ----------
    x : ndarray, shape (C, R, P)
        The colour at each of the P points of each ray.
    valid : ndarray of bool, shape (R, P)
        Which points are valid pixels.
    ids, stroke_numbers : ndarray of int, shape (R,)
        The class ID and the stroke from which each ray starts.
    """
    members = [ids == class_id for class_id in np.unique(ids)]
    colours = [np.median(x[:, in_class, 0], axis=1) for in_class in members]
    lengths, limit = np.zeros(len(ids)), min(min(map(np.sum, members)) / TUNING.min_rays, 1)
    for in_class, colour in zip(members, colours, strict=True):
        inside = valid[in_class]
        for in_other, other_colour in zip(members, colours, strict=True):
            if in_other is in_class:
                continue
            direction = (other_colour - colour) / max(np.square(other_colour - colour).sum(), 1e-30)
            progress = np.tensordot(direction, x[:, in_class], 1)
            residuals = (
                progress[:, 0] - direction @ colour,
                direction @ (x[:, in_other, 0] - other_colour[:, None]),
            )
            overlap = MAD_TO_SIGMA * sum(np.median(np.abs(residual)) for residual in residuals)
            separation = direction.any() / (overlap + 1e-6)
            limit = min(limit, np.interp(separation, TUNING.separation_range, (0, 1)))
            for number in np.unique(stroke_numbers[in_class]):
                in_stroke = stroke_numbers[in_class] == number
                start = np.median(progress[in_stroke, 0])
                inside[in_stroke] &= progress[in_stroke] < start + TUNING.edge_fraction
        lengths[in_class] = np.logical_and.accumulate(inside, axis=1).sum(axis=1)
    return lengths.clip(0, limit * TUNING.max_steps)


def _validity_and_colours(
    model: Model, window: Taps, memory: LRUCache, block: Block, region: Region
) -> list[np.ndarray]:
    """Return a plane of pixel validity, followed by the channels smoothed in `window`."""

    def make() -> np.ndarray:
        return local_mean(block.values[list(model.channels.used)], block.valid, window)

    key = ("smoothed", model.channels.used, model.prior.width, region_key(region))
    return [block.valid, *memory.get_or_compute(key, make)]
