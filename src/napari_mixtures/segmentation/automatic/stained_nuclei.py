"""Prepare the fit of nuclei in the density of a bright-field stain, such as haematoxylin.

Chromatin is mottled and the tissue around the nuclei is fibrous, so single pixels of the two
overlap although the image has little noise. Their means over a part of a nucleus do not.

References
----------
.. [1] Lindeberg (1998). Feature detection with automatic scale selection. International Journal of
   Computer Vision 30(2).
.. [2] Macenko et al. (2009). A method for normalizing histology slides for quantitative analysis.
   IEEE International Symposium on Biomedical Imaging.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...data.block import Block
from ...data.spread import thinned
from ...features.averaged import Averaged
from ...mixture.histogram_fit import UniformHistogram
from ...mixture.samples import Samples
from .thresholds import object_thresholds

NO_GRAIN = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class StainedNucleiTuning:
    """The tuned values of the smoothing, and of what is bare glass."""

    glass_density: float = 0.15
    """In optical density, summed over the stains. Anything paler is glass. Macenko's beta [2]."""
    margin_sigma: float = 6.0
    """In pixels. The Gaussian window in which glass is beside something stained."""
    margin_share: float = 0.1
    """The stained share of that window above which glass is kept: a margin of about 8 pixels."""
    width: float = 0.18
    """Its standard deviation, in nuclear radii. Much more merges nuclei, and much less leaves
    them in pieces. Tuned on three H&E sections, and checked on four others."""
    sigmas: tuple[float, float, int] = (2**0.5, 32, 10)
    """The first and last of the scales that are compared, in pixels, and their number."""
    sharpness: int = 4
    """The scales are averaged with their responses to this power, as a smooth maximum."""


TUNING = StainedNucleiTuning()


def without_bare_glass(block: Block, densities: Block) -> Block:
    """Mark a block's pixels invalid where the `densities` of all stains show only glass nearby.

    Beside much glass, the two classes would be glass and tissue, and not tissue and nuclei. A
    margin is kept, since in a smear it is the nuclei's only background.
    """
    total = Averaged(1.0, NO_GRAIN)(densities.with_values(densities.values.sum(0, keepdims=True)))
    stained = total.with_values((total.values > TUNING.glass_density).astype("f4"))
    is_near = Averaged(TUNING.margin_sigma, NO_GRAIN)(stained).values[0] > TUNING.margin_share
    kept = block.valid & is_near
    return replace(block, valid=kept) if kept.any() else block


def smoothing_for_nuclei(block: Block) -> Averaged:
    """A Gaussian filter that evens out texture within the nuclei of a one-channel block."""
    return Averaged(round(TUNING.width * _blob_radius(block), 2), NO_GRAIN)


def _blob_radius(block: Block) -> float:
    """The radius in pixels at which differences of Gaussians respond most to the foreground [1].

    The foreground is a mask, since in the densities the darkest clumps of chromatin would prevail.
    """
    smoothed = Averaged(1.0, NO_GRAIN)(block)
    histogram = UniformHistogram.of(Samples.of(thinned(smoothed.pixels)), 2)
    mask = block.with_values((smoothed.values > object_thresholds(histogram, 2)[0]).astype("f4"))
    sigmas = np.geomspace(*TUNING.sigmas)
    blurred = [thinned(Averaged(sigma, NO_GRAIN)(mask).pixels[0]) for sigma in sigmas]
    responses = np.mean(np.maximum(-np.diff(blurred, axis=0), 0) ** 3, axis=1, dtype=float) + 1e-30
    log_scales = np.log(sigmas[1:] * sigmas[:-1]) / 2
    weights = (responses / responses.max()) ** TUNING.sharpness
    return float(np.sqrt(2) * np.exp(np.average(log_scales, weights=weights)))
