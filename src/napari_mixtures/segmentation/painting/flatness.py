"""Whether painted classes are plain levels of brightness or colour under noise.

Texture then adds nothing, and its wide windows would only cost thin structures and borders.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from ...data.strokes import Strokes
from ...prepare.patches import pixels_at
from ...prepare.source import Source

PLACES, FEWEST_PLACES = 128, 8
"""How many of a class's painted pixels are looked around, and how many show if it is flat."""
OFFSETS = np.array([(0, 0, y, x) for y, x in product((-3, -1, 1, 3), repeat=2)]).T
FLAT = 0.35
"""A flat class varies from place to place by less than this share of its variance within one."""
CONFUSED = 0.3
"""A class is apart if less than this share of its places look like another. Strokes overshoot."""


def flat_and_apart(painting: Sequence[tuple[Source, Strokes]], channels: Sequence[int]) -> bool:
    found = [_surroundings(source, strokes) for source, strokes in painting if strokes.classes]
    ids, means, noise = (np.concatenate(part, axis=-1) for part in zip(*found, strict=True))
    means, noise = means[list(channels)], noise[list(channels)]
    members = [ids == one for one in np.unique(ids)]
    long = np.array([own.sum() >= FEWEST_PLACES for own in members])
    if not long.any():
        return False
    centres = np.array([np.median(means[:, own], axis=1) for own in members])[..., None]
    squares = np.square(means - centres)
    # Medians, since a stroke may brush a border. That of a squared normal deviate is 0.455.
    between = np.array([np.median(squares[k][:, own], 1) for k, own in enumerate(members)]) / 0.455
    within = np.array([np.median(noise[:, own], axis=1) for own in members])
    if np.mean(between[long].sum(axis=1) <= FLAT * within[long].sum(axis=1)) <= 0.5:
        return False
    between[~long] = between[long].max(axis=0)
    spreads = (between + 1e-4 * means.var(axis=1) + 1e-30)[..., None]
    likeliest = (squares / spreads + np.log(spreads)).sum(axis=1).argmin(axis=0)
    return all(np.mean(likeliest[own] != k) < CONFUSED for k, own in enumerate(members))


def _surroundings(source: Source, strokes: Strokes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some painted IDs (N,), and each channel's mean and variance (C, N) around them."""
    some = strokes.sampled(PLACES)
    last = np.array(source.shape)[:, None] - 1
    points = (some.points[..., None] + OFFSETS[:, None]).reshape(4, -1).clip(0, last)
    seen = pixels_at(source, points).astype(float).reshape(-1, len(some.ids), OFFSETS.shape[1])
    values, valid = seen[:-1], seen[-1]
    counts = np.maximum(valid.sum(axis=1), 1)
    means = (values * valid).sum(axis=2) / counts
    return some.ids, means, (np.square(values - means[..., None]) * valid).sum(axis=2) / counts
