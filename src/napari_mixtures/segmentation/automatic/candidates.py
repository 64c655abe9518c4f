"""The kinds of mixture that a fit may choose among, and the price of each."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from ...mixture.density import Density
from ...mixture.em import Problem
from ...mixture.estimator import GAUSSIAN_METHODS
from ...mixture.families import FAMILIES, Gaussian
from ...mixture.goodness import kl_divergence
from ...mixture.samples import Samples

OTHER_FAMILY = 0.02
OWN_SPREADS = 0.04
"""The log-likelihood a pixel that a richer mixture must gain. With any less, the gain comes from
one class swelling to take in the mixed pixels along edges."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A problem whose samples have had `origin` taken away."""

    problem: Problem
    origin: float
    price: float


def candidates(
    samples: Samples, family: str, classes: int, method: str, covariances: tuple[str, ...]
) -> Iterator[Candidate]:
    """The family asked for, or with "auto" each that suits the samples, in each covariance."""
    if method in GAUSSIAN_METHODS:
        family, covariances = "gaussian", covariances[-1:]
    automatic = family == "auto"
    for one in FAMILIES.values() if automatic else [FAMILIES[family]]:
        if automatic and not (one.automatic and (one.multivariate or len(samples.x) == 1)):
            continue
        origin = _origin(samples) if automatic and one.positive else 0.0
        shifted = replace(samples, x=samples.x - origin) if origin else samples
        for covariance in covariances if one.multivariate else ("full",):
            own_spreads = covariance == "full" and len(fields(one)) > 1
            price = OTHER_FAMILY * (one is not Gaussian) + OWN_SPREADS * own_spreads
            yield Candidate(Problem.of(shifted, one, classes, method, covariance), origin, price)


def unbeatable(samples: Samples, density: Density) -> bool:
    """Whether this is so near one channel's histogram that no other family could gain its price."""
    if len(samples.x) > 1:
        return False
    values, starts = samples.x[0], samples.bin_starts(256)[1:]
    edges = (values[starts - 1] + values[starts]) / 2
    return kl_divergence(samples, density, edges) < OTHER_FAMILY / 4


def _origin(samples: Samples) -> float:
    """Where a positive family starts: at the least value, so that no offset changes the result."""
    least = float(samples.x.min())
    return 0.0 if 0 <= least < 0.002 * np.average(samples.x[0], weights=samples.weights) else least
