"""How many classes an image has, for `classes="auto"`.

A likelihood cannot tell: correlated pixels, the mixed pixels along edges and any misfit of the
family all reward another class. So classes are counted as peaks. The sample is averaged in
windows of several widths, the pixels near edges are dropped, and the rest are split wherever
their histogram has a valley too deep for chance. The width that shows most peaks decides.

Chance is judged from the noise, which is right only if the classes vary by nothing else. Where
they vary more, as tissues and photographs do, only empty valleys count, and only if they part next
to all of the variance.
"""

from dataclasses import replace

import numpy as np

from ...data.block import Block
from ...data.decision import Decision
from ...data.noise import WHITE, Noise, remaining
from ...data.spread import thinned
from ...features.averaged import Averaged
from ...mixture.samples import Samples, distinct
from ...mixture.valleys import Valleys
from .haze import is_varied_body
from .one_channel import NO_SIGNAL, with_spots, without_gaps

MOST = 16
WIDTHS = (1.5, 3.0, 5.0)
POINTS = 2**14
FEWEST_POINTS = 32
FLATTEST = 0.2
FLAT = 3.0
GENTLE = 0.04
"""A pixel is near an edge if the variance around it is over `FLAT` times that of the `FLATTEST`
share of pixels, and its deviation over `GENTLE` times the image's."""
REPEATS = 0.06
"""The share of the noise's correlation area that counts as one look. It is far under 1 because
ripples in a histogram lose their correlation much sooner than the values do."""
SHALLOW = {"depth": 0.7, "finest": 0.02, "smallest": 0.003}
EMPTY = {"depth": 0.15, "finest": 0.04, "smallest": 0.01}
"""What counts as a valley where noise explains the classes' spread, and where it does not."""
TIGHT = 2.5
"""Noise explains the classes' spread if that is under this many times what it predicts."""
LEFT = 6.0
"""It must also be under this many times what averaging leaves of the noise."""
EXPLAINED = 0.95
"""The share of the flat pixels' variance that peaks must explain, if noise does not."""
USUAL = 3
"""The count for a continuum: dark, middling and bright."""
GRADES = 6
"""Objects with more levels of brightness than this each have their own, and are one class."""


def count_classes(
    block: Block, everything: Block, noise: Noise, objects: bool, seed: int
) -> Decision:
    """The number of classes in a sample, which may be known to show `objects` on a background.

    `everything` is the `block` with its hot and dead pixels.
    """
    rng = np.random.default_rng(seed)
    if distinct(block.pixels, 2 * MOST) == 2 * MOST:  # Among fewer values, each may be a class.
        block = without_gaps(block)
    levelled, unclipped = _levelled(block, noise, rng), _unclipped(block)
    count, textured = 1, True
    for width in (0.0,) * (noise.share > NO_SIGNAL) + WIDTHS:
        averaged = Averaged(width, noise.grain)(levelled)
        # Pixels pile up where they are clipped, and the pile is a peak until it is averaged.
        groups, tight = _peaks(averaged, block.valid if width else unclipped, noise, width, rng)
        if not (tight or _crisp(groups)):
            continue
        count, textured = max(count, len(groups)), textured and not tight
    evidence = f"The histogram has {count} distinct peak{'s' * (count > 1)}."
    if objects and not 2 < count <= GRADES and (textured or count > 1):
        count, evidence = 2, "Bright objects lie on a background."
    elif textured and count == 2 and is_varied_body(block, noise):
        count, evidence = (
            USUAL + 1,
            "One body, whose values form a continuum, lies on a background.",
        )
    elif textured and count == 1:
        count, evidence = (
            USUAL,
            "The values form a continuum with no distinct peaks, so this is a start.",
        )
    elif count == 1 == len(block.values) and with_spots(everything, 2) is not None:
        count, evidence = 2, "A few spots stand far out from one even background."
    return Decision(distinct(everything.pixels, min(count, MOST)), evidence, "classes")


def _crisp(groups: list[np.ndarray]) -> bool:
    """Whether groups of samples (D, N) hold next to all of their variance between them."""
    within = sum(group.var(axis=1).sum() * group.shape[1] for group in groups)
    return (
        bool(groups)
        and within
        < (1 - EXPLAINED) * np.hstack(groups).var(axis=1).sum() * np.hstack(groups).shape[1]
    )


def _levelled(block: Block, noise: Noise, rng: np.random.Generator) -> Block:
    """Values with even noise and unit variance, dithered so that rounding leaves no valleys."""
    pairs = block.valid[..., 1:] & block.valid[..., :-1]
    jumps = np.array([np.abs(np.diff(plane)[pairs]).sum() for plane in block.values])
    # Where there is no noise, the steps between values are those between classes.
    steps = np.minimum(Samples.of(thinned(block.pixels)).steps, 2 * jumps / max(pairs.sum(), 1))
    dither = rng.random(block.values.shape, np.float32) - 0.5
    noise = replace(noise, origin=noise.origin - float(steps[0]) / 2)
    block = block.with_values(noise.levelled(block.values + dither * _by_channel(steps)))
    some = thinned(block.pixels).astype(float)
    centred = block.values - _by_channel(some.mean(axis=1))
    return block.with_values(centred / _by_channel(some.std(axis=1)))


def _unclipped(block: Block) -> np.ndarray:
    pixels = block.pixels
    low, high = _by_channel(pixels.min(axis=1)), _by_channel(pixels.max(axis=1))
    return block.valid & ((block.values > low) & (block.values < high)).all(axis=0)


def _by_channel(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)[:, None, None, None, None]


def _peaks(
    block: Block, usable: np.ndarray, noise: Noise, width: float, rng: np.random.Generator
) -> tuple[list[np.ndarray], bool]:
    """The samples of each peak away from edges, and whether noise explains their spread."""
    reach = float(np.hypot(width / 2, 1))
    squares = Averaged(reach, noise.grain)(block.with_values(np.square(block.values).sum(axis=0)))
    local = squares.values - np.square(Averaged(reach, noise.grain)(block).values).sum(axis=0)
    local = np.maximum(local, 1e-5)
    limit = FLAT * np.quantile(thinned(local[block.valid]), FLATTEST)
    flat = np.flatnonzero(usable & (local <= limit + GENTLE**2 * len(block.values)))
    if len(flat) < FEWEST_POINTS:
        return [], False
    x = block.flat[:, thinned(flat, POINTS)].astype(float)

    left, less = (remaining(w, noise.grain, block.ratios) for w in (width, np.hypot(width, reach)))
    area = np.prod(np.hypot(noise.grain, WHITE)[block.ratios > 0] / WHITE) / left
    repeats = max(float(REPEATS * area * x.shape[1] / len(flat)), 1)
    ends = np.quantile(thinned(block.pixels, POINTS), [0.002, 0.998], axis=1)
    span = float(np.linalg.norm(ends[1] - ends[0])) or 1.0
    groups = Valleys(repeats, span, x.shape[1], **SHALLOW).groups(x, rng)
    within = sum(group.var(axis=1).sum() * group.shape[1] for group in groups) / x.shape[1]
    # Of the noise's variance, the wider window sees the part that it would average away.
    if (
        within * (1 - less / left) <= TIGHT * local.take(flat).mean()
        and within <= LEFT * len(x) * noise.share * left
    ):
        return groups, True
    return Valleys(repeats, span, x.shape[1], **EMPTY).groups(x, rng), False
