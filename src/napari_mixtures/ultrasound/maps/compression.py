"""Whether an image is a scanner's log-compressed picture, and so no envelope."""

import numpy as np

from ...data.block import Block
from ...data.spread import thinned
from ...features.speckle_grain import Speckling
from .tissues import surroundings

LEFT_SKEW = -0.08
"""Quantile skewness. Rayleigh speckle has 0.12, a steady echo 0, and their logarithm -0.35."""
WIDE_RANGE = 0.4
"""The log of the ratio of bright to dark tissue from which growth can be judged."""
GROWTH = 0.75
"""An envelope's speckle grows as the first power of its brightness, and B-mode's near its root."""
WEAK = 0.36
"""The deviation of the log amplitude at a Nakagami m of 2.4. Tissue's envelope has more."""
ENLARGED = 8.0
"""In pixels. A picture with a longer grain along both axes was enlarged for a screen."""


class CompressedError(ValueError):
    """An image looks log-compressed. The one argument is the sign of that."""

    @property
    def finding(self) -> str:
        """The message without its remedy."""
        return f"The image looks log-compressed: {self.args[0]}. These maps would mean nothing."

    def __str__(self) -> str:
        return (
            f"{self.finding} Give the scanner's range, such as dynamic_range_db=60, or linear=True "
            "if the image is an envelope."
        )


def sign_of_compression(
    logs: Block, stored: np.ndarray, speckling: Speckling, levels: int, rgb: bool
) -> str:
    """What shows that one channel of log values is compressed, or "".

    `stored` are some of its values in their own units, `levels` is how many tissues it has, and
    `rgb` is whether it is grey stored in colour.
    """
    seen, calm = surroundings(logs, speckling.lengths)
    own, around = np.exp(thinned(np.array([logs.values[0][calm], seen[calm]], float), 2**16))
    dimmest, dark, bright, brightest = np.quantile(around, [0.25, 0.5, 0.75, 0.85])
    low, middle, high = np.quantile((own / around)[around >= brightest], [0.03, 0.5, 0.97])
    error = np.sqrt(np.prod(speckling.lengths[1:]) / calm.sum())
    if high + low - 2 * middle < (LEFT_SKEW - 5 * error) * (high - low):
        return "its speckle is skewed towards black"
    own, around = own[around >= dimmest], around[around >= dimmest]
    if levels <= 2:
        return ""
    (dim, lit), (rough, rougher) = (
        [np.median(one[around <= dark]), np.median(one[around >= bright])]
        for one in (around, np.abs(own - around))
    )
    flat = np.log(lit / dim) > WIDE_RANGE and rougher < rough * (lit / dim) ** GROWTH
    weak, picture = speckling.deviation < WEAK, is_picture(stored)
    if rgb or (picture and (weak or min(speckling.lengths[1:]) > ENLARGED)):
        return "it is a picture, with speckle as a screen shows it"
    if flat and levels > 4 and (weak or picture):
        return "its speckle does not grow in proportion to its brightness"
    return ""


def is_picture(values: np.ndarray) -> bool:
    """Whether values are 8-bit grey levels, as they are or scaled to 1."""
    grey = values * (255 if values.max(initial=0) <= 1 else 1)
    return bool(
        grey.max(initial=0) <= 255
        and np.allclose(grey, np.rint(grey), rtol=0, atol=1e-3)
        and grey.max() > 0.5
    )
