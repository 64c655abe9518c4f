"""The tuned values of the splitter."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SplitParameters:
    """Tuned values for splitting touching objects.

    The weights and exponents are rounded from a search for the best F1 on simulated objects and on
    public images of nuclei. A typical radius is that of a disc or ball of the typical size.
    """

    smoothing: float = 0.1
    """Gaussian sigma, in typical radii. Twice this loses narrow dips, and half keeps texture."""
    min_smoothing: float = 0.7
    """Gaussian sigma, in pixels, that smooths the steps of the grid."""
    min_brightness: float = 0.05
    """As a share of the objects' mean brightness. It keeps ratios finite."""
    core_level: float = 0.7
    """The share of the local maximum brightness that a core has. 0.5 finds fewer necks."""
    core_radius: float = 0.3
    """Of that local maximum, in typical radii: about the width of an object's blurred edge."""
    small_hole: float = 0.5
    """In typical sizes. A smaller hole may be a nucleolus or a gap, and counts half."""
    hollow_range: tuple[float, float] = (0.55, 0.75)
    """Centre-to-rim brightness ratios over which the weight of brightness ramps from 0 to 1."""
    neck_weight: float = 5.0
    """For the log of the thinner region's greatest distance over that on the boundary."""
    dip_weight: float = 0.8
    """For the log of the same ratio in the square of brightness times posterior."""
    contrast_weight: float = 9.0
    """For the difference of two regions' mean brightness, over its sum."""
    ellipse_weight: float = 3.0
    """For the area saved by fitting two ellipses for one, as a share of the smaller region."""
    max_ellipse_gain: float = 0.15
    """The share at which that stops counting. Two discs reach it."""
    max_elongation: float = 2.0
    """A region's size over that of its inscribed ball, above which a neck counts for less."""
    size_exponent: float = 0.7
    """The score of a small region's boundary shrinks as its share of the typical size to this."""
    max_pair_size: float = 1.8
    """In typical sizes. The score grows with the size of both regions together, up to this."""
    roughness: float = 0.15
    """In pixels: the variation that the grid causes in the distance along a straight rod."""
