"""The kinds of mixture that a fit may choose among, and the price of each."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

from ...mixture.density import Density
from ...mixture.em import Problem
from ...mixture.estimator import GAUSSIAN_METHODS
from ...mixture.families import FAMILIES, Gaussian
from ...mixture.goodness import kl_divergence
from ...mixture.samples import Samples

OTHER_FAMILY = 0.02
"""In nats a pixel: what a family other than Gaussian must gain."""
OWN_SPREADS = 0.04
"""In nats a pixel: what a spread for each class must gain. With any less, the gain comes from one
class swelling to take in the mixed pixels along edges."""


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
        # Starting from the least value, a positive family gives the same result under any offset.
        origin = float(samples.x.min()) if automatic and one.positive else 0.0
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
