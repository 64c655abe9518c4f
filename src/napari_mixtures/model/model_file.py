"""A model as versioned JSON. Each part's fields and limits are its dataclass's annotations."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from importlib.metadata import version
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval, Len

from ..data.checks import MAX_CLASSES, choice
from ..data.decision import Decision
from ..data.fields import Index, ReadAs, Share
from ..data.tissue_class import TissueClass
from ..features import FEATURES
from ..mixture.density import Density
from ..mixture.estimator import METHODS
from ..mixture.families import FAMILIES, Constraints
from ..mixture.samples import Clipping
from ..priors import PRIORS
from .api import Model
from .channels import Channels
from .json_file import JsonFile, plain, require, validated
from .migration import from_version_1
from .speckle_levels import Speckle

MAX_COMPONENTS = 512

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
    components = stored["density"]["components"]
    stored["density"]["components"] = {"family": model.family, "parameters": components}
    for part in ("features", "prior"):
        stored[part] = {"kind": getattr(model, part).name, **stored[part]}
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
    components = stored.density.components
    family = FAMILIES[choice("family", components.family, FAMILIES)]
    names = [one.name for one in fields(family)]
    require(set(components.parameters) == set(names), f"{family.title} has the parameters {names}")
    stored.density = Density(
        **vars(stored.density) | {"components": family(**components.parameters)}
    )
    stored.features = _of_kind("features", stored.features, FEATURES)
    stored.prior = _of_kind("prior", stored.prior, PRIORS)
    model = Model(**vars(stored))
    _check_agreement(model)
    _check_distributions(model)
    return model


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
    lit = model.settings.get("illumination", False) in (True, False, "auto")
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
            )
    except (FloatingPointError, np.linalg.LinAlgError):
        sound = False
    require(sound, f"its parameters are not those of {components.title} distributions")


MODEL_FILE = JsonFile("model", 2, _built)
