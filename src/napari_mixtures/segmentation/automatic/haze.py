"""Whether bright objects lie on an uneven background, and how to take that away."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...data.block import Block
from ...data.noise import Noise
from ...data.spread import thinned
from ...features.averaged import Averaged
from ...features.flattened import WIDEST, Flattened
from ...mixture.histogram_fit import Histogram
from ...mixture.samples import Samples
from .brightness import object_borders
from .one_channel import without_debris

RADII = 2.0
"""The background is what is wider than this many times the usual object."""
NARROWEST = 6
"""In pixels: the least radius."""
CONTRAST = (5.2, 6.4)
"""Between these, objects come to stand clear of their background: see `Brightness.contrast`. Any
textured picture has up to 5 once it is flattened."""
COVERED = (0.4, 0.48)
"""Between these shares of the image, bright things cease to be objects on a background."""
CLEARER = (1.0, 1.3)
"""Between these gains in that contrast, taking the background away comes to help."""
UNEVEN = (0.05, 0.12)
"""Between these deviations, in gaps to the objects, a background comes to matter."""
OUTLINED = (0.06, 0.1)
"""Between these shares of the image's edges, a background comes to hold things of its own."""
ONE_BODY = (0.5, 0.7)
"""Between these shares in one piece, bright things come to be one body, such as a head."""
WHOLE = 0.9
"""With this share in one piece, there is next to nothing beside that body."""
VARIED = 0.1
"""A body's inside is uneven if its quartiles are this share of its contrast apart."""


def flattening(block: Block, noise: Noise) -> tuple[Flattened, bool]:
    """The features that take away as much of the background as is evidently haze.

    Also whether the image is objects on a background at all.
    """
    seen = Averaged(float(np.hypot(noise.width(block.ratios), 1)), noise.grain)(block)
    flat, (border, before, gap) = seen, _two_classes(seen)
    for _ in range(2):
        wanted = RADII * _usual_radius(flat, border)
        radius = np.clip(wanted, NARROWEST, WIDEST)
        features = Flattened(round(float(radius), 1))
        background = features.background(seen)
        flat = seen.with_values(seen.values - background)
        border, contrast, gap = _two_classes(flat)
    some = thinned(background[0][block.valid])
    outlined = _outlined(seen, background, int(radius / 3))
    objects = np.interp(contrast, CONTRAST, (0, 1)) * np.interp(outlined, OUTLINED, (1, 0))
    objects *= np.interp(np.mean(thinned(flat.pixels) > border), COVERED, (1, 0))
    objects *= np.interp(largest_share(flat, border), ONE_BODY, (1, 0))
    hazy = np.interp(some.std() / gap, UNEVEN, (0, 1)) * np.interp(
        contrast / before, CLEARER, (0, 1)
    )
    share = round(float(objects * hazy * np.interp(wanted / WIDEST, (1, 1.25), (1, 0))), 2)
    return replace(features, level=float(np.median(some)), share=share), bool(objects > 0.5)


def is_varied_body(block: Block, noise: Noise) -> bool:
    """Whether all that is bright is one body, whose inside is far from even."""
    grey = block.with_values(block.values.mean(axis=0, keepdims=True))
    seen = Averaged(float(np.hypot(noise.width(block.ratios), 1)), noise.grain)(grey)
    border, _, gap = _two_classes(seen)
    some = thinned(seen.pixels[0])
    spread = np.ptp(np.quantile(some[some >= min(border, some.max())], [0.25, 0.75]))
    return bool(spread > VARIED * gap and largest_share(seen, border) > WHOLE)


def largest_share(block: Block, border: float) -> float:
    """The share of the pixels brighter than a border that is in the largest piece of its plane."""
    planes = ((block.values[0] > border) & block.valid).reshape(-1, *block.valid.shape[2:])
    sizes = [
        np.bincount(ndimage.label(ndimage.binary_fill_holes(plane))[0].ravel(), minlength=2)[1:]
        for plane in planes[thinned(np.arange(len(planes)), 8)]
    ]
    return sum(int(one.max()) for one in sizes) / max(sum(int(one.sum()) for one in sizes), 1)


def _two_classes(block: Block) -> tuple[float, float, float]:
    """The border between background and objects, their contrast, and the gap between them."""
    bulk = thinned(without_debris(block, Noise())[0].pixels)
    histogram = Histogram.of(Samples.of(bulk), 2)
    borders = object_borders(histogram, 2)
    low, medians, high = histogram.quartiles(borders)
    gap = float(medians[1] - medians[0])
    return float(borders[0]), gap / float(high[0] - low[0]), gap


def _usual_radius(block: Block, border: float) -> float:
    """Of what is brighter than the border: twice its area over its perimeter, in pixels."""
    inside, valid, crossings = (block.values[0] > border) & block.valid, block.valid, 0.0
    for before, after in (np.s_[..., :-1, :], np.s_[..., 1:, :]), (np.s_[..., :-1], np.s_[..., 1:]):
        crossings += np.count_nonzero(
            (inside[before] != inside[after]) & valid[before] & valid[after]
        )
    return 2 * np.count_nonzero(inside) / (crossings * np.pi / 4 + 1)


def _outlined(block: Block, background: np.ndarray, lag: int) -> float:
    """The share of the image's changes over a `lag` in pixels that the background follows."""
    rows = np.s_[..., ::4, :]
    valid = block.valid[rows][..., lag:] & block.valid[rows][..., :-lag]
    own, followed = (
        (x[0][rows][..., lag:] - x[0][rows][..., :-lag])[valid] for x in (block.values, background)
    )
    return float(np.sum(own * followed, dtype=float) / max(np.sum(own * own, dtype=float), 1e-30))
