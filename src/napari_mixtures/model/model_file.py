"""A model as versioned JSON. Each part's fields and limits are its dataclass's annotations."""

import os
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, fields
from importlib.metadata import version
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval, Len

from ..data.checks import MAX_CLASSES, choice
from ..data.decision import Decision
from ..data.fields import Index, Name, ReadAs, Share
from ..data.tissue_class import TissueClass
from ..features import FEATURES
from ..mixture.density import Density
from ..mixture.discriminant import Discriminant
from ..mixture.estimator import METHODS
from ..mixture.families import FAMILIES, Constraints
from ..mixture.samples import Clipping
from ..priors import PRIORS
from .api import Model
from .channels import Channels
from .experts import Expert
from .json_file import JsonFile, plain, require, validated
from .migration import from_version_1
from .smooth_background import SmoothBackground
from .speckle_levels import Speckle

MAX_COMPONENTS = 1024
MAX_EXPERTS = 16

Parameter = Annotated[np.ndarray, ReadAs(list[float] | list[list[float]] | list[list[list[float]]])]
Weights = Annotated[np.ndarray, ReadAs(list[Annotated[float, Interval(ge=0, le=1 + 1e-6)]])]


@dataclass
class _Components:
    family: str
    parameters: dict[str, Parameter]


@dataclass
class _Density:
    components: _Components
    weights: Weights
    clipping: Clipping
    priors: Weights | None


@dataclass
class _Expert:
    features: dict[str, Any]
    density: dict[str, Any]
    owners: Annotated[tuple[Index, ...], Len(1, MAX_COMPONENTS)]
    temper: Annotated[float, Interval(gt=0, le=1)]
    limit: Annotated[float, Interval(gt=0, le=100)]
    error: Share
    weight: Share
    haze: SmoothBackground | None = None


@dataclass
class _Model:
    """A `Model` as it is stored. Features and prior are checked once their kind is known."""

    classes: Annotated[tuple[TissueClass, ...], Len(1, MAX_CLASSES)]
    density: _Density
    owners: Annotated[tuple[Index, ...], Len(1, MAX_COMPONENTS)]
    channels: Channels
    features: dict[str, Any]
    prior: dict[str, Any]
    settings: dict[str, Any]
    trace: tuple[float, ...]
    decisions: dict[str, Decision] = field(default_factory=dict)
    speckle: Speckle | None = None
    own_misfit: Share = 0.0
    positions: tuple[Annotated[float, Interval(ge=0, lt=MAX_CLASSES)], ...] = ()
    experts: Annotated[dict[Name, _Expert], Len(0, MAX_EXPERTS)] = field(default_factory=dict)
    own_shares: tuple[Share, ...] = ()
    own_doubt: Share = 0.0


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model file of this release or any earlier one.

    Parameters
    ----------
    path : str or Path
        A file that `Model.save` wrote.

    Returns
    -------
    Model

    Raises
    ------
    ValueError
        If the file is missing, damaged, or from a later release.

    Examples
    --------
    >>> result = nm.segment(image, nm.load_model("vessel.json"))  # doctest: +SKIP
    """
    return MODEL_FILE.load(path)


def to_document(model: Model) -> dict[str, Any]:
    """What a model's file holds, as plain dicts, lists, numbers and text."""
    stored = plain(model)
    stored["density"] = _stored_density(model.density)
    for part in ("features", "prior"):
        stored[part] = {"kind": getattr(model, part).name, **stored[part]}
    for expert, one in zip(model.experts, stored["experts"], strict=True):
        one["features"] = {"kind": expert.features.name, **one["features"]}
        one["density"] = _stored_density(expert.density)
    stored["experts"] = {one.pop("name"): one for one in stored["experts"]}
    made_by = f"napari-mixtures {version('napari-mixtures')}"
    return {**MODEL_FILE.header, "made_by": made_by, "model": stored}


def _built(document: dict[str, Any]) -> Model:
    require(isinstance(document.get("model"), dict), "its model is missing")
    try:
        current = (
            from_version_1(document["model"]) if document["version"] == 1 else document["model"]
        )
    except (KeyError, TypeError) as error:
        raise ValueError(f"a part of its model is missing or damaged ({error})") from None
    stored = validated(_Model, current)
    stored.density = _density(stored.density)
    stored.experts = tuple(_expert(name, one) for name, one in stored.experts.items())
    stored.features = _of_kind("features", stored.features, FEATURES)
    stored.prior = _of_kind("prior", stored.prior, PRIORS)
    model = Model(**vars(stored))
    _check_agreement(model)
    _check_distributions(model)
    _check_experts(model)
    return model


def _stored_density(density: Density | Discriminant) -> dict[str, Any]:
    if isinstance(density, Discriminant):  # It is used in float32, whose digits are half as many.
        short = (np.float32(one).astype(str).astype(float) for one in astuple(density))
        return plain(Discriminant(*short))
    stored = plain(density)
    components = {"family": density.components.name, "parameters": stored["components"]}
    return stored | {"components": components}


def _density(stored: _Density) -> Density:
    parameters = stored.components.parameters
    family = FAMILIES[choice("family", stored.components.family, FAMILIES)]
    names = [one.name for one in fields(family)]
    require(set(parameters) == set(names), f"{family.title} has the parameters {names}")
    return Density(family(**parameters), stored.weights, stored.clipping, stored.priors)


def _expert(name: str, stored: _Expert) -> Expert:
    tied = "factors" in stored.density
    density = validated(Discriminant if tied else _Density, stored.density, "experts", name)
    features = _of_kind("features", stored.features, FEATURES)
    parts = {"features": features, "density": density if tied else _density(density)}
    return Expert(name, **vars(stored) | parts)


def _check_experts(model: Model) -> None:
    """Each must be one of its features' sets, and give every class a likelihood there."""
    for one in model.experts:
        sets = {own.name: own.planes for own in one.features.sets(len(model.channels.used))}
        shape = (len(one.owners), sets[choice("experts", one.name, sets)])
        owned = set(one.owners) == set(range(len(model.classes)))
        sound = owned and one.means.shape == shape and one.density.weights.shape == shape[:1]
        try:
            with np.errstate(all="raise", under="ignore"):
                sound = sound and np.isfinite(one.log_likelihoods(one.means.T.astype("f"))).all()
                if sound and one.haze is not None:
                    chance = one.haze.probability(one.means.T.astype("f"), np.zeros(1))
                    sound = one.haze.owner in one.owners and np.isfinite(chance).all()
        except (FloatingPointError, ValueError, IndexError):
            sound = False
        require(sound, f"the expert {one.name!r} does not describe the classes in its features")
    counted = len(model.own_shares) == len(model.classes) * bool(model.experts)
    require(counted, "with experts, and only then, each class needs one of the own_shares")
    total = sum(one.weight for one in model.experts)
    require(not model.experts or abs(total - 1) < 0.01, f"the experts' weights sum to {total:g}")


def _of_kind(part: str, stored: dict[str, Any], kinds: Mapping[str, type]) -> Any:
    return validated(kinds[choice(f"{part}.kind", stored.pop("kind", None), kinds)], stored, part)


def _check_agreement(model: Model) -> None:
    """The parts must count the same classes, components and channels."""
    channels, density, count = model.channels, model.density, len(model.owners)
    require(len(set(model.ids)) == len(model.classes), "two classes have the same ID")
    owned = set(model.owners) == set(range(len(model.classes)))
    require(owned, "the owners must give each component a class, and each class a component")
    for shares in (density.weights, density.weights if density.priors is None else density.priors):
        require(len(shares) == count, f"there are {len(shares)} weights for {count} components")
        require(abs(shares.sum() - 1) < 1e-4, f"the weights sum to {shares.sum():g}, and not 1")
    illumination = model.settings.get("illumination", False)
    lit = isinstance(illumination, bool) or illumination == "auto"
    require(lit, 'the setting illumination must be true, false or "auto"')
    require(model.settings.get("spatial", "potts") in ("potts", "contextual"), "spatial is unknown")
    require(model.settings.get("method", "em") in METHODS, f"the method must be one of {METHODS}")
    used = channels.used
    among = len(set(used)) == len(used) > 0 and max(used) < channels.count
    require(among, f"the channels used, {used}, must be different ones of {channels.count}")
    bounded = len(used) == len(channels.offset) == len(channels.low) == len(channels.high)
    require(bounded, "each channel used needs one offset, one low and one high")
    require(len(channels.names) in (0, len(used)), "each channel used needs one name, or none does")
    require((channels.low <= channels.high).all(), "a channel's low is above its high")
    require(model.weights.min() > 0, "a class has no weight")
    if model.positions:
        ranks = set(model.mixture.ranks.tolist())
        placed = len(model.positions) == count and ranks == set(range(len(ranks))) <= set(
            model.positions
        )
        require(
            placed and channels.low[0] < channels.high[0], "the positions must rank every component"
        )
        pairs = set(zip(model.mixture.ranks.tolist(), model.owners, strict=True))
        require(len(pairs) == len(ranks), "the components of one level must be one class's")
        require(len(used) == 1 and not model.added_features, "only one channel can have positions")
    if model.speckle is not None:
        grey = model.speckle.tint is not None and channels.count in (3, 4)
        levelled = len(model.speckle.levels) == (1 if grey else channels.count)
        require(levelled, "the speckle needs a level for each channel, or one for grey as RGB")


def _check_distributions(model: Model) -> None:
    """Any family is checked by what it does: it must look like its own fits, and give densities."""
    channels, density, components = model.channels, model.density, model.density.components
    count, planes = len(model.owners), model.features.count(len(channels.used))
    clipped = density.clipping.low is not None or density.clipping.high is not None
    single = clipped or not components.multivariate
    require(planes == 1 or not single, f"its distributions cannot describe {planes} channels")
    x = 1 + np.eye(planes, planes + 1)
    own = components.estimate(x, np.ones_like(x[:1]), Constraints(np.ones(planes)), None)
    for name, values in components.params.items():
        shape = (count, *own.params[name].shape[1:])
        require(values.shape == shape, f"{name} has shape {values.shape}, and must have {shape}")
    try:
        with np.errstate(all="raise", under="ignore"):
            spreads = components.covariances
            deviations = np.diagonal(np.linalg.cholesky(spreads), axis1=1, axis2=2)
            scale = deviations[:, :, None] * deviations[:, None]
            ends = (np.array([channels.low, channels.high]) - channels.offset).T.astype(np.float32)
            ends = np.pad(ends, [(0, planes - len(ends)), (0, 0)])
            sound = (
                np.allclose(spreads / scale, spreads.swapaxes(1, 2) / scale, atol=1e-6)
                and (not components.positive or components.means.min() > 0)
                and np.isfinite(density.log_likelihoods(ends)).all()
                and np.isfinite(model.mixture.log_likelihoods(ends)).all()
            )
    except (FloatingPointError, np.linalg.LinAlgError):
        sound = False
    require(sound, f"its parameters are not those of {components.title} distributions")


MODEL_FILE = JsonFile("model", 2, _built)
