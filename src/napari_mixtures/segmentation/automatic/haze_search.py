"""Whether bright objects lie on a background, and how to take away its haze."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...data.block import Block
from ...data.noise import Noise
from ...data.spread import thinned
from ...features.averaged import Averaged
from ...features.flattened import WIDEST, BackgroundSubtracted
from ...mixture.histogram_fit import UniformHistogram
from ...mixture.samples import Samples
from .debris import without_debris
from .thresholds import object_cuts

RADII = 2.0
"""In radii of the usual object: the top-hat's radius, which a clump of a few still fits within."""
NARROWEST = 6
"""In pixels: the least radius, so that the background does not follow the noise."""
CONTRAST = (5.2, 6.4)
"""In interquartile ranges of the background: over these contrasts, objects come to stand clear of
it. Photographs and ultrasound have up to 5 once they are flattened."""
CLEARER = (1.0, 1.3)
"""Over these gains in that contrast, taking the background away comes to help."""
OUTLINED = (0.06, 0.1)
"""Over these shares of the image's edges, a background comes to hold regions of its own. Haze
under nuclei has up to 0.04."""
ONE_BODY = (0.5, 0.7)
"""Over these shares of their area in one piece, bright things come to be one body, as a head is."""
ALONE = 0.9
"""With this share in one piece, there is next to nothing beside that body."""
VARIED = 0.1
"""A body's inside is uneven if its quartiles are this share of its contrast apart."""


def find_haze(block: Block, noise: Noise) -> tuple[BackgroundSubtracted, bool]:
    """The features that take away as much of one channel's background as is evidently haze.

    Also whether the block shows bright objects on a background at all.
    """
    flat = seen = _denoised(block, noise)
    cut, before, _ = _two_classes(seen)
    for _ in range(2):  # Under haze, objects look larger than they are.
        radius = float(np.clip(RADII * _usual_radius(flat, cut), NARROWEST, WIDEST))
        features = BackgroundSubtracted(round(radius, 1))
        background = features.background(seen)
        flat = seen.with_values(seen.values - background)
        cut, contrast, _ = _two_classes(flat)
    objects = np.interp(contrast, CONTRAST, (0, 1))
    if objects:
        objects *= np.interp(_outlined(seen, background, int(radius / 3)), OUTLINED, (1, 0))
        objects *= np.interp(_largest_share(flat, cut), ONE_BODY, (1, 0))
    share = round(float(objects * np.interp(contrast / before, CLEARER, (0, 1))), 2)
    level = float(np.median(thinned(background[0][block.valid])))
    return replace(features, level=level, share=share), bool(objects > 0.5)


def is_varied_body(block: Block, noise: Noise) -> bool:
    """Whether all that is bright in one channel is one body, whose inside is far from even."""
    seen = _denoised(block, noise)
    cut, _, gap = _two_classes(seen)
    some = thinned(seen.pixels[0])
    spread = np.ptp(np.quantile(some[some >= min(cut, some.max())], [0.25, 0.75]))
    return bool(spread > VARIED * gap and _largest_share(seen, cut) > ALONE)


def _denoised(block: Block, noise: Noise) -> Block:
    return Averaged(float(np.hypot(noise.width(block.ratios), 1)), noise.grain)(block)


def _two_classes(block: Block) -> tuple[float, float, float]:
    """The threshold between background and objects, their contrast, and the gap between them."""
    some = thinned(block.pixels)[:, None, None, None]
    bulk = without_debris(Block(some, np.ones(some.shape[1:], bool), block.ratios), Noise())[0]
    histogram = UniformHistogram.of(Samples.of(bulk.pixels), 2)
    cuts = object_cuts(histogram, 2)
    low, medians, high = histogram.quartiles(cuts)
    gap = float(medians[1] - medians[0])
    return float(cuts[0]), gap / float(high[0] - low[0]), gap


def _largest_share(block: Block, cut: float) -> float:
    """The share of the pixels above a threshold that is in the largest piece of its plane."""
    planes = ((block.values[0] > cut) & block.valid).reshape(-1, *block.valid.shape[2:])
    sizes = [
        np.bincount(ndimage.label(ndimage.binary_fill_holes(plane))[0].ravel(), minlength=2)[1:]
        for plane in planes[thinned(np.arange(len(planes)), 8)]
    ]
    return sum(int(one.max()) for one in sizes) / max(sum(int(one.sum()) for one in sizes), 1)


def _usual_radius(block: Block, cut: float) -> float:
    """Of what is above a threshold: twice its area over its perimeter, in pixels."""
    inside, valid, crossings = (block.values[0] > cut) & block.valid, block.valid, 0
    for before, after in (np.s_[..., :-1, :], np.s_[..., 1:, :]), (np.s_[..., :-1], np.s_[..., 1:]):
        crossed = (inside[before] != inside[after]) & valid[before] & valid[after]
        crossings += int(np.count_nonzero(crossed))
    return 2 * np.count_nonzero(inside) / (crossings * np.pi / 4 + 1)


def _outlined(block: Block, background: np.ndarray, lag: int) -> float:
    """The share of the image's changes over a `lag` in pixels that the background follows."""
    rows = np.s_[..., ::4, :]
    valid = block.valid[rows][..., lag:] & block.valid[rows][..., :-lag]
    own, followed = (
        (x[0][rows][..., lag:] - x[0][rows][..., :-lag])[valid] for x in (block.values, background)
    )
    return float(np.sum(own * followed, dtype=float) / max(np.sum(own * own, dtype=float), 1e-30))
