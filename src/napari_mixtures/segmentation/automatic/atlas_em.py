"""EM with a probabilistic atlas, which gives each pixel its own class priors.

References
----------
.. [1] Van Leemput, Maes, Vandermeulen and Suetens (1999). Automated model-based tissue
   classification of MR images of the brain. IEEE Transactions on Medical Imaging 18(10).
"""

from dataclasses import dataclass, replace

import numpy as np

from ...data.spread import thinned
from ...engine.sampling import pool_samples
from ...engine.tiles import read_regions
from ...features.averaged import Averaged
from ...mixture.density import normalise
from ...mixture.em import Problem
from ...mixture.families import Gaussian
from ...mixture.samples import Samples
from ...model.api import Model
from ...priors.atlas import log_priors
from .family_selection import ClassDensityFitter
from .plan import FitPlan


@dataclass(frozen=True)
class AtlasEmTuning:
    """The limits of EM with an atlas."""

    max_pixels: int = 2**15
    """Pixels that are fitted. Each has its own priors, so a histogram cannot replace them."""
    tolerance: float = 1e-4
    """In nats per pixel. It is loose because the atlas holds the classes in place."""
    max_iterations: int = 60


TUNING = AtlasEmTuning()


def fit_to_atlas(plan: FitPlan) -> Model:
    """Fit one component for each map of the surveys' atlas, in the order of the maps.

    Gaussians with a tied covariance are fitted to the smoothed pixels. Their responsibilities then
    weight the unsmoothed pixels, to which the model's densities are fitted.
    """
    template, noise = plan.template, plan.noise
    maps = [
        survey.sample.with_values(read_regions(survey.atlas, survey.regions))
        for survey in plan.surveys
        if survey.atlas
    ]
    indices = thinned(np.flatnonzero(plan.block.valid), TUNING.max_pixels)
    log_atlas = log_priors(pool_samples(maps).flat[:, indices]).astype(float)
    responsibilities = normalise(log_atlas.copy())[0]
    if (empty := np.flatnonzero(responsibilities.sum(axis=1) < 1)).size:
        raise ValueError(f"Map {empty[0] + 1} of the atlas is 0 wherever the image is analysed.")

    raw = template.features(plan.block)
    stabilised = raw.with_values(noise.stabilise_variance(raw.values))
    x = Averaged(template.prior.width, noise.grain)(stabilised).flat[:, indices].astype(float)
    samples = Samples.of(x)
    problem = Problem.of(samples, Gaussian, plan.n_classes, plan.method, "tied")
    problem = problem.with_samples(samples.unmerged(x))
    start = problem.maximise(responsibilities)
    fit = problem.solve(start, TUNING.tolerance, TUNING.max_iterations, lambda _: log_atlas)
    responsibilities = problem.expect(fit.density, lambda _: log_atlas)[0]

    fitter = ClassDensityFitter(raw.flat[:, indices], plan.n_classes, plan.family, plan.method)
    density, origin = fitter.fit(responsibilities)
    return replace(
        template,
        density=density,
        owners=tuple(range(plan.n_classes)),
        channels=replace(template.channels, offset=template.channels.offset + origin),
        trace=fit.trace,
    )
