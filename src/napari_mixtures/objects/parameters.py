"""The tuned values of the splitter."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SplitParameters:
    """Tuned values for splitting touching objects.

    The typical radius is that of a disc or ball of the typical size. The weights of the score, and
    the values marked "searched", were chosen for their F1 on simulated objects and public images
    of nuclei, at several magnifications and thresholds. docs/object-methods.md names the images.
    """

    smoothing: float = 0.08
    """Gaussian sigma, in typical radii. Twice this loses narrow dips, and half keeps texture."""
    brightness_exponent: float = 1.0
    """The highest power to which brightness is raised. At 0, only the shapes count."""
    min_smoothing: float = 0.5
    """Gaussian sigma, in pixels, that smooths the pixel grid's steps. More joins small objects."""
    roughness: float = 0.35
    """In pixels: the variation that the grid causes in the distance along a straight rod."""
    min_brightness: float = 0.05
    """As a share of the objects' mean brightness. It keeps ratios finite."""
    hollow_range: tuple[float, float] = (0.55, 0.75)
    """Centre-to-rim brightness ratios over which the exponent of brightness rises from 0 to 1.
    A stained nuclear envelope is below this range, and is brightest where two nuclei meet."""
    core_level: float = 0.7
    """The share of the local maximum brightness that a core has. 0.5 finds fewer necks."""
    core_radius: float = 0.3
    """Of that local maximum, in typical radii: about the width of an object's blurred edge."""
    small_hole: float = 0.5
    """In typical sizes. A smaller hole may be a nucleolus, and is no part of the outline."""
    max_hole: float = 3.0
    """In typical sizes. A larger hole is a lumen, or lies among objects, and is not filled."""
    concavity_scale: float = 0.38
    """Gaussian sigma, in typical radii: wider than an outline's noise, and within one object."""
    full_concavity: float = 0.19
    """The concavity from which necks count in full. A right angle has 0.25. Searched."""
    outline_weight: float = 6.0
    """For the log of the thinner region's radius over the neck's, in the outline."""
    neck_weight: float = 16.0
    """For the same ratio in the mean of outline and bright cores. Searched."""
    contrast_weight: float = 12.0
    """For the difference of two regions' mean brightness, over their sum. Searched."""
    texture: float = 0.35
    """The coefficient of variation of brightness at which those two count half. Searched."""
    max_pair_size: float = 2.5
    """In typical areas. The score grows with both regions' total area, up to this. Searched."""
    dark_line: float = 2.05
    """How much darker a boundary must be to hold with no neck, in standard deviations of the
    brightness within its regions. Random texture stays below this. Searched."""
    min_variation: float = 0.01
    """Added to the regions' relative standard deviation, so that flat regions have some."""
    gap_solidity: float = 0.95
    """A hole with less may be a gap. Rings of 4 to 12 discs leave 0.9 or less, and a disc has 1."""
    min_gap_size: int = 12
    """In pixels. A smaller hole has no shape to judge."""
    hole_majority: float = 2 / 3
    """The share of a hole's rim that one object must have to own it. Two around a gap have half."""
    radius_quantile: float = 0.4
    """Of the inscribed radii, for a first guess of the size. Clumps lie above it, specks below."""


FOR_STAINS = SplitParameters(smoothing=0.18, brightness_exponent=0.5)
"""For the densities of bright-field stains, in which the dips between clumps of chromatin are as
deep as those between nuclei. Tuned on three H&E sections; five others score the same."""
