"""The classes' mixtures in one set of features: for all the strokes, and without each fold.

Each class's pixels are parted into components once. A fit is then only sums, of which any fold's
can be taken away.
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
from .class_mixtures import DOF
from .folds import FOLDS

TIE = 0.5
"""How far a component's own covariance is drawn towards that of its class's others."""
FLOOR = 0.003
"""Added to its variances, as a share of the image's."""
IMAGE_SHARE = 0.1
"""The image's part in a tied covariance. It plays down what varies along unpainted borders."""
FACTORS = 16
"""The most that a model keeps of a tied covariance."""
MAIN_AXES = 6
"""Many planes are parted into components along so many."""


@dataclass(frozen=True, eq=False)
class Sums:
    """For each fold and component: the pixels' `counts`, and the `sums` of their features.

    `squares` are the sums of outer products, over all components if they are tied. Features have
    had `centre` taken away and are in `units`, in which the image has the covariance `image`.
    The classes have so many painted pixels: their `sizes`.
    """

    kind: FeatureSet
    owners: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    centre: np.ndarray
    units: np.ndarray
    image: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(
        cls,
        kind: FeatureSet,
        x: np.ndarray,
        classes: np.ndarray,
        folds: np.ndarray,
        strokes: list[int],
    ) -> Self:
        """For features (D, N), of which the first have `classes` and `folds`."""
        x = x[: kind.planes].astype(float)
        centre = x.mean(axis=1)
        x -= centre[:, None]
        image = x @ x.T / x.shape[1]
        spreads = np.sqrt(image.diagonal())
        units = np.where(spreads > 1e-9 * np.abs(centre), spreads, np.maximum(np.abs(centre), 1))
        x, sizes = x[:, : len(classes)] / units[:, None], np.bincount(classes)
        members, owners = np.zeros(len(classes), int), list[int]()
        for k in range(len(sizes)):
            parts = _components(x[:, classes == k], min(kind.max_components, strokes[k]))
            members[classes == k] = len(owners) + parts
            owners += [k] * (parts.max() + 1)
        groups, weights = folds * len(owners) + members, 1 / sizes[classes]
        shares = (groups == np.arange(FOLDS * len(owners))[:, None]) * weights
        x_weighted = x * np.sqrt(weights)
        apart = (folds, FOLDS) if kind.shrinkage else (groups, len(shares))
        squares = np.array([(own := x_weighted[:, apart[0] == i]) @ own.T for i in range(apart[1])])
        return cls(
            kind,
            np.array(owners),
            shares.sum(axis=1).reshape(FOLDS, -1),
            (shares @ x.T).reshape(FOLDS, -1, len(x)),
            squares.reshape(FOLDS, -1, len(x), len(x)),
            centre,
            units,
            image / np.outer(units, units),
            sizes,
        )

    def fitted(self, draft: Expert, family: type[Components], without: int | None = None) -> Expert:
        """With a density for all the folds, or for all but one if that leaves every class."""
        kept = np.arange(FOLDS) != without
        if not np.bincount(self.owners, self.counts[kept].sum(axis=0)).all():
            kept[:] = True
        counts, sums, squares = (
            one[kept].sum(axis=0) for one in (self.counts, self.sums, self.squares)
        )
        used = counts > 0
        counts, owners, means = counts[used], self.owners[used], sums[used] / counts[used, None]
        weights = counts / np.bincount(owners, counts)[owners] / (owners.max() + 1)
        located = means * self.units + self.centre
        density: Density | Discriminant
        if self.kind.shrinkage:
            within = (squares[0] - (means.T * counts) @ means) / counts.sum()
            variances, factors = self._shrunk(within, exact=without is not None)
            density = Discriminant(
                weights, located, variances * self.units**2, factors * self.units
            )
        else:
            own = squares[used] / counts[:, None, None] - means[:, :, None] * means[:, None]
            same = (owners == owners[:, None]) * counts
            shared = np.einsum("jk,kde->jde", same / same.sum(axis=1)[:, None], own)
            # A dot borrows the other classes' spread, and dots alone borrow the image's.
            sizes = self.sizes[owners]
            pooled = np.tensordot(counts * sizes, own, 1) / (counts @ sizes)
            spreads = own + TIE * (shared - own) + pooled / sizes[:, None, None]
            spreads += (FLOOR + 1 / self.sizes.max() ** 1.5) * np.eye(len(pooled))
            spreads *= np.outer(self.units, self.units)
            tails = () if family is Gaussian else (np.full(len(means), DOF),)
            density = Density((StudentT if tails else Gaussian)(located, spreads, *tails), weights)
        return replace(draft, density=density, owners=tuple(owners.tolist()))

    def _shrunk(self, within: np.ndarray, exact: bool) -> tuple[np.ndarray, np.ndarray]:
        """The variances and factors of a cautious covariance: all of them, if it is `exact`."""
        within = within + IMAGE_SHARE * (self.image - within)
        shrinkage = self.kind.shrinkage
        sphere = shrinkage * within.trace() / len(within) + 1e-9
        within *= 1 - shrinkage
        if exact:
            ridge = sphere / 2 * np.eye(len(within))
            return np.full(len(within), sphere / 2), np.linalg.cholesky(within + ridge).T
        values, vectors = np.linalg.eigh(within)
        rest = max(values[:-FACTORS].max(initial=0), 0)
        factors = (vectors[:, -FACTORS:] * np.sqrt((values[-FACTORS:] - rest).clip(0))).T
        return within.diagonal() - np.square(factors).sum(axis=0) + sphere, factors


def _components(x: np.ndarray, most: int) -> np.ndarray:
    """Each sample's component, from halving the widest group until there are enough."""
    if most == 1:
        return np.zeros(x.shape[1], int)
    if min(x.shape) > MAIN_AXES:
        x = x - x.mean(axis=1, keepdims=True)
        axes = x[:, :: x.shape[1] // MAIN_AXES][:, :MAIN_AXES]
        for _ in range(2):
            axes = np.linalg.qr(x @ (x.T @ axes))[0]
        x = axes.T @ x
    return np.unique(divisive_partition(x, most).argmax(axis=0), return_inverse=True)[1]
