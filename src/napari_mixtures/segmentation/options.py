"""The options of a fit, checked once for Python, the docks and the command line."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data import checks
from ..data.decision import Decision
from ..data.fields import MAX_STRENGTH
from ..features import FEATURES
from ..mixture.estimator import GAUSSIAN_METHODS, METHODS, check_method
from ..mixture.families import FAMILIES
from ..model.api import Model
from ..prepare.atlas_maps import atlas_maps

SPATIAL_PRIORS = ("potts", "contextual")
REACHES = ("everywhere", "near")
ATLAS_COMBINATIONS = [("potts", "everywhere", "em"), ("potts", "everywhere", "viterbi")]
"""The combinations of `spatial`, `reach` and `method` that work with an atlas."""
FIXED_BY_MODEL = ("classes", "family", "method", "spatial", "features", "partial_volume")
"""The options that are fixed once a model has been fitted."""


@dataclass(frozen=True)
class Options:
    """The validated keywords of `segment` and `fit`, with their defaults filled in.

    Attributes
    ----------
    classes : int or None
        None if the strokes or the fit decide the number.
    atlas : list of array or Scan, optional
        A prior probability map for each class, if `priors` was given as maps.
    searching : bool
        Whether the fit is unsupervised (no model and no strokes) and has a spatial prior.

    The other fields are as in `segment`.
    """

    classes: int | None = 3
    family: str = "auto"
    method: str = "em"
    spatial: str = "potts"
    features: str = "auto"
    smoothing: float = 1.0
    seed: int = 0
    illumination: bool | str = False
    partial_volume: bool | str = "auto"
    relative: bool | str = "auto"
    channels: tuple[int, ...] | None = None
    weights: str | None = None
    reach: str = "everywhere"
    priors: Any = "equal"
    atlas: list[Any] | None = None
    searching: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        """The options that are saved in a model's `settings`."""
        kept = {
            name: getattr(self, name)
            for name in (*FIXED_BY_MODEL, "smoothing", "seed", "illumination")
        }
        return kept | {"classes": self.classes or "auto"}

    @property
    def preparation(self) -> dict[str, Any]:
        """The keyword arguments for `prepare`, which samples and corrects an image before a fit."""
        return {
            "illumination": self.illumination,
            "impulses": self.smoothing > 0 and self.spatial == "potts",
            "thorough": self.searching,
            "classes": self.classes or 2,
            "seed": self.seed,
        }


def resolve_options(
    model: Model | None, painted: bool = False, **given: Any
) -> tuple[Model | None, Options]:
    """Validate the keywords of `segment`, and fill in their defaults.

    Parameters
    ----------
    model : Model or None
        A fitted model, if one was given.
    painted : bool
        Whether there are strokes.
    **given
        The keywords. One that is None takes its default, or the model's value.

    Returns
    -------
    model : Model or None
        The same model, with the given smoothing and folder of network weights.
    options : Options
    """
    given = {name: value for name, value in given.items() if value is not None}
    if "smoothing" in given:
        smoothing = 1 if given["smoothing"] == "auto" else given["smoothing"]
        given["smoothing"] = checks.number("smoothing", smoothing, 0, MAX_STRENGTH)
    if atlas := atlas_maps(given.get("priors")):
        class_count = given.get(
            "classes", len(model.classes) if isinstance(model, Model) else "auto"
        )
        if class_count not in ("auto", len(atlas)):
            raise ValueError(
                f"The atlas has {len(atlas)} maps, but there are to be {class_count} classes."
            )
        given |= {"atlas": atlas, "priors": "equal", "classes": len(atlas)}
    if "weights" in given:
        given["weights"] = str(Path(given["weights"]).expanduser().absolute())
    if model is not None:
        model = _with_overrides(model, given).with_weights(given.get("weights"))
        given = {name: value for name, value in given.items() if name not in FIXED_BY_MODEL}
        if given.get("relative") is True:  # `_with_overrides` has checked that the model is.
            del given["relative"]
        given.setdefault("illumination", model.settings.get("illumination", False))
        given |= {"classes": len(model.classes), "smoothing": model.prior.strength}
        given["spatial"] = model.settings.get("spatial", "potts")
    if isinstance(classes := given.get("classes", "auto" if painted else 3), str):
        checks.choice("classes", classes, ("auto",))
        given["classes"] = None
    elif "classes" in given:
        given["classes"] = checks.whole_number("classes", given["classes"], 1, checks.MAX_CLASSES)
    if "channels" in given:
        picked = dict.fromkeys(np.ravel(given["channels"]).tolist() or [None])
        given["channels"] = tuple(checks.whole_number("channels", channel, 0) for channel in picked)
    given.setdefault("illumination", "auto" if given.get("smoothing", 1) and not painted else False)
    options = Options(**given, searching=not (model or painted) and given.get("smoothing", 1) > 0)
    _check(options, painted)
    return model, replace(options, seed=checks.whole_number("seed", options.seed, 0))


def _check(options: Options, painted: bool) -> None:
    """Raise `ValueError` for an unknown value, or for options that cannot be combined."""
    checks.choice("family", options.family, ("auto", *FAMILIES))
    checks.choice("method", options.method, METHODS)
    checks.choice("spatial", options.spatial, SPATIAL_PRIORS)
    checks.choice("features", options.features, ("auto", *FEATURES))
    checks.choice("reach", options.reach, REACHES)
    check_method(options.method, options.family)
    for name in ("illumination", "partial_volume", "relative"):
        if not isinstance(value := getattr(options, name), bool) and value != "auto":
            raise ValueError(f"{name}={value!r} must be True, False or 'auto'.")
    clashes = {"method": options.method in GAUSSIAN_METHODS, "features": options.features != "auto"}
    for name, clash in clashes.items():
        if clash and options.spatial == "contextual":
            raise ValueError(
                f"spatial='contextual' has its own EM on 3 x 3 means, so it cannot use "
                f"{name}={getattr(options, name)!r}. Leave one of them out."
            )
    if options.atlas and (options.spatial, options.reach, options.method) not in ATLAS_COMBINATIONS:
        raise ValueError(
            "An atlas as priors= needs spatial='potts', reach='everywhere', and method='em' or "
            "'viterbi'. Leave one of them out."
        )
    if not painted and options.features != "auto" and FEATURES[options.features].needs_strokes:
        raise ValueError(
            f"features={options.features!r} is for painted classes: give scribbles too."
        )
    if not painted and options.relative is True:
        raise ValueError("relative=True is for painted classes: give scribbles too.")
    for name in ("reach", "priors"):
        if not painted and str(value := getattr(options, name)) != getattr(Options, name):
            raise ValueError(f"{name}={value!r} is for painted classes: give scribbles too.")


def _with_overrides(model: Model, given: dict[str, Any]) -> Model:
    """A model with the `given` smoothing and `relative`. Other options must agree with it."""
    if not isinstance(model, Model):
        raise ValueError(
            f"The model must come from fit or load_model, but is {model!r}. "
            "Options are given by name, such as classes=3."
        )
    if given.get("relative") is False and model.exposure is not None:
        model = replace(model, exposure=None).decided(relative=Decision.given("relative", False))
    fitted = {
        "relative": model.exposure is not None,
        "classes": len(model.classes),
        "family": model.family,
        "method": model.settings.get("method", "em"),
        "spatial": model.settings.get("spatial", "potts"),
        "features": model.settings.get("features") if model.experts else model.features.name,
        "partial_volume": model.has_blends,
        "channels": list(model.channels.used),
    }
    for name, value in fitted.items():
        if np.asarray(given.get(name, value)).tolist() not in ("auto", value):
            raise ValueError(
                f"{name}={given[name]!r} contradicts the model, which has {name}={value!r}. "
                "Leave it out, or fit a new model."
            )
    strength = given.get("smoothing", model.prior.strength)
    if strength == model.prior.strength:
        return model
    settings = {**model.settings, "smoothing": strength}
    decisions = {**model.decisions, "smoothing": Decision.given("smoothing", strength)}
    prior = replace(model.prior, strength=strength)
    return replace(model, prior=prior, settings=settings, decisions=decisions)
