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
ATLAS_SUITS = [("potts", "everywhere", "em"), ("potts", "everywhere", "viterbi")]
SETTLED = ("classes", "family", "method", "spatial", "features", "partial_volume")
"""The options that a given model has already settled."""


@dataclass(frozen=True)
class Options:
    """A call's options, resolved once. `classes` is None if the strokes or the fit count them."""

    classes: int | None = 3
    family: str = "auto"
    method: str = "em"
    spatial: str = "potts"
    features: str = "auto"
    smoothing: float = 1.0
    seed: int = 0
    illumination: bool | str = False
    partial_volume: bool | str = "auto"
    channels: tuple[int, ...] | None = None
    weights: str | None = None
    reach: str = "everywhere"
    priors: Any = "equal"
    atlas: list[Any] | None = None
    searching: bool = False
    """Whether classes are to be sought under a spatial prior, with no model or strokes."""

    @property
    def settings(self) -> dict[str, Any]:
        """What a model keeps of them."""
        kept = {
            name: getattr(self, name) for name in (*SETTLED, "smoothing", "seed", "illumination")
        }
        return kept | {"classes": self.classes or "auto"}

    @property
    def preparation(self) -> dict[str, Any]:
        """The keywords that they give to `prepare`."""
        return {
            "illumination": self.illumination,
            "impulses": self.smoothing > 0 and self.spatial == "potts",
            "thorough": self.searching,
            "classes": self.classes or 2,
            "seed": self.seed,
        }


def checked(
    model: Model | None, painted: bool = False, **given: Any
) -> tuple[Model | None, Options]:
    """Any model that a call was given, with the call's smoothing, and the call's options.

    An option that is None has its default, or the value that the model was fitted with.
    """
    given = {name: value for name, value in given.items() if value is not None}
    if "smoothing" in given:
        smoothing = 1 if given["smoothing"] == "auto" else given["smoothing"]
        given["smoothing"] = checks.number("smoothing", smoothing, 0, MAX_STRENGTH)
    if atlas := atlas_maps(given.get("priors")):
        held = given.get("classes", len(model.classes) if isinstance(model, Model) else "auto")
        if held not in ("auto", len(atlas)):
            raise ValueError(
                f"The atlas has {len(atlas)} maps, but there are to be {held} classes."
            )
        given |= {"atlas": atlas, "priors": "equal", "classes": len(atlas)}
    if "weights" in given:
        given["weights"] = str(Path(given["weights"]).expanduser().absolute())
    if model is not None:
        model = _adjusted(model, given).with_weights(given.get("weights"))
        given = {name: value for name, value in given.items() if name not in SETTLED}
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
        given["channels"] = tuple(checks.whole_number("channels", one, 0) for one in picked)
    given.setdefault("illumination", "auto" if given.get("smoothing", 1) and not painted else False)
    options = Options(**given, searching=not (model or painted) and given.get("smoothing", 1) > 0)
    _check(options, painted)
    return model, replace(options, seed=checks.whole_number("seed", options.seed, 0))


def _check(options: Options, painted: bool) -> None:
    checks.choice("family", options.family, ("auto", *FAMILIES))
    checks.choice("method", options.method, METHODS)
    checks.choice("spatial", options.spatial, SPATIAL_PRIORS)
    checks.choice("features", options.features, ("auto", *FEATURES))
    checks.choice("reach", options.reach, REACHES)
    check_method(options.method, options.family)
    for name in ("illumination", "partial_volume"):
        if not isinstance(value := getattr(options, name), bool) and value != "auto":
            raise ValueError(f"{name}={value!r} must be True, False or 'auto'.")
    clashes = {"method": options.method in GAUSSIAN_METHODS, "features": options.features != "auto"}
    for name, clash in clashes.items():
        if clash and options.spatial == "contextual":
            raise ValueError(
                f"spatial='contextual' has its own EM on 3 x 3 means, so it cannot use "
                f"{name}={getattr(options, name)!r}. Leave one of them out."
            )
    if options.atlas and (options.spatial, options.reach, options.method) not in ATLAS_SUITS:
        raise ValueError(
            "An atlas as priors= needs spatial='potts', reach='everywhere', and method='em' or "
            "'viterbi'. Leave one of them out."
        )
    if not painted and options.features != "auto" and FEATURES[options.features].needs_strokes:
        raise ValueError(
            f"features={options.features!r} is for painted classes: give scribbles too."
        )
    for name in ("reach", "priors"):
        if not painted and str(value := getattr(options, name)) != getattr(Options, name):
            raise ValueError(f"{name}={value!r} is for painted classes: give scribbles too.")


def _adjusted(model: Model, given: dict[str, Any]) -> Model:
    """A model with the `given` smoothing. The other options may only agree with it."""
    if not isinstance(model, Model):
        raise ValueError(
            f"The model must come from fit or load_model, but is {model!r}. "
            "Options are given by name, such as classes=3."
        )
    held = {
        "classes": len(model.classes),
        "family": model.family,
        "method": model.settings.get("method", "em"),
        "spatial": model.settings.get("spatial", "potts"),
        "features": model.settings.get("features") if model.experts else model.features.name,
        "partial_volume": model.has_blends,
        "channels": list(model.channels.used),
    }
    for name, own in held.items():
        if np.asarray(given.get(name, own)).tolist() not in ("auto", own):
            raise ValueError(
                f"{name}={given[name]!r} contradicts the model, which has {name}={own!r}. "
                "Leave it out, or fit a new model."
            )
    strength = given.get("smoothing", model.prior.strength)
    if strength == model.prior.strength:
        return model
    settings = {**model.settings, "smoothing": strength}
    decisions = {**model.decisions, "smoothing": Decision.given("smoothing", strength)}
    prior = replace(model.prior, strength=strength)
    return replace(model, prior=prior, settings=settings, decisions=decisions)
