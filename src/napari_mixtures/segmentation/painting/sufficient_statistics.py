"""Fitting class mixtures from sufficient statistics that are kept for each cross-validation fold.

Each class's samples are assigned to components once. A fit then needs only counts, sums and sums of
outer products, so refitting without one fold costs almost nothing. Array shapes use K for classes,
J for components, D for features and F for folds.

References
----------
.. [1] Hastie and Tibshirani (1996). Discriminant analysis by Gaussian mixtures.
.. [2] Friedman (1989). Regularized discriminant analysis.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...features.base import FeatureSet
from ...mixture.density import Density
from ...mixture.discriminant import Discriminant
from ...mixture.families import Components, Gaussian, StudentT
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
        feature_set: FeatureSet,
        x: np.ndarray,
        classes: np.ndarray,
        folds: np.ndarray,
        stroke_counts: list[int],
    ) -> Self:
        """Compute the statistics of features `x` (D, N), of which the first M are painted.

        `classes` and `folds` are the painted samples' indices, both (M,). Class k gets at most
        `stroke_counts[k]` components.
        """
        x = x[: feature_set.planes].astype(float)
        centre = x.mean(axis=1)
        x -= centre[:, None]
        image_covariance = x @ x.T / x.shape[1]
        deviations = np.sqrt(image_covariance.diagonal())
        units = np.where(
            deviations > 1e-9 * np.abs(centre), deviations, np.maximum(np.abs(centre), 1)
        )
        x, sizes = x[:, : len(classes)] / units[:, None], np.bincount(classes)
        members, owners = np.zeros(len(classes), int), list[int]()
        for k in range(len(sizes)):
            components = _assign_components(
                x[:, classes == k], min(feature_set.max_components, stroke_counts[k])
            )
            members[classes == k] = len(owners) + components
            owners += [k] * (components.max() + 1)
        groups, weights = folds * len(owners) + members, 1 / sizes[classes]
        group_weights = (groups == np.arange(FOLD_COUNT * len(owners))[:, None]) * weights
        x_weighted = x * np.sqrt(weights)
        keys, key_count = (
            (folds, FOLD_COUNT) if feature_set.shrinkage else (groups, len(group_weights))
        )
        subsets = (x_weighted[:, keys == key] for key in range(key_count))
        products = np.array([subset @ subset.T for subset in subsets])
        return cls(
            feature_set,
            np.array(owners),
            group_weights.sum(axis=1).reshape(FOLD_COUNT, -1),
            (group_weights @ x.T).reshape(FOLD_COUNT, -1, len(x)),
            products.reshape(FOLD_COUNT, -1, len(x), len(x)),
            centre,
            units,
            image_covariance / np.outer(units, units),
            sizes,
        )

    def fit(self, draft: Expert, family: type[Components], without: int | None = None) -> Expert:
        """Return `draft` with a density of this `family`, fitted to all folds but `without`.

        If leaving out that fold would leave a class with no samples, all folds are used.
        """
        kept = np.arange(FOLD_COUNT) != without
        if not np.bincount(self.owners, self.counts[kept].sum(axis=0)).all():
            kept[:] = True
        counts, sums, products = (
            moment[kept].sum(axis=0) for moment in (self.counts, self.sums, self.products)
        )
        used = counts > 0
        counts, owners, means = counts[used], self.owners[used], sums[used] / counts[used, None]
        weights = counts / np.bincount(owners, counts)[owners] / (owners.max() + 1)
        unscaled_means = means * self.units + self.centre
        density: Density | Discriminant
        if self.feature_set.shrinkage:
            within = (products[0] - (means.T * counts) @ means) / counts.sum()
            variances, factors = self._shrunk_covariance(within, exact=without is not None)
            density = Discriminant(
                weights, unscaled_means, variances * self.units**2, factors * self.units
            )
        else:
            second_moments = products[used] / counts[:, None, None]
            covariances = second_moments - means[:, :, None] * means[:, None]
            regularised = self._regularised(covariances, counts, owners)
            if family is Gaussian:
                density = Density(Gaussian(unscaled_means, regularised), weights)
            else:
                dof = np.full(len(means), class_mixtures.TUNING.dof)
                density = Density(StudentT(unscaled_means, regularised, dof), weights)
        return replace(draft, density=density, owners=tuple(owners.tolist()))

    def _regularised(
        self, covariances: np.ndarray, counts: np.ndarray, owners: np.ndarray
    ) -> np.ndarray:
        """Regularise standardised `covariances` (J, D, D), and return them in the features' units.

        `counts` and `owners` (J,) are the components' weights and class indices.
        """
        same_class = (owners == owners[:, None]) * counts
        same_class = same_class / same_class.sum(axis=1)[:, None]
        class_means = np.einsum("jk,kde->jde", same_class, covariances)
        regularised = covariances + TUNING.class_pooling * (class_means - covariances)
        # A class of very few pixels borrows the pooled covariance. If all classes have very few,
        # the floor rises towards the image's variance.
        sizes = self.sizes[owners]
        pooled = np.tensordot(counts * sizes, covariances, 1) / (counts @ sizes)
        regularised += pooled / sizes[:, None, None]
        regularised += (TUNING.variance_floor + 1 / self.sizes.max() ** 1.5) * np.eye(len(pooled))
        return regularised * np.outer(self.units, self.units)

    def _shrunk_covariance(self, within: np.ndarray, exact: bool) -> tuple[np.ndarray, np.ndarray]:
        """Regularise the within-class covariance `within` (D, D).

        Return `variances` (D,) and `factors` (rank, D), for diag(variances) + factors.T @ factors.
        The rank is D if `exact`, which is quicker to find, and otherwise at most `max_factors`.
        """
        within = within + TUNING.image_share * (self.image_covariance - within)
        shrinkage = self.feature_set.shrinkage
        isotropic = shrinkage * within.trace() / len(within) + 1e-9
        within *= 1 - shrinkage
        if exact:
            ridge = isotropic / 2 * np.eye(len(within))
            return np.full(len(within), isotropic / 2), np.linalg.cholesky(within + ridge).T
        values, vectors = np.linalg.eigh(within)
        rank = TUNING.max_factors
        residual = max(values[:-rank].max(initial=0), 0)
        factors = (vectors[:, -rank:] * np.sqrt((values[-rank:] - residual).clip(0))).T
        return within.diagonal() - np.square(factors).sum(axis=0) + isotropic, factors


def _assign_components(x: np.ndarray, most: int) -> np.ndarray:
    """Return a component index (N,) below `most` for each of `x` (D, N), by divisive clustering."""
    if most == 1:
        return np.zeros(x.shape[1], int)
    if min(x.shape) > TUNING.partition_axes:
        x = x - x.mean(axis=1, keepdims=True)
        axes = x[:, :: x.shape[1] // TUNING.partition_axes][:, : TUNING.partition_axes]
        for _ in range(2):
            axes = np.linalg.qr(x @ (x.T @ axes))[0]
        x = axes.T @ x
    return np.unique(divisive_partition(x, most).argmax(axis=0), return_inverse=True)[1]
