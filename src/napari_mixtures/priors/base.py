"""What the pipeline needs from a spatial prior, and what it gives one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
from annotated_types import Interval

from ..data.block import Block
from ..data.fields import MAX_STRENGTH, Grain, Width
from ..engine.tiles import Named
from ..mixture.class_mixture import ClassMixture

FORCED = np.float32(1e4)
"""Log-odds that no neighbourhood can outweigh."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the pixels of a `block` say about their classes, each by itself.

    `features` computes what the `mixture` describes. `painted` and `extreme` (T, Z, Y, X) are the
    index of the class that a stroke gives a pixel, or that a hot or dead one joins, and else -1.
    `maps` are the block's parts of the prior's own `maps`. `local_priors` are the logs of each
    pixel's own class priors, where it has any. `weighed` computes the log-likelihoods of a model
    whose experts decide.
    """

    block: Block
    features: Callable[[], Block]
    mixture: ClassMixture
    extreme: np.ndarray | None = None
    painted: np.ndarray | None = None
    maps: Sequence[np.ndarray] = ()
    local_priors: np.ndarray | None = None
    weighed: Callable[[], np.ndarray] | None = None

    def log_likelihoods(self) -> np.ndarray:
        """A new array of log f_k(x), (K, T, Z, Y, X)."""
        if self.weighed is not None:
            return self.weighed()
        logs = self.mixture.log_likelihoods(self.features().flat)
        return logs.reshape(-1, *self.block.valid.shape)

    @property
    def log_priors(self) -> np.ndarray:
        """The classes', shaped to add to the `log_likelihoods`."""
        if self.local_priors is not None:
            return self.local_priors
        return self.mixture.log_priors[:, None, None, None, None]

    @property
    def forced(self) -> np.ndarray | None:
        """The class index that a pixel must have, or -1. None if all are free."""
        if self.painted is None or self.extreme is None:
            return self.extreme if self.painted is None else self.painted
        return np.where(self.painted >= 0, self.painted, self.extreme)


@dataclass(frozen=True)
class Prior(ABC):
    """A function from evidence to posteriors. Its dataclass fields go in the model file.

    Attributes
    ----------
    strength : float
        The `smoothing`. At 0 the prior is not called, and each pixel is judged alone.
    width : float
        Of the window that averages the noise down far enough to tell classes apart, in pixels.
    grain : tuple of float
        The noise's, in pixels along z, y and x.
    """

    strength: Annotated[float, Interval(ge=0, le=MAX_STRENGTH)] = 1.0
    width: Width = 0.0
    grain: Grain = (0.0, 0.0, 0.0)

    name: ClassVar[str]

    @property
    def maps(self) -> Sequence[Named]:
        """Arrays on the image's grid that the prior needs its part of in each block."""
        return ()

    @property
    def reads_features(self) -> bool:
        """Whether the posteriors depend on the model's features, and so on their halo."""
        return True

    def zoomed(self, factor: float) -> Self:
        """For an image in which every structure is `factor` times as many pixels across."""
        return self

    @abstractmethod
    def halo(self, ratios: np.ndarray) -> np.ndarray:
        """How many pixels away, along z, y and x, a pixel's evidence can change a posterior."""

    @abstractmethod
    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        """float32 posteriors (K, T, Z, Y, X) in these `slices`, and 0 where not valid."""


def force(energy: np.ndarray, forced: np.ndarray | None) -> np.ndarray:
    """Decide, in place, the pixels that have a class index in `forced`."""
    if forced is not None:
        where = np.nonzero(forced >= 0)
        energy[:, forced >= 0] = -FORCED
        energy[(forced[where], *where)] = 0
    return energy
