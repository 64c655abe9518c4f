"""What the EM loop needs from a family of distributions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, Self

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Constraints:
    """The limits on an M-step.

    Attributes
    ----------
    floor : ndarray of shape (D,)
        The least variance along each channel.
    covariance : {"full", "tied", "diag", "round"}
        "round" is the one spherical covariance of k-means.
    dof : float, optional
        A fixed value for Student's ν.
    """

    floor: np.ndarray
    covariance: str = "full"
    dof: float | None = None


@dataclass(frozen=True, eq=False)
class Components(ABC):
    """K distributions of one family. Every field is an array whose first axis is the component.

    Samples are channels first, (D, N), as the planes of an image are.
    """

    name: ClassVar[str]
    """What `family=` and the model file call it."""
    title: ClassVar[str]
    """What messages and the docks call it."""
    multivariate: ClassVar[bool] = False
    positive: ClassVar[bool] = False
    """Whether its density is defined only for positive values."""
    iterative: ClassVar[bool] = False
    """Whether the M-step improves on the previous components, and does not solve outright."""
    automatic: ClassVar[bool] = True
    """Whether `family="auto"` tries it."""

    @classmethod
    @abstractmethod
    def estimate(
        cls, x: np.ndarray, weights: np.ndarray, constraints: Constraints, previous: Self | None
    ) -> Self:
        """The M-step. Each row of `weights` (K, N) is one component's, and has a positive sum."""

    @abstractmethod
    def log_density(self, x: np.ndarray) -> np.ndarray:
        """log f_k(x) for samples (D, N), as a new array (K, N) of their floating-point type."""

    def log_mixture(self, x: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        """log Σ w_k f_k(x), (N,)."""
        return log_sum(self.log_density(x) + column(log_weights, x))

    @abstractmethod
    def cdf(self, x: np.ndarray) -> np.ndarray:
        """Each component's cumulative distribution (K, N) at one channel's values (N,)."""

    @property
    @abstractmethod
    def means(self) -> np.ndarray:
        """Each component's mean, (K, D)."""

    @property
    @abstractmethod
    def covariances(self) -> np.ndarray:
        """Each component's covariance matrix, (K, D, D)."""

    def free_parameters(self, constraints: Constraints) -> int:
        """The number of parameters that an M-step fits, not counting the mixing weights."""
        return sum(values.size for values in self.params.values())

    @property
    def params(self) -> dict[str, np.ndarray]:
        """The family's parameters by name, each with one entry per component."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, index: Sequence[int] | np.ndarray) -> Self:
        """The components at these indices."""
        return type(self)(**{name: values[index] for name, values in self.params.items()})

    def marginal(self, channels: Sequence[int]) -> Self:
        """The components' marginal distributions over these channels."""
        return type(self)(
            **{
                name: values[np.ix_(range(len(values)), *[channels] * (values.ndim - 1))]
                for name, values in self.params.items()
            }
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate several sets of components."""
        names = parts[0].params
        return cls(**{n: np.concatenate([part.params[n] for part in parts]) for n in names})


def column(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Return values (K,) as a column (K, 1) with the dtype of `like`."""
    return values.astype(like.dtype)[:, None]


def log_sum(logs: np.ndarray) -> np.ndarray:
    """The log-sum-exp (N,) over the first axis of `logs` (K, N), which is overwritten."""
    peak = logs.max(axis=0)
    logs -= peak
    return peak + np.log(sum(np.exp(np.maximum(logs, -80, out=logs), out=logs)))


def gamma_shape(gap: np.ndarray) -> np.ndarray:
    """Solve log a - ψ(a) = gap for the Gamma shape a, elementwise, by Newton's method in 1/a.

    References
    ----------
    .. [1] Minka (2002). Estimating a Gamma distribution.
    """
    gap = np.maximum(gap, 1e-13)
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    # Past this the approximation is exact to rounding, and the difference below is not.
    small = shape < 1e4
    a = shape[small]
    for _ in range(3):
        slope = a**2 * (1 / a - special.zeta(2, a))
        a = 1 / (1 / a + (np.log(a) - special.digamma(a) - gap[small]) / slope)
    shape[small] = a
    return shape
