"""How many classes an image has, for `classes="auto"`.

A likelihood cannot tell: correlated pixels, the mixed pixels along edges and any misfit of the
family all reward another class. So classes are counted as peaks. The sample is averaged in
windows of several widths, the pixels near edges are dropped, and the rest are split wherever
their histogram has a valley too deep for chance. The width that shows most peaks decides.

Chance is judged from the noise, which is right only if the classes vary by nothing else. Where
they vary more, as tissues and photographs do, only empty valleys count, and only if they part next
to all of the variance.
"""

import numpy as np

from ...data.block import Block
from ...data.decision import Decision
from ...data.noise import WHITE, Noise, remaining
from ...data.spread import thinned
from ...features.averaged import Averaged
from ...mixture.samples import Samples, distinct
from ...mixture.valleys import Valleys
from .debris import without_gaps
from .haze_search import find_haze, is_varied_body
from .one_channel import MOSTLY_NOISE, with_spots
from .several_channels import channel_mean

MOST = 16
"""Classes. More cannot be told apart by their colours."""
WIDTHS = (1.5, 3.0, 5.0)
"""In pixels. The widest parts classes that are one deviation of white noise apart."""
POINTS = 2**14
"""Pixels in a histogram. The smallest class that counts then has 50."""
FEWEST_POINTS = 32
"""With fewer pixels away from edges, a width shows nothing."""
FLATTEST = 0.2
"""The share of pixels that is surely away from edges."""
NEAR_EDGE = 3.0
"""A pixel is near an edge if its local variance is this many times that of the flattest."""
FAINTEST_EDGE = 0.04
"""In the image's deviations: a smaller local deviation is a gentle slope, and no edge."""
ONE_LOOK = 0.06
"""The share of the noise's correlation area that counts as one independent look. It is far under 1
because ripples in a histogram lose their correlation much sooner than the values do."""
SHALLOW = {"depth": 0.7, "finest": 0.02, "smallest": 0.003}
"""What counts as a valley where noise explains the classes' spread: see `Valleys`."""
EMPTY = {"depth": 0.15, "finest": 0.04, "smallest": 0.01}
"""What counts as one where it does not."""
LOCAL_EXCESS = 2.5
"""Noise explains the classes' variance if that is under this many times the local variance."""
NOISE_EXCESS = 6.0
"""It must also be under this many times what averaging leaves of the measured noise."""
EXPLAINED = 0.95
"""The share of the flat pixels' variance that peaks must explain, if noise does not."""
LITTLE_NOISE = 0.2
"""An image of which noise makes less of the variance is more than one class, whatever its peaks."""
CONTINUUM = 3
"""The count where there are no peaks: dark, middling and bright."""
GRADES = 6
"""Objects with more levels of brightness than this each have their own, and are one class."""


def count_classes(
    block: Block, unbounded: Block, noise: Noise, objects: bool, seed: int
) -> Decision:
    """The number of classes in a sample, which may be known to show `objects` on a background.

    `unbounded` is the `block` with its hot and dead pixels.
    """
    if distinct(block.pixels, 2 * MOST) == 2 * MOST:  # Among fewer values, each may be a class.
        block = without_gaps(block)
    count, textured = _count_peaks(block, noise, np.random.default_rng(seed))
    if not textured and noise.share <= MOSTLY_NOISE:
        count = max(count, _plain_peaks(block, np.random.default_rng(seed)))
    evidence = f"The histogram has {count} distinct peak{'s' * (count > 1)}."
    if objects and not 2 < count <= GRADES:
        count, evidence = 2, "Bright objects lie on a background."
    elif textured and count == 2 and is_varied_body(channel_mean(block), noise):
        count = CONTINUUM + 1
        evidence = "One body, whose values form a continuum, lies on a background."
    elif count == 1 and not textured and with_spots(channel_mean(unbounded), 2):
        count, evidence = 2, "A few spots stand far out from one even background."
    elif count == 1 and (textured or noise.share < LITTLE_NOISE):
        if len(block.values) == 1 and find_haze(block.with_values(-block.values), noise)[1]:
            count, evidence = 2, "Dark objects lie on a background."
        else:
            count = CONTINUUM
            evidence = "The values form a continuum with no distinct peaks, so this is a start."
    return Decision(distinct(unbounded.pixels, min(count, MOST)), evidence, "classes")


def _count_peaks(block: Block, noise: Noise, rng: np.random.Generator) -> tuple[int, bool]:
    """The most peaks at any width, and whether they vary by more than noise at every width."""
    levelled = block.values
    if unaveraged := noise.share > MOSTLY_NOISE:  # Rounding would leave a valley at every step.
        steps = Samples.of(thinned(block.pixels)).steps[:, None, None, None, None]
        levelled = levelled + steps * (rng.random(levelled.shape, np.float32) - 0.5)
    levelled = noise.levelled(levelled)
    some = thinned(block.with_values(levelled).pixels).astype(float)[..., None, None, None]
    mean, deviation = (one(some, axis=1, keepdims=True) for one in (np.mean, np.std))
    block = block.with_values(((levelled - mean) / deviation.clip(1e-300)).astype(np.float32))
    count, textured = 1, True
    for width in (0.0,) * unaveraged + WIDTHS:
        groups, by_noise = _peaks(Averaged(width, noise.grain)(block), noise, width, rng)
        total = _variance([np.hstack(groups)]) if groups else 0
        if by_noise or (total and _variance(groups) < (1 - EXPLAINED) * total):
            count, textured = max(count, len(groups)), textured and not by_noise
    return count, textured


def _plain_peaks(block: Block, rng: np.random.Generator) -> int:
    """The peaks with next to nothing between them among single pixels, edges and all.

    Averaging would hide a class that is only a few pixels thick, such as a brain's cortex.
    """
    x = thinned(block.pixels, POINTS).astype(float)
    x += Samples.of(x).steps[:, None] * (rng.random(x.shape) - 0.5)
    x /= x.std(axis=1, keepdims=True).clip(1e-300)
    span = float(np.linalg.norm(np.ptp(np.quantile(x, [0.002, 0.998], axis=1), axis=0))) or 1.0
    return len(Valleys(1.0, span, x.shape[1], **EMPTY).groups(x, rng))


def _variance(groups: list[np.ndarray]) -> float:
    """Within some groups of samples (D, N), summed over the channels."""
    sizes = [group.shape[1] for group in groups]
    return float(np.average([group.var(axis=1).sum() for group in groups], weights=sizes))


def _peaks(
    block: Block, noise: Noise, width: float, rng: np.random.Generator
) -> tuple[list[np.ndarray], bool]:
    """The samples of each peak away from edges, and whether noise explains their spread."""
    around = Averaged(float(np.hypot(width / 2, 1)), noise.grain)
    squares = around(block.with_values(np.square(block.values).sum(axis=0))).values
    local = np.maximum(squares - np.square(around(block).values).sum(axis=0), 1e-5)
    limit = NEAR_EDGE * np.quantile(thinned(local[block.valid]), FLATTEST)
    flat = np.flatnonzero(block.valid & (local <= limit + FAINTEST_EDGE**2 * len(block.values)))
    if len(flat) < FEWEST_POINTS:
        return [], False
    x = block.flat[:, thinned(flat, POINTS)].astype(float)

    widths = width, np.hypot(width, around.width)
    left, less = (remaining(one, noise.grain, block.ratios) for one in widths)
    area = np.prod(np.hypot(noise.grain, WHITE)[block.ratios > 0] / WHITE) / left
    repeats = max(float(ONE_LOOK * area * x.shape[1] / len(flat)), 1)
    ends = np.quantile(thinned(block.pixels, POINTS), [0.002, 0.998], axis=1)
    span = float(np.linalg.norm(ends[1] - ends[0])) or 1.0
    groups = Valleys(repeats, span, x.shape[1], **SHALLOW).groups(x, rng)
    within = _variance(groups)
    # Of the noise's variance, the wider window sees the part that it would average away.
    if (
        within * (1 - less / left) <= LOCAL_EXCESS * local.take(flat).mean()
        and within <= NOISE_EXCESS * len(x) * noise.share * left
    ):
        return groups, True
    return Valleys(repeats, span, x.shape[1], **EMPTY).groups(x, rng), False
