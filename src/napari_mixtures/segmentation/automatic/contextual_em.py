"""The spatially smoothed mixture: EM on neighbourhood means, with contextual proportions."""

import itertools
from dataclasses import replace

import numpy as np

from ...data.block import Block
from ...data.progress import Progress
from ...data.spread import thinned
from ...features.neighbourhood import Neighbourhood
from ...mixture.density import Density
from ...mixture.em import Fit, Problem
from ...mixture.families import FAMILIES, Gaussian
from ...mixture.samples import Clipping, Samples
from ...mixture.starts import rough_fit
from ...priors import contextual
from ..options import Options

ROUNDS = 30
TOLERANCE = 1e-3
DOF = 1.0
"""Student's ν, held fixed as the method was published."""


def fit_contextual(block: Block, count: int, options: Options, progress: Progress) -> Fit:
    means = Neighbourhood()(block)
    chosen = thinned(np.flatnonzero(block.valid), 2**15)
    x = means.flat[:, chosen].astype(float)
    samples = Samples.of(x)
    start = rough_fit(Problem.of(samples, Gaussian, count, "kmeans"), count, options.seed)
    family = FAMILIES["student_t" if options.family == "auto" else options.family]
    problem = Problem.of(samples, family, count, options.method, dof=DOF)
    if family.positive:  # A mean of 0 has no logarithm.
        x = np.maximum(x, problem.clipping.step / 2 + 1e-4 * x.mean())
    problem = replace(problem, samples=samples.unmerged(x), clipping=Clipping())
    rounds = itertools.count()

    def proportions(density: Density) -> np.ndarray:
        progress(min(0.3 + 0.7 * next(rounds) / ROUNDS, 1))
        return contextual.log_proportions(density, means).reshape(count, -1)[:, chosen]

    shares = start.density.posteriors(x).argmax(axis=0) == np.arange(count)[:, None]
    return problem.solve(problem.maximise(shares.astype(float)), TOLERANCE, ROUNDS, proportions)
