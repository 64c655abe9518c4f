"""The method of moments on an image: a start from the sample, and moments from every pixel.

Under a spatial prior, the classes of the usual fit serve as the bands: a start from k-means knows
nothing of neighbours, and in speckle leads to classes that fit the tail and not the tissues.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...data.block import Block
from ...data.progress import Progress
from ...data.spread import thinned
from ...mixture.em import Problem
from ...mixture.families import Gaussian
from ...mixture.moments import match_moments, seeded_starts
from ...mixture.samples import Samples
from ...model.api import Model
from ...model.posteriors import posteriors
from ...prepare.histogram import full_histogram
from ...prepare.source import Source


def fit_by_moments(
    usual: Model,
    sample: Block,
    block: Block,
    sources: Sequence[Source],
    seed: int,
    progress: Progress,
) -> Model:
    """The `usual` fit, moved to match the moments. `block` is the `sample` in its channels."""
    count = len(usual.classes)
    problem = Problem.of(Samples.of(block.pixels), Gaussian, count)
    whole = problem.with_samples(full_histogram(sources, usual.channels, progress))
    if usual.prior.strength:
        chosen = thinned(np.flatnonzero(block.valid))
        shares = posteriors(usual, sample).reshape(count, -1)[:, chosen].astype(float)
        pixels = problem.with_samples(problem.samples.unmerged(block.flat[:, chosen]))
        fit = match_moments(whole, [pixels.fit_responsibilities(shares)], banded=True)
    else:
        fit = match_moments(whole, seeded_starts(whole, count, seed))
    settings = {**usual.settings, "exact_root": fit.exact}
    return replace(usual, density=fit.density.by_rising_mean(), settings=settings, trace=fit.trace)
