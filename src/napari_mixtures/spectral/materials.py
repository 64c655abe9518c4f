"""Signatures from the pixels of reference materials."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np

from ..data.tissue_class import TissueClass
from ..mixture.density import Density
from ..mixture.em import Problem
from ..mixture.estimator import check_variety
from ..mixture.families import Constraints, Gaussian
from ..mixture.moments import MAX_COMPONENTS, match_moments
from ..mixture.samples import Clipping, Samples
from ..prepare.channel_choice import informative_channels
from .signatures import Material, Signatures

FENCE = 3
"""A pixel this many interquartile ranges beyond a quartile is a fault, or a slip of the brush onto
another material. In a Gaussian that is 4.7 deviations out."""


def fit_materials(pixels: Mapping[TissueClass, np.ndarray], names: Sequence[str]) -> Signatures:
    """From each material's values (C, N), in channels that have these `names`."""
    pixels = {one: _typical(values) for one, values in pixels.items()}
    everything = np.hstack(list(pixels.values()))
    check_variety(everything, 2, "painted part of the image")
    used = list(informative_channels(everything))
    floor = Samples.of(everything[used]).floor(len(pixels))
    materials = tuple(_material(one, values[used], floor) for one, values in pixels.items())
    return Signatures(materials, len(everything), tuple(used), tuple(names[c] for c in used))


def _typical(x: np.ndarray) -> np.ndarray:
    low, high = np.quantile(x, [0.25, 0.75], axis=1, keepdims=True)
    margin = FENCE * (high - low)
    # A band that is nearly all one value has no range to judge by, so the widest band's serves.
    margin = np.where(margin > 0, margin, margin.max())
    kept = ((x >= low - margin) & (x <= high + margin)).all(axis=0)
    return x[:, kept] if kept.mean() > 0.5 else x


def _material(identity: TissueClass, x: np.ndarray, floor: np.ndarray) -> Material:
    """Bands are pooled in runs as long as the method of moments can take."""
    bands, count = x.shape
    measured = Gaussian.estimate(x, np.ones((1, count)), Constraints(floor), None)
    means, variances = measured.mean[0], np.diag(measured.covariance[0])
    fits, weights = [], []
    for run in np.array_split(np.arange(bands), ceil(bands / MAX_COMPONENTS)):
        # A window's statistics will be of values as recorded, so clipping is not undone.
        least = Constraints(floor[run].min(keepdims=True))
        problem = Problem(Samples.of(x[run].reshape(1, -1)), Gaussian, least, Clipping())
        components = Gaussian(means[run, None], variances[run, None, None])
        start = Density(components, np.full(len(run), 1 / len(run)))
        fits.append(match_moments(problem, [start], banded=True))
        weights.append(fits[-1].density.weights * len(run) / bands)
    fitted = [fit.density.components for fit in fits]
    # Shrunk a little, since a short stroke in many bands has chance correlations near 1.
    correlations = measured.covariance[0] / np.sqrt(np.outer(variances, variances))
    correlations = (count * correlations + bands * np.eye(bands)) / (count + bands)
    return Material(
        identity.id,
        identity.name,
        identity.colour,
        np.concatenate([part.means[:, 0] for part in fitted]),
        np.concatenate([np.sqrt(part.covariances[:, 0, 0]) for part in fitted]),
        np.concatenate(weights),
        correlations,
        all(fit.exact for fit in fits),
        count,
    )
