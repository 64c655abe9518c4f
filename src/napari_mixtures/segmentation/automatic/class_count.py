"""Estimate the number of classes, for `classes="auto"`, by counting the histogram's modes.

A likelihood criterion such as BIC overcounts: correlated pixels, the mixed pixels along edges and
any misfit of the family all reward another class. Instead the sample is smoothed at several scales,
the pixels near edges are dropped, and the rest are split at each significant valley of their
histogram. The scale with the most modes decides.

Significance is judged from the noise, which is right only if the classes vary by nothing else.
Where they vary more, as tissues and photographs do, only nearly empty valleys count, and only if
the modes explain nearly all of the variance.
"""

from dataclasses import dataclass

import numpy as np

from ...data.block import Block
from ...data.decision import Decision
from ...data.noise import WHITE_NOISE_SIGMA, Noise, remaining_variance
from ...data.spread import thinned
from ...features.averaged import Averaged
from ...mixture.samples import Samples, count_distinct
from ...mixture.valleys import ModeSplitter, ValleyCriterion
from ...prepare.emptiness import is_empty
from ...prepare.patches import sample_stride, subsampled
from . import levels
from .background import is_uneven_body
from .clusters import channel_mean
from .outliers import without_gaps


@dataclass(frozen=True)
class ClassCountTuning:
    """The tuned values of the count of classes."""

    max_classes: int = 16
    """More cannot be told apart by their display colours."""
    widths: tuple[float, ...] = (1.5, 3.0, 5.0)
    """The smoothing scales, in pixels. The widest separates classes that are one standard deviation
    of white noise apart."""
    max_pixels: int = 2**14
    """Pixels in a histogram. The smallest class that counts then has 50."""
    min_pixels: int = 32
    """A scale that leaves fewer pixels away from edges is skipped."""
    flat_fraction: float = 0.2
    """The fraction of pixels that is assumed to be away from edges."""
    edge_variance: float = 3.0
    """A pixel is near an edge if its local variance is this many times that of those. Tuned."""
    min_edge: float = 0.04
    """A smaller local deviation than this, in the image's standard deviations, is no edge."""
    independent_area: float = 0.06
    """The fraction of the noise's correlation area that counts as one independent sample. It is far
    below 1 because a histogram's fluctuations decorrelate much sooner than the values do."""
    shallow_valley: tuple[float, float, float] = (0.7, 0.02, 0.003)
    """The fields of the `ValleyCriterion` where noise explains the classes' variance. Tuned."""
    empty_valley: tuple[float, float, float] = (0.15, 0.04, 0.01)
    """The same where it does not. Tuned."""
    max_local_ratio: float = 2.5
    """Noise explains the classes' variance if that is under this many times the local variance."""
    max_noise_ratio: float = 6.0
    """It must also be under this many times the variance of the smoothed noise. Both are tuned."""
    min_explained: float = 0.95
    """The fraction of the variance that the modes must explain, if noise does not. Tuned."""
    single_class_noise: float = 0.2
    """An image with a smaller fraction of its variance in noise has more than one class. Tuned."""
    continuum_classes: int = 3
    """The count where there are no modes: dark, medium and bright."""
    max_object_modes: int = 6
    """Objects with more modes than this each have their own intensity, and are one class."""


TUNING = ClassCountTuning()
CONTINUUM = Decision(
    TUNING.continuum_classes,
    "The values form a continuum with no distinct peaks, so this is a start.",
    "classes",
)


def count_classes(
    block: Block, all_pixels: Block, noise: Noise, has_objects: bool, seed: int
) -> Decision:
    """Return the number of classes in a sample, as a decision with its evidence.

    Parameters
    ----------
    block : Block
        The sample, with hot and dead pixels marked invalid.
    all_pixels : Block
        The same with those pixels valid.
    noise : Noise
    has_objects : bool
        Whether the sample is known to show objects on a background.
    seed : int
    """
    many_values = 2 * TUNING.max_classes
    if count_distinct(block.pixels, many_values) == many_values:  # Else any value may be a class.
        block = without_gaps(block)
    # Objects stand well above the noise, so the least smoothing is enough to show their modes.
    widths = TUNING.widths[:1] if has_objects else TUNING.widths
    if noise.share > levels.TUNING.suspect_noise:  # The noise may be a fine pattern.
        widths = (0.0, *widths)
    count, is_textured = _count_smoothed_modes(block, noise, widths, np.random.default_rng(seed))
    if not is_textured and noise.share <= levels.TUNING.suspect_noise:
        count = max(count, _count_unsmoothed_modes(block, np.random.default_rng(seed)))
    evidence = f"The histogram has {count} distinct {'peak' if count == 1 else 'peaks'}."
    if has_objects and not 2 < count <= TUNING.max_object_modes:
        count, evidence = 2, "Objects lie on a background."
    elif is_textured and count == 2 and is_uneven_body(channel_mean(block), noise):
        count = TUNING.continuum_classes + 1
        evidence = "One body, whose values form a continuum, lies on a background."
    elif count == 1 and not is_textured and _has_spots(all_pixels):
        count, evidence = 2, "A few spots stand far out from one even background."
    elif count == 1 and (is_textured or noise.share < TUNING.single_class_noise):
        count, evidence = CONTINUUM.value, CONTINUUM.evidence
    count = count_distinct(all_pixels.pixels, min(count, TUNING.max_classes))
    return Decision(count, evidence, "classes")


def is_empty_field(all_pixels: Block, noise: Noise, seed: int) -> bool:
    """Whether a sample has nothing but noise and drift, and so one mode, smoothed or not."""
    if not is_empty(all_pixels, max(noise.grain[1:])):
        return False
    rng = np.random.default_rng(seed)
    modes, _ = _count_smoothed_modes(all_pixels, noise, TUNING.widths, rng)
    return modes == 1 and _count_unsmoothed_modes(all_pixels, rng) == 1


def _has_spots(block: Block) -> bool:
    return levels.fit_outlier_class(channel_mean(block), Noise(), 2) is not None


def _count_smoothed_modes(
    block: Block, noise: Noise, widths: tuple[float, ...], rng: np.random.Generator
) -> tuple[int, bool]:
    """Return the most modes at any scale, and whether noise explains their variance at none."""
    values = block.values
    if 0 in widths:  # Unsmoothed pixels are dithered, since rounding leaves a valley at each step.
        steps = Samples.of(thinned(block.pixels)).steps[:, None, None, None, None]
        values = values + steps * (rng.random(values.shape, np.float32) - 0.5)
    block = block.with_values(values)
    subsample = noise.stabilise_variance(thinned(block.pixels))[..., None, None, None]
    mean = subsample.mean(axis=1, dtype=float, keepdims=True).astype(np.float32)
    deviation = subsample.std(axis=1, dtype=float, keepdims=True).clip(1e-30).astype(np.float32)
    count, is_textured = 1, True
    for width in widths:
        smoothed = levels.smooth_stabilised(block, noise, width)
        smoothed = subsampled(smoothed, sample_stride(block) if width else 1)
        smoothed = smoothed.with_values((smoothed.values - mean) / deviation)
        modes, noise_explains = _modes_away_from_edges(smoothed, block.ratios, noise, width, rng)
        total = _within_variance([np.hstack(modes)]) if modes else 0
        modes_explain = total and _within_variance(modes) < (1 - TUNING.min_explained) * total
        if noise_explains or modes_explain:
            count = max(count, len(modes))
            is_textured = is_textured and not noise_explains
    return count, is_textured


def _count_unsmoothed_modes(block: Block, rng: np.random.Generator) -> int:
    """Count the modes that nearly empty valleys separate, among all pixels including edges.

    Smoothing would hide a class that is only a few pixels thick, such as a brain's cortex.
    """
    x = thinned(block.pixels, TUNING.max_pixels).astype(float)
    x += Samples.of(x).steps[:, None] * (rng.random(x.shape) - 0.5)
    x /= x.std(axis=1, keepdims=True).clip(1e-300)
    criterion = ValleyCriterion(*TUNING.empty_valley)
    return len(ModeSplitter(criterion, 1.0, _value_range(x), x.shape[1]).split(x, rng))


def _modes_away_from_edges(
    smoothed: Block, ratios: np.ndarray, noise: Noise, width: float, rng: np.random.Generator
) -> tuple[list[np.ndarray], bool]:
    """Split the flat pixels of a standardised block, smoothed over `width` pixels, into modes.

    `ratios` are those of the block before any subsampling. Returns each mode's samples (D, N_k),
    and whether noise explains their variance.
    """
    window = Averaged(float(np.hypot(width / 2, 1)), noise.grain)
    squares = np.square(smoothed.values).sum(axis=0, keepdims=True)
    moments = window.in_parts(smoothed.with_values(np.vstack([squares, smoothed.values]))).values
    mean_square, mean = moments[0], moments[1:]
    local_variance = np.maximum(mean_square - np.square(mean).sum(axis=0), 1e-5)
    flat_variance = np.quantile(thinned(local_variance[smoothed.valid]), TUNING.flat_fraction)
    limit = TUNING.edge_variance * flat_variance + TUNING.min_edge**2 * len(smoothed.values)
    flat = np.flatnonzero(smoothed.valid & (local_variance <= limit))
    if len(flat) < TUNING.min_pixels:
        return [], False
    x = smoothed.flat[:, thinned(flat, TUNING.max_pixels)].astype(float)

    noise_left = remaining_variance(width, noise.grain, ratios)
    left_by_window = remaining_variance(np.hypot(width, window.width), noise.grain, ratios)
    grain_area = (
        np.prod(np.hypot(noise.grain, WHITE_NOISE_SIGMA)[ratios > 0] / WHITE_NOISE_SIGMA)
        / noise_left
    )
    sampled = x.shape[1] / len(flat) * np.prod(smoothed.ratios[ratios > 0] / ratios[ratios > 0])
    redundancy = max(float(TUNING.independent_area * grain_area * sampled), 1)
    value_range = _value_range(thinned(smoothed.pixels, TUNING.max_pixels))

    def split(valley: tuple[float, float, float]) -> list[np.ndarray]:
        splitter = ModeSplitter(ValleyCriterion(*valley), redundancy, value_range, x.shape[1])
        return splitter.split(x, rng)

    modes = split(TUNING.shallow_valley)
    within = _within_variance(modes)
    # The local variance holds only the part of the noise that the window would smooth away.
    expected_local = within * (1 - left_by_window / noise_left)
    if (
        expected_local <= TUNING.max_local_ratio * local_variance.take(flat).mean()
        and within <= TUNING.max_noise_ratio * len(x) * noise.share * noise_left
    ):
        return modes, True
    return split(TUNING.empty_valley), False


def _value_range(x: np.ndarray) -> float:
    """The diagonal of the box that holds all but the extreme 0.2% of samples (D, N)."""
    low, high = np.quantile(x, [0.002, 0.998], axis=1)
    return float(np.linalg.norm(high - low)) or 1.0


def _within_variance(groups: list[np.ndarray]) -> float:
    """The pooled variance within groups of samples (D, N_k), summed over the channels."""
    sizes = [group.shape[1] for group in groups]
    return float(np.average([group.var(axis=1).sum() for group in groups], weights=sizes))
