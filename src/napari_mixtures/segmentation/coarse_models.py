"""Models for a scan's coarser levels.

Averaging narrows every class and changes its shape, so the full-resolution model would put the
borders between them at the wrong values. Instead it labels the sample, and Gaussians are fitted to
the averaged pixels under those labels.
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
from ..prepare.pyramid import MOST_AVERAGED, averaged
from ..prepare.variogram import measure_noise
from ..priors.potts import Potts

PURE = 8
"""Shares are raised to this power, so that squares astride a border count for little."""


class CoarseModels:
    """A density for each amount of averaging, from a sample's `posteriors` under a model."""

    def __init__(self, model: Model, sample: Block, posteriors: np.ndarray) -> None:
        self.plain = replace(
            model,
            owners=tuple(range(len(model.classes))),
            features=Values(),
            prior=Potts(model.prior.strength, model.prior.width, model.prior.grain),
            speckle=None,
            positions=(),
            experts=(),
        )
        values = model.channels(sample)
        windowed = bool(model.experts) or model.features.halo(sample.ratios).any()
        self.models = [] if windowed else [replace(model, speckle=None)]
        for by in (2**power for power in range(len(self.models), MOST_AVERAGED.bit_length())):
            x = thinned(averaged(values, by).pixels).astype(float)
            shares = thinned(averaged(sample.with_values(posteriors), by).pixels).astype(float)
            if x.size:
                floor = Constraints(Samples.of(values.pixels[:, ::16]).floor(1) / by**2)
                gaussians = Gaussian.estimate(x, shares**PURE + 1e-100, floor, None)
                density = Density(
                    gaussians, (shares.mean(axis=1) + 1e-6) / (1 + 1e-6 * len(shares))
                )
                self.models.append(replace(self.plain, density=density))

    def suited_to(self, sample: Block) -> Model:
        """The likeliest model for a level, which may have been averaged or merely subsampled."""
        values = self.plain.channels(sample)
        if not values.valid.any():
            return self.models[-1]
        x = thinned(values.pixels, 2**13)

        def likelihood(model: Model) -> float:
            joint = model.density.log_densities(x) + model.density.log_priors[:, None]
            # The median, since the mixed pixels along borders would favour wide classes.
            return float(np.median(normalise(joint)[1]))

        best, noise = max(self.models, key=likelihood), measure_noise(values)
        width = min(noise.width(values.ratios), best.prior.width)
        return replace(best, prior=replace(best.prior, width=width, grain=noise.grain))
