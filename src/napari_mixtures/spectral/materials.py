"""Fit spectral signatures to the pixels of reference materials, by the method of moments."""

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
from .signatures import PARAMETERS, Material, Signatures


def fit_materials(pixels: Mapping[TissueClass, np.ndarray], names: Sequence[str]) -> Signatures:
    """Signatures from each material's values (C, N), in channels that have these `names`.

    Channels that are constant or repeat another are not used as bands.
    """
    pixels = {identity: _without_outliers(values) for identity, values in pixels.items()}
    everything = np.hstack(list(pixels.values()))
    check_variety(everything, 2, "painted part of the image")
    used = list(informative_channels(everything))
    floor = Samples.of(everything[used]).floor(len(pixels))
    materials = tuple(
        _fit_material(identity, values[used], floor) for identity, values in pixels.items()
    )
    return Signatures(materials, len(everything), tuple(used), tuple(names[c] for c in used))


def _without_outliers(x: np.ndarray) -> np.ndarray:
    """The pixels of `x` (C, N) that are inside the fence in every band, or all if most are not."""
    low, high = np.quantile(x, [0.25, 0.75], axis=1, keepdims=True)
    margin = PARAMETERS.fence * (high - low)
    # A band that is nearly all one value has no range to judge by, so the widest band's serves.
    margin = np.where(margin > 0, margin, margin.max())
    kept = ((x >= low - margin) & (x <= high + margin)).all(axis=0)
    return x[:, kept] if kept.mean() > 0.5 else x


def _fit_material(identity: TissueClass, x: np.ndarray, floor: np.ndarray) -> Material:
    """Fit one material's values `x` (bands, N). `floor` (bands,) is the least variance.

    Bands are pooled in groups of as many components as the method of moments can fit.
    """
    bands, count = x.shape
    measured = Gaussian.estimate(x, np.ones((1, count)), Constraints(floor), None)
    means, variances = measured.mean[0], np.diag(measured.covariance[0])
    fits, weights = [], []
    for group in np.array_split(np.arange(bands), ceil(bands / MAX_COMPONENTS)):
        # A window's statistics will be of values as recorded, so clipping is not undone.
        constraints = Constraints(floor[group].min(keepdims=True))
        problem = Problem(Samples.of(x[group].reshape(1, -1)), Gaussian, constraints, Clipping())
        components = Gaussian(means[group, None], variances[group, None, None])
        start = Density(components, np.full(len(group), 1 / len(group)))
        fits.append(match_moments(problem, [start], banded=True))
        weights.append(fits[-1].density.weights * len(group) / bands)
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
