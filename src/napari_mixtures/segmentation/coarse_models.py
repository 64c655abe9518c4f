"""Models for the coarser levels of an image pyramid.

Downsampling narrows each class's distribution and changes its shape, so the full-resolution model
would put the thresholds in the wrong places. Instead that model labels the sample, and Gaussians
are fitted to the downsampled pixels under those labels.
"""

from dataclasses import replace

import numpy as np

from ..data.block import Block
from ..data.spread import thinned
from ..features.values import Values
from ..mixture.density import Density, normalise
from ..mixture.families import Constraints, Gaussian
from ..mixture.samples import Samples
from ..model.api import Model
from ..prepare.pyramid import MAX_SAMPLE_FACTOR, downsample
from ..prepare.variogram import measure_noise
from ..priors.potts import Potts

PURITY_EXPONENT = 8
"""Mean posteriors are raised to this power, so that pixels across a border have little weight."""


class CoarseModels:
    """A model for each downsampling factor: 1, 2, 4 and so on.

    Parameters
    ----------
    model : Model
        The full-resolution model.
    sample : Block
        Patches of the full-resolution image.
    posteriors : ndarray of shape (K, T, Z, Y, X)
        The model's posteriors on those patches.
    """

    def __init__(self, model: Model, sample: Block, posteriors: np.ndarray) -> None:
        self.template = replace(
            model,
            owners=tuple(range(len(model.classes))),
            features=Values(),
            prior=Potts(model.prior.strength, model.prior.width, model.prior.grain),
            speckle=None,
            positions=(),
            experts=(),
        )
        values = model.channels(sample)
        is_filtered = bool(model.experts) or model.features.halo(sample.ratios).any()
        self.models = [] if is_filtered else [replace(model, speckle=None)]
        for level in range(len(self.models), MAX_SAMPLE_FACTOR.bit_length()):
            factor = 2**level
            x = thinned(downsample(values, factor).pixels).astype(float)
            if not x.size:
                continue
            coarse_posteriors = downsample(sample.with_values(posteriors), factor)
            fractions = thinned(coarse_posteriors.pixels).astype(float)
            floor = Constraints(Samples.of(values.pixels[:, ::16]).floor(1) / factor**2)
            gaussians = Gaussian.estimate(x, fractions**PURITY_EXPONENT + 1e-100, floor, None)
            weights = (fractions.mean(axis=1) + 1e-6) / (1 + 1e-6 * len(fractions))
            self.models.append(replace(self.template, density=Density(gaussians, weights)))

    def suited_to(self, sample: Block) -> Model:
        """Return the likeliest model for a level's sample, with a prior sized to its noise.

        The factor is not known from the level's shape, since a file may store averaged or
        subsampled levels.
        """
        values = self.template.channels(sample)
        if not values.valid.any():
            return self.models[-1]
        x = thinned(values.pixels, 2**13)

        def likelihood(model: Model) -> float:
            joint = model.density.log_densities(x) + model.density.log_priors[:, None]
            # The median, since the mixed pixels along borders would favour wide classes.
            return float(np.median(normalise(joint)[1]))

        best, noise = max(self.models, key=likelihood), measure_noise(values)
        width = min(noise.smoothing_sigma(values.ratios), best.prior.width)
        return replace(best, prior=replace(best.prior, width=width, grain=noise.grain))
