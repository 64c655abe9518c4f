"""The model of an empty field: one class holds every pixel, and any others are absent."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...data.decision import Decision
from ...data.tissue_class import TissueClass
from ...features.local_contrast import LocalContrast
from ...mixture.density import Density
from ...mixture.families import Gaussian
from ...model.api import Model
from ...priors.potts import Potts

EMPTY = Decision(
    True,
    "The pixels hardly differ from their surroundings, so the field seems empty.",
    "classes",
)
"""The `empty` decision of such a model. If more classes were asked for, it is also `unsure`."""
SEPARATION = 20
"""An absent class's distance from the next, in standard deviations of the field."""
ABSENT_WEIGHT = 1e-6
"""An absent class's weight in the mixture."""
BOUNDS = 1e6
"""The channels' bounds widen by this many deviations. A pixel beyond them takes an outer class."""
PRIOR_WIDTH = 2.0
"""In pixels. Under this much smoothing, a hot pixel takes no absent class."""


def with_absent_classes(model: Model, classes: Sequence[TissueClass], background: int = 0) -> Model:
    """Give the model of an empty field more classes, which lie so far off that no pixel takes them.

    Parameters
    ----------
    model : Model
        Its heaviest component describes the field.
    classes : sequence of TissueClass
        From the darkest to the brightest.
    background : int
        The index of the class that the field belongs to.
    """
    field = model.density.components.take([int(model.density.weights.argmax())])
    count = len(classes)
    steps = SEPARATION * (np.arange(count) - background)
    deviations = np.sqrt(field.covariances[0].diagonal())
    means = field.means + np.outer(steps, deviations)
    channels, margin = model.channels, BOUNDS * deviations[: len(model.channels.used)]
    weights = np.where(steps == 0, 1, ABSENT_WEIGHT)
    return replace(
        model.decided(empty=EMPTY, unsure=EMPTY),
        classes=tuple(classes),
        density=Density(
            Gaussian(means, field.covariances.repeat(count, 0)), weights / weights.sum()
        ),
        owners=tuple(range(count)),
        positions=(),
        channels=replace(channels, low=channels.low - margin, high=channels.high + margin),
        prior=Potts(model.prior.strength, PRIOR_WIDTH),
    )


def background_index(model: Model) -> int:
    """The index of the class that an empty field would have: by default the largest."""
    if isinstance(model.features, LocalContrast):
        return len(model.classes) - 1 if model.features.dark else 0
    return int(model.weights.argmax())
