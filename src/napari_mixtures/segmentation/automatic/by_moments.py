"""The method of moments on an image: a start from the sample, and moments from every pixel.

Under a spatial prior, the classes of the usual fit serve as the bands: a start from k-means knows
nothing of neighbours, and in speckle leads to classes that fit the tail and not the tissues.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...data.block import Block
from ...data.progress import Progress, part
from ...data.spread import thinned
from ...mixture.em import Problem
from ...mixture.families import Gaussian
from ...mixture.moments import check_moments, match_moments, seeded_starts
from ...mixture.samples import Samples
from ...model.api import Intake, Model
from ...model.posteriors import posteriors
from ...prepare.channels import choose_intake
from ..options import Options
from .api import fit_automatic


def fit_by_moments(
    sample: Block,
    histogram: Callable[[Intake, Progress], Samples],
    options: Options,
    progress: Progress,
) -> Model:
    """`histogram` counts the whole image's values. The settings gain "exact_root"."""
    intake, block = choose_intake(sample, options.classes)
    check_moments(options.classes, len(intake.used))
    usual = replace(options, family="gaussian", method="em")
    model = fit_automatic(sample, usual, part(progress, 0, 0.3))
    if options.counting:
        count = len(model.classes)
        check_moments(count, len(intake.used))
    count = len(model.classes)
    check_moments(count)
    problem = Problem.of(Samples.of(block.pixels), Gaussian, count)
    whole = problem.with_samples(histogram(intake, part(progress, 0.3, 1)))
    if options.smoothing:
        chosen = thinned(np.flatnonzero(block.valid))
        shares = posteriors(model, sample).reshape(count, -1)[:, chosen].astype(float)
        pixels = problem.with_samples(problem.samples.unmerged(block.flat[:, chosen]))
        fit = match_moments(whole, [pixels.settle(shares)], banded=True)
    else:
        fit = match_moments(whole, seeded_starts(whole, count, options.seed))
    settings = {**options.settings, "exact_root": fit.exact}
    return replace(model, density=fit.density.by_rising_mean(), settings=settings, trace=fit.trace)
