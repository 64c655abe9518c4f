"""Detect log compression, which makes envelope statistics meaningless."""

from dataclasses import dataclass

import numpy as np

from ...data.block import Block
from ...data.spread import thinned
from ...features.speckle_grain import SpeckleCorrelation
from .tissues import local_brightness


@dataclass(frozen=True)
class CompressionParameters:
    """Thresholds of `sign_of_compression`. One with no stated origin is empirical."""

    max_skewness: float = -0.08
    """Compressed speckle's quantile skewness is below this. A Rayleigh variable has 0.12, a
    coherent echo 0, and the logarithm of a Rayleigh variable -0.35.
    """
    min_log_range: float = 0.4
    """The least log ratio of bright to dark tissue over which the growth of speckle is judged."""
    max_growth: float = 0.75
    """Compressed speckle grows as a lower power of brightness than this. An envelope has 1, and
    B-mode about 0.5.
    """
    weak_deviation: float = 0.36
    """The standard deviation of the log amplitude at a Nakagami m of 2.4. Tissue has more."""
    enlarged_grain: float = 8.0
    """In pixels. A picture with a longer correlation length on both axes was enlarged for display.
    """


PARAMETERS = CompressionParameters()


class CompressedError(ValueError):
    """The image looks log-compressed. The one argument is the evidence, as a clause."""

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
    logs: Block, stored: np.ndarray, correlation: SpeckleCorrelation, classes: int, rgb: bool
) -> str:
    """The evidence that an image is log-compressed, as a clause, or "" if there is none.

    Parameters
    ----------
    logs : Block
        The logarithm of a sample of one channel.
    stored : ndarray of shape (N,)
        Some of the channel's values as they are stored.
    speckling : SpeckleCorrelation
        The speckle that was measured in `logs`.
    classes : int
        How many classes of brightness the image has.
    rgb : bool
        Whether the image is grey that is stored as colour.
    """
    brightness, off_edges = local_brightness(logs, correlation.lengths)
    values, means = np.exp(
        thinned(np.array([logs.values[0][off_edges], brightness[off_edges]], float), 2**16)
    )
    dimmest, dark, bright, brightest = np.quantile(means, [0.25, 0.5, 0.75, 0.85])
    low, middle, high = np.quantile((values / means)[means >= brightest], [0.03, 0.5, 0.97])
    error = np.sqrt(np.prod(correlation.lengths[1:]) / off_edges.sum())
    if high + low - 2 * middle < (PARAMETERS.max_skewness - 5 * error) * (high - low):
        return "its speckle is skewed towards black"
    values, means = values[means >= dimmest], means[means >= dimmest]
    if classes <= 2:
        return ""
    (dim, lit), (dim_speckle, lit_speckle) = (
        [np.median(array[means <= dark]), np.median(array[means >= bright])]
        for array in (means, np.abs(values - means))
    )
    grows_slowly = (
        np.log(lit / dim) > PARAMETERS.min_log_range
        and lit_speckle < dim_speckle * (lit / dim) ** PARAMETERS.max_growth
    )
    weak, picture = correlation.deviation < PARAMETERS.weak_deviation, is_8_bit(stored)
    if rgb or (picture and (weak or min(correlation.lengths[1:]) > PARAMETERS.enlarged_grain)):
        return "it is a picture, with speckle as a screen shows it"
    if grows_slowly and classes > 4 and (weak or picture):
        return "its speckle does not grow in proportion to its brightness"
    return ""


def is_8_bit(values: np.ndarray) -> bool:
    """Whether values are 8-bit grey levels, from 0 to 255 or scaled to run from 0 to 1."""
    grey = values * (255 if values.max(initial=0) <= 1 else 1)
    return bool(
        grey.max(initial=0) <= 255
        and np.allclose(grey, np.rint(grey), rtol=0, atol=1e-3)
        and grey.max() > 0.5
    )
