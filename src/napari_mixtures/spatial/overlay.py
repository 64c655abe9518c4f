"""Colour that is drawn over a grey image: Doppler flow, calipers, a scanner's lettering."""

import numpy as np

from .block import Block

TINT = 0.06
"""Lossy compression parts a grey pixel's channels by less than this share of the image's range."""
GREY = 0.01
MOSTLY = 0.3
"""An image is grey if this share of its lit pixels have channels that agree to within `GREY`."""


def grey_tolerance(sample: Block) -> float | None:
    """How far a grey pixel's channels may part, or None unless this is grey stored as RGB(A)."""
    if len(sample.values) not in (3, 4) or not sample.valid.any():
        return None
    pixels = sample.pixels[:, :: 1 + int(sample.valid.sum()) // 2**15]
    if len(pixels) == 4 and np.mean(pixels[3] == np.median(pixels[3])) < MOSTLY:
        return None
    least, most = pixels[:3].min(axis=0), pixels[:3].max(axis=0)
    low, high = np.quantile(most, [0.001, 0.999]).tolist()
    lit = most >= low + TINT * (high - low)
    grey = np.mean((most - least)[lit] <= GREY * (high - low)) >= MOSTLY
    return TINT * (high - low) if grey else None


def as_grey(block: Block, tolerance: float) -> Block:
    """Every channel set to the grey level, with the coloured pixels left out."""
    least, most = block.values[:3].min(axis=0), block.values[:3].max(axis=0)
    tint = most - least
    values = np.broadcast_to(least + tint / 2, block.values.shape)
    return Block(values, block.valid & (tint <= tolerance), block.ratios)
