"""Fitting class mixtures from sufficient statistics that are kept for each cross-validation fold.

Each class's samples are assigned to components once. A fit then needs only counts, sums and sums of
outer products, so refitting without one fold costs almost nothing. Array shapes use K for classes,
J for components, D for features and F for folds.

References
----------
.. [1] Hastie and Tibshirani (1996). Discriminant analysis by Gaussian mixtures.
.. [2] Friedman (1989). Regularized discriminant analysis.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np

from ...features.base import FeatureSet
from ...mixture.density import TINY, Density
from ...mixture.discriminant import Discriminant
from ...mixture.families import Components, Gaussian, StudentT
from ...mixture.families.base import log_sum
from ...mixture.starts import divisive_partition
from ...model.experts import Expert
from . import class_mixtures
from .folds import FOLD_COUNT


@dataclass(frozen=True)
class CovarianceTuning:
    """Regularisation of the covariances, chosen empirically on images with known labels."""

    class_pooling: float = 0.5
    """The fraction by which a component's covariance is shrunk towards its class's mean one."""
    variance_floor: float = 0.003
    """Added to a component's variances, as a fraction of the image's variance."""
    image_share: float = 0.1
    """The weight of the whole image's covariance in a shared covariance. It discounts features
    that vary along the borders, which strokes seldom cover."""
    max_factors: int = 16
    """A shared covariance is stored as a diagonal plus a matrix of at most this rank."""
    partition_axes: int = 6
    """Samples are divided into components along at most this many principal axes."""


TUNING = CovarianceTuning()


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    """The zeroth, first and second moments of standardised features, by fold and component.

    Samples are weighted so that each class has a total weight of 1.

    Attributes
    ----------
    feature_set : FeatureSet
    owners : ndarray of int, shape (J,)
        The class index of each component.
    counts : ndarray, shape (F, J)
        The total weight of the samples.
    sums : ndarray, shape (F, J, D)
        The weighted sums of their features.
    products : ndarray, shape (F, J, D, D)
        The weighted sums of outer products, or (F, 1, D, D) if the components share a covariance.
    centre, units : ndarray, shape (D,)
        A standardised feature is (feature - `centre`) / `units`.
    image_covariance : ndarray, shape (D, D)
        The covariance of all the standardised samples, painted or not.
    sizes : ndarray of int, shape (K,)
        The number of painted samples of each class.
    """

    feature_set: FeatureSet
    owners: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    products: np.ndarray
    centre: np.ndarray
    units: np.ndarray
    image_covariance: np.ndarray
    sizes: np.ndarray

    @classmethod
    def accumulate(
        cls,
        feature_sets: Sequence[FeatureSet],
        x: np.ndarray,
        classes: np.ndarray,
        folds: np.ndarray,
        stroke_counts: list[int],
    ) -> Iterator[Self]:
        """Yield the statistics of each set of the features `x` (D, N). The first M are painted.

        `classes` and `folds` are the painted samples' indices, both (M,). Class k gets at most
        `stroke_counts[k]` components.
        """
        x = x[: max(feature_set.planes for feature_set in feature_sets)].astype(float)
        centre = x.mean(axis=1)
        x -= centre[:, None]
        image_covariance = x @ x.T / x.shape[1]
        deviations = np.sqrt(image_covariance.diagonal())
        units = np.where(
            deviations > 1e-9 * np.abs(centre), deviations, np.maximum(np.abs(centre), 1)
        )
        image_covariance /= np.outer(units, units)
        x, sizes = x[:, : len(classes)] / units[:, None], np.bincount(classes)
        weights = 1 / sizes[classes]
        weighted = x * np.sqrt(weights)
        by_fold = cache(partial(_outer_products, weighted, folds, FOLD_COUNT))
        for feature_set in feature_sets:
            planes = feature_set.planes
            limits = np.minimum(feature_set.max_components, stroke_counts)
            members, owners = _assign_classes_components(x[:planes], classes, limits)
            groups, count = folds * len(owners) + members, FOLD_COUNT * len(owners)
            group_weights = (groups == np.arange(count)[:, None]) * weights
            if feature_set.shrinkage:
                products = by_fold()[:, :planes, :planes]
            else:
                products = _outer_products(weighted[:planes], groups, count)
            yield cls(
                feature_set,
                owners,
                group_weights.sum(axis=1).reshape(FOLD_COUNT, -1),
                (group_weights @ x[:planes].T).reshape(FOLD_COUNT, -1, planes),
                products.reshape(FOLD_COUNT, -1, planes, planes),
                centre[:planes],
                units[:planes],
                image_covariance[:planes, :planes],
                sizes,
            )

    def fit(self, draft: Expert, family: type[Components]) -> Expert:
        """Return `draft` with a density of this `family`, fitted to all folds."""
        (shares,), (means,), (covariances,) = self._estimates(np.ones((1, FOLD_COUNT)))
        weights, means = shares / len(self.sizes), means * self.units + self.centre
        density: Density | Discriminant
        if self.feature_set.shrinkage:
            variances, factors = _diagonal_plus_low_rank(covariances[0])
            density = Discriminant(weights, means, variances * self.units**2, factors * self.units)
        else:
            covariances = covariances * np.outer(self.units, self.units)
            density = Density(_components(family, means, covariances), weights)
        return replace(draft, density=density, owners=tuple(self.owners.tolist()))

    def held_out(self, x: np.ndarray, folds: np.ndarray, family: type[Components]) -> np.ndarray:
        """Return class log-likelihoods (K, S, M), each from the fit without the sample's fold.

        `x` (D, S, M) has S points for each painted sample, and `folds` is (M,). A fold that holds
        all of some class's samples is not left out. The values are up to a constant for each point.
        """
        kept = 1 - np.eye(FOLD_COUNT)
        kept[~(kept @ self.counts @ self._membership.T).all(axis=1)] = 1
        shares, means, covariances = self._estimates(kept)
        x = ((x.T - self.centre) / self.units).T.astype(np.float32, order="C")
        logs = np.empty((len(self.owners), *x.shape[1:]), np.float32)
        for fold in np.unique(folds):
            indices = np.flatnonzero(folds == fold)
            points = x.take(indices, axis=2).reshape(len(x), -1)
            if self.feature_set.shrinkage:
                slopes = np.linalg.solve(covariances[fold, 0], means[fold].T).T
                found = slopes @ points - np.vecdot(slopes, means[fold])[:, None] / 2
            else:
                found = _components(family, means[fold], covariances[fold]).log_density(points)
            found += np.log(shares[fold, :, None] + TINY)
            logs[..., indices] = found.reshape(*logs.shape[:2], -1)
        combine = partial(np.max, axis=0) if self.feature_set.shrinkage else log_sum
        return np.array([combine(logs[in_class]) for in_class in self._membership])

    @property
    def _membership(self) -> np.ndarray:
        """Whether each component belongs to each class, (K, J)."""
        return self.owners == np.arange(len(self.sizes))[:, None]

    def _estimates(self, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fit the components to R selections of the folds, which are the ones in `kept` (R, F).

        Returns
        -------
        shares : ndarray, shape (R, J)
            Each component's fraction of its class. It is 0 if the selection has no sample of it.
        means : ndarray, shape (R, J, D)
        covariances : ndarray, shape (R, J, D, D), or (R, 1, D, D) if they are shared
            Regularised. Like the means, they are of the standardised features.
        """
        counts, sums, products = (
            (kept @ moment.reshape(FOLD_COUNT, -1)).reshape(-1, *moment.shape[1:])
            for moment in (self.counts, self.sums, self.products)
        )
        divisors, same_class = np.where(counts > 0, counts, 1), self._membership[self.owners]
        shares, means = counts / (counts @ same_class), sums / divisors[..., None]
        identity = np.eye(len(self.units))
        if shrinkage := self.feature_set.shrinkage:
            within = (products[:, 0] - sums.mT @ means) / counts.sum(axis=1)[:, None, None]
            within += TUNING.image_share * (self.image_covariance - within)
            isotropic = shrinkage * np.linalg.trace(within) / len(identity) + 1e-9
            shrunk = (1 - shrinkage) * within + isotropic[:, None, None] * identity
            return shares, means, shrunk[:, None]
        covariances = products / divisors[..., None, None] - means[..., None] * means[:, :, None]
        flat = covariances.reshape(*counts.shape, -1)
        regularised = flat + TUNING.class_pooling * ((same_class * shares[:, None]) @ flat - flat)
        # A class of very few pixels borrows the pooled covariance. If all classes have very few,
        # the floor rises towards the image's variance.
        sizes = self.sizes[self.owners]
        pooling = counts * sizes / (counts @ sizes)[:, None]
        regularised += pooling[:, None] @ flat / sizes[:, None]
        floor = TUNING.variance_floor + 1 / self.sizes.max() ** 1.5
        return shares, means, regularised.reshape(covariances.shape) + floor * identity


def _components(family: type[Components], means: np.ndarray, covariances: np.ndarray) -> Components:
    """Return Gaussians if that is the `family`, and else Student-t distributions."""
    if family is Gaussian:
        return Gaussian(means, covariances)
    return StudentT(means, covariances, np.full(len(means), class_mixtures.TUNING.dof))


def _outer_products(x: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Return the sum of the outer products (`count`, D, D) of each group of samples `x` (D, M)."""
    subsets = (x.compress(groups == group, axis=1) for group in range(count))
    return np.array([subset @ subset.T for subset in subsets])


def _diagonal_plus_low_rank(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Approximate a `covariance` (D, D) as diag(variances) + factors.T @ factors.

    Return the `variances` (D,) and at most `max_factors` `factors` (rank, D).
    """
    values, vectors = np.linalg.eigh(covariance)
    rank = TUNING.max_factors
    residual = values[:-rank].max(initial=values[0])
    factors = (vectors[:, -rank:] * np.sqrt(values[-rank:] - residual)).T
    return covariance.diagonal() - np.square(factors).sum(axis=0), factors


def _assign_classes_components(
    x: np.ndarray, classes: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Divide class k of the samples `x` (D, M) into at most `limits[k]` components.

    Return each sample's component index (M,), and each component's class index (J,).
    """
    members, owners = np.zeros(len(classes), int), list[int]()
    for k, most in enumerate(limits):
        components = _assign_components(x.compress(classes == k, axis=1), most) if most > 1 else 0
        members[classes == k] = len(owners) + components
        owners += [k] * (np.max(components) + 1)
    return members, np.array(owners)


def _assign_components(x: np.ndarray, most: int) -> np.ndarray:
    """Return a component index (N,) below `most` for each of `x` (D, N), by divisive clustering."""
    if min(x.shape) > TUNING.partition_axes:
        x = x - x.mean(axis=1, keepdims=True)
        axes = x[:, :: x.shape[1] // TUNING.partition_axes][:, : TUNING.partition_axes]
        for _ in range(2):
            axes = np.linalg.qr(x @ (x.T @ axes))[0]
        x = axes.T @ x
    return np.unique(divisive_partition(x, most).argmax(axis=0), return_inverse=True)[1]
