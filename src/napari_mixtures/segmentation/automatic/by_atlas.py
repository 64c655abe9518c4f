"""Classes that an atlas defines: EM in which each pixel has its own class priors."""

from dataclasses import replace

import numpy as np

from ...data.block import Block
from ...data.noise import Noise
from ...data.spread import thinned
from ...features.averaged import Averaged
from ...mixture.density import normalise
from ...mixture.em import Problem
from ...mixture.families import Gaussian
from ...mixture.samples import Samples
from ...model.api import Model
from ...priors.atlas import log_priors
from ..options import Options
from .densities import ClassPixels

PIXELS = 2**15
"""How many are fitted. Each has its own priors, so no histogram can stand in for them."""
TOLERANCE = 1e-4
"""In nats a pixel. The atlas holds the classes in place, so EM needs few rounds."""
ROUNDS = 60


def fit_to_atlas(draft: Model, block: Block, maps: Block, noise: Noise, options: Options) -> Model:
    """The classes are found in averaged values with one shared spread, and keep the maps' order."""
    chosen, count = thinned(np.flatnonzero(block.valid), PIXELS), len(draft.classes)
    logs = log_priors(maps.flat[:, chosen]).astype(float)
    shares = normalise(logs.copy())[0]
    if (empty := np.flatnonzero(shares.sum(axis=1) < 1)).size:
        raise ValueError(f"Map {empty[0] + 1} of the atlas is 0 wherever the image is analysed.")
    raw = draft.features(block)
    seen = Averaged(draft.prior.width, noise.grain)(raw.with_values(noise.levelled(raw.values)))
    samples = Samples.of(x := seen.flat[:, chosen].astype(float))
    problem = Problem.of(samples, Gaussian, count, options.method, "tied")
    problem = problem.with_samples(samples.unmerged(x))
    fit = problem.solve(problem.maximise(shares), TOLERANCE, ROUNDS, lambda density: logs)
    shares = problem.expect(fit.density, lambda density: logs)[0]
    density, origin = ClassPixels(raw.flat[:, chosen], count, options).fit(shares)
    channels = replace(draft.channels, offset=draft.channels.offset + origin)
    return replace(
        draft, density=density, owners=tuple(range(count)), channels=channels, trace=fit.trace
    )
