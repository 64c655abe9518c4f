"""Which class of a segmentation, or of a model, is the background."""

import numpy as np

from ..features.local_contrast import LocalContrast
from ..measurement.labelled import LabelImage
from ..model.api import Model
from ..objects.masks import MAX_SPREAD_RATIOS, ForegroundClasses
from ..segmentation.automatic.empty_field import background_index
from ..segmentation.result import Segmentation


def background_class(result: Segmentation) -> int | None:
    """The ID of the class that `find_objects` would take as the background.

    It is None if the background was left out as padding, as around a skull-stripped brain, unless
    a class is named "background".
    """
    named = [c.id for c in result.classes if c.name.strip().casefold() == "background"]
    if named or result.source.padding is not None:
        return named[0] if named else None
    foreground = ForegroundClasses.of(LabelImage.of(result), None).ids
    return next((tissue.id for tissue in result.classes if tissue.id not in foreground), None)


def model_foreground(model: Model, is_colour: bool, borders: int | None = None) -> list[int]:
    """The IDs of a model's classes but its background and any `borders`.

    They depend on the model alone, so every image of a folder has the same classes counted. The
    signs of a bright background are those of `find_objects`, read from the fitted mixture.
    """
    indices = [k for k, tissue in enumerate(model.classes) if tissue.id != borders]
    named = [k for k in indices if model.classes[k].name.strip().casefold() == "background"]
    if named:
        background = named[0]
    elif borders is not None or isinstance(model.features, LocalContrast):
        background = background_index(model)
    else:
        means, components = model.means, model.density.components
        channels, shares = means.shape[1], model.mixture.membership * model.density.weights
        offsets = components.means[:, :channels] + model.channels.offset - means[list(model.owners)]
        variances = components.covariances.diagonal(axis1=1, axis2=2)[:, :channels] + offsets**2
        spreads = np.sqrt(shares @ variances / model.weights[:, None]).sum(axis=1)
        dark, bright = means.mean(axis=1).argmin(), means.mean(axis=1).argmax()
        signs = int(model.weights[bright] > 0.5) + is_colour
        is_bright = signs and spreads[bright] <= MAX_SPREAD_RATIOS[signs - 1] * spreads[dark]
        background = bright if is_bright else dark
    return [model.classes[k].id for k in indices if k != background]
