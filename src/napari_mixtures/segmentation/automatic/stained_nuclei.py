"""Size a smoothing to the nuclei in the density of a bright-field stain, such as haematoxylin.

Chromatin is mottled and the tissue around the nuclei is fibrous, so single pixels of the two
overlap although the image has little noise. Their means over a part of a nucleus do not.

References
----------
.. [1] Lindeberg (1998). Feature detection with automatic scale selection. International Journal of
   Computer Vision 30(2).
"""

from dataclasses import dataclass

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
    """The tuned values of the smoothing."""

    width: float = 0.18
    """Its standard deviation, in nuclear radii. Much more merges nuclei, and much less leaves
    them in pieces. Tuned on three H&E sections, and checked on four others."""
    sigmas: tuple[float, float, int] = (2**0.5, 32, 10)
    """The first and last of the scales that are compared, in pixels, and their number."""
    sharpness: int = 4
    """The scales are averaged with their responses to this power, as a smooth maximum."""


TUNING = StainedNucleiTuning()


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
