"""The options of a fit, checked once for Python, the docks and the command line."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from ..data import checks
from ..mixture.estimator import GAUSSIAN_METHODS, METHODS, check_method
from ..mixture.families import FAMILIES
from ..model.api import Model

SPATIAL_PRIORS = ("potts", "contextual")
REACHES = ("everywhere", "near")
MOST_SMOOTHING = 25
SETTLED = ("classes", "family", "method", "spatial")
"""The options that a given model has already settled."""


@dataclass(frozen=True)
class Options:
    """With `counting`, the fit finds the number of classes, and `classes` stands in till then."""

    classes: int = 3
    family: str = "auto"
    method: str = "em"
    spatial: str = "potts"
    smoothing: float = 1.0
    seed: int = 0
    counting: bool = False
    reach: str = "everywhere"
    priors: str | Sequence[float] = "equal"
    illumination: bool | str = False
    unpadded: bool = False
    """Whether a given model has a class that was painted on what looks like padding."""

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Checked options, with the default for each that is None."""
        options = cls(**{name: value for name, value in given.items() if value is not None})
        if isinstance(options.classes, str):
            checks.choice("classes", options.classes, ("auto",))
            options = replace(options, classes=2, counting=True)
        checks.choice("family", options.family, ("auto", *FAMILIES))
        checks.choice("method", options.method, METHODS)
        checks.choice("spatial", options.spatial, SPATIAL_PRIORS)
        checks.choice("reach", options.reach, REACHES)
        check_method(options.method, options.family)
        if options.spatial == "contextual" and options.method in GAUSSIAN_METHODS:
            raise ValueError(
                f"spatial='contextual' has its own EM, so it cannot use method={options.method!r}. "
                "Leave one of them out."
            )
        return replace(
            options,
            classes=checks.whole_number("classes", options.classes, 1, checks.MAX_CLASSES),
            smoothing=_smoothing(options.smoothing),
            seed=checks.whole_number("seed", options.seed, 0),
        )

    def lit(self, illumination: Any, model: Model | None, painted: bool) -> Self:
        """With `illumination` as given, as the model was fitted, or else as suits the fit."""
        if illumination is None and model is not None:
            illumination = model.settings.get("illumination", False)
        elif illumination is None:
            illumination = "auto" if self.smoothing and not painted else False
        if illumination not in (True, False, "auto"):
            raise ValueError(f"{illumination=} must be True, False or 'auto'.")
        return replace(self, illumination="auto" if illumination == "auto" else bool(illumination))

    @property
    def settings(self) -> dict[str, Any]:
        settings = asdict(self)
        del settings["reach"], settings["priors"]  # They are for strokes alone.
        del settings["unpadded"]
        return settings | {"classes": "auto"} if settings.pop("counting") else settings


def checked(
    model: Model | None, smoothing: float | str | None = None, **given: Any
) -> tuple[Model | None, Options]:
    """The options of a call, and the model that it was given, if any, `adjusted` to them."""
    if model is None:
        return None, Options.of(**given, smoothing=smoothing)
    settled = {name: given.pop(name, None) for name in SETTLED}
    model = adjusted(model, smoothing, **settled)
    unpadded = model.settings.get("padding", "auto") is None
    return model, Options.of(**given, classes=len(model.classes), unpadded=unpadded)


def adjusted(model: Model, smoothing: float | str | None, **given: Any) -> Model:
    """A given model with this `smoothing`. The other options may only agree with it."""
    if not isinstance(model, Model):
        raise ValueError(
            f"The model must come from fit or load_model, but is {model!r}. "
            "Options are given by name, such as classes=3."
        )
    held = {
        "classes": len(model.classes),
        "family": model.family,
        "method": model.settings.get("method", "em"),
        "spatial": model.prior.kind,
    }
    for name, value in given.items():
        if value not in (None, "auto", held[name]):
            raise ValueError(
                f"{name}={value!r} contradicts the model, which has {name}={held[name]!r}. "
                "Leave it out, or fit a new model."
            )
    if smoothing is None:
        return model
    strength = _smoothing(smoothing)
    settings = {**model.settings, "smoothing": strength}
    return replace(model, prior=replace(model.prior, strength=strength), settings=settings)


def padding_rule(padding: Any, unwanted: bool, channels: int) -> str | Sequence[float] | None:
    """ "auto", a value for each channel, or None. "auto" is off where it is `unwanted`."""
    if padding is None or (isinstance(padding, str) and padding == "auto"):
        return None if unwanted else padding
    values = np.atleast_1d(padding)
    if values.dtype.kind not in "biuf" or values.shape not in ((1,), (channels,)):
        raise ValueError(f"{padding=} must be 'auto', None, a value, or one for each channel.")
    return np.broadcast_to(values, channels).astype(float).tolist()


def _smoothing(value: float | str) -> float:
    return 1.0 if value == "auto" else checks.number("smoothing", value, 0, MOST_SMOOTHING)
