"""Mixtures of the grey levels along the rays."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ...model.api import Model
from ...segmentation.api import fit, segment
from .rays import GROWTH, RAYS, Rays
from .result import ECHO_CLASSES

LEVELS = 8
"""The classes that borders are traced through: enough to tell blood from soft plaque."""


@dataclass(frozen=True, eq=False)
class Echoes:
    """Two models of unwrapped frames: fine `steps` to trace through, and `classes` to report.

    The steps are fitted to the root of the grey level above `black`, since speckle varies more the
    brighter it is. Unwrapping has averaged it already, so neither needs a spatial prior.
    """

    black: float
    steps: Model
    classes: Model

    @classmethod
    def fitted(cls, grey: np.ndarray) -> Self:
        values = grey[np.isfinite(grey)]
        if len(np.unique(values)) < LEVELS:
            raise ValueError(
                "There are no echoes round the catheter to trace. Check the image and the mask."
            )
        black = float(values.min())
        plain = partial(fit, axes="tyx", padding=None, method="kmeans", smoothing=0)
        classes = plain(grey, classes=len(ECHO_CLASSES)).renamed(dict(enumerate(ECHO_CLASSES, 1)))
        return cls(black, plain(np.sqrt(grey - black), classes=LEVELS), classes)

    def levels(self, grey: np.ndarray) -> np.ndarray:
        """The steps' means, weighted by their posteriors. NaN stays."""
        posteriors = _posteriors(np.sqrt(np.maximum(grey - self.black, 0)), self.steps)
        return np.where(np.isnan(grey), np.nan, np.tensordot(self.steps.means[:, 0], posteriors, 1))

    def composition(self, grey: np.ndarray, borders: np.ndarray, rays: Rays) -> np.ndarray:
        """(frames, classes): the area between the borders that is of each class."""
        samples = np.arange(rays.samples)
        inside = np.nan_to_num(borders[..., None] - samples).clip(0, 1)
        areas = rays.radius(samples + 0.5) ** 2 * GROWTH * 2 * np.pi / RAYS
        plaque = (inside[:, 1] - inside[:, 0]) * areas
        return np.einsum("kfrs,frs->fk", _posteriors(grey, self.classes), plaque)


def _posteriors(values: np.ndarray, model: Model) -> np.ndarray:
    if np.isnan(values).all():
        return np.zeros((len(model.classes), *values.shape))
    return segment(values, model, axes="tyx", padding=None).posteriors
