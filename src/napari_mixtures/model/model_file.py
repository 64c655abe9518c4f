"""Reading and writing a `Model` as versioned JSON.

A file is checked in two stages. The type annotations of the dataclasses give each field's type and
limits. The `_check` functions then test that the parts agree with each other.
"""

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
from .exposure import ReferenceExposure
from .json_file import JsonFile, plain, require, validated
from .migration import from_version_1
from .smooth_background import SmoothBackground
from .speckle_levels import Speckle

MAX_COMPONENTS = 1024
MAX_EXPERTS = 16

Parameter = Annotated[np.ndarray, ReadAs(list[float] | list[list[float]] | list[list[list[float]]])]
Weights = Annotated[np.ndarray, ReadAs(list[Annotated[float, Interval(ge=0, le=1 + 1e-6)]])]


@dataclass
class _StoredComponents:
    family: str
    parameters: dict[str, Parameter]


@dataclass
class _StoredDensity:
    components: _StoredComponents
    weights: Weights
    clipping: Clipping
    priors: Weights | None


@dataclass
class _StoredExpert:
    features: dict[str, Any]
    density: dict[str, Any]
    owners: Annotated[tuple[Index, ...], Len(1, MAX_COMPONENTS)]
    temper: Annotated[float, Interval(gt=0, le=1)]
    limit: Annotated[float, Interval(gt=0, le=100)]
    error: Share
    weight: Share
    haze: SmoothBackground | None = None


@dataclass
class _StoredModel:
    """The schema of a stored `Model`. Features and prior are checked once their kind is known."""

    classes: Annotated[tuple[TissueClass, ...], Len(1, MAX_CLASSES)]
    density: _StoredDensity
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
    experts: Annotated[dict[Name, _StoredExpert], Len(0, MAX_EXPERTS)] = field(default_factory=dict)
    own_shares: tuple[Share, ...] = ()
    own_doubt: Share = 0.0
    exposure: ReferenceExposure | None = None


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
    """Return the content of a model's file, as plain dicts, lists, numbers and strings."""
    stored = plain(model)
    stored["density"] = _density_to_document(model.density)
    for part in ("features", "prior"):
        stored[part] = {"kind": getattr(model, part).name, **stored[part]}
    for expert, entry in zip(model.experts, stored["experts"], strict=True):
        entry["features"] = {"kind": expert.features.name, **entry["features"]}
        entry["density"] = _density_to_document(expert.density)
    stored["experts"] = {entry.pop("name"): entry for entry in stored["experts"]}
    made_by = f"napari-mixtures {version('napari-mixtures')}"
    return {**MODEL_FILE.header, "made_by": made_by, "model": stored}


def _from_document(document: dict[str, Any]) -> Model:
    """Build and check the model in a parsed file of any version. Raise ValueError if invalid."""
    require(isinstance(document.get("model"), dict), "its model is missing")
    try:
        current = (
            from_version_1(document["model"]) if document["version"] == 1 else document["model"]
        )
    except (KeyError, TypeError) as error:
        raise ValueError(f"a part of its model is missing or damaged ({error})") from None
    stored = validated(_StoredModel, current)
    stored.density = _build_density(stored.density)
    stored.experts = tuple(_build_expert(name, expert) for name, expert in stored.experts.items())
    stored.features = _build_by_kind("features", stored.features, FEATURES)
    stored.prior = _build_by_kind("prior", stored.prior, PRIORS)
    model = Model(**vars(stored))
    _check_consistency(model)
    _check_distributions(model)
    _check_experts(model)
    return model


def _density_to_document(density: Density | Discriminant) -> dict[str, Any]:
    """Return a density as plain dicts, lists and numbers."""
    if isinstance(density, Discriminant):  # It is applied in float32, so more digits are useless.
        rounded = (np.float32(array).astype(str).astype(float) for array in astuple(density))
        return plain(Discriminant(*rounded))
    stored = plain(density)
    components = {"family": density.components.name, "parameters": stored["components"]}
    return stored | {"components": components}


def _build_density(stored: _StoredDensity) -> Density:
    parameters = stored.components.parameters
    family = FAMILIES[choice("family", stored.components.family, FAMILIES)]
    names = [parameter.name for parameter in fields(family)]
    require(set(parameters) == set(names), f"{family.title} has the parameters {names}")
    return Density(family(**parameters), stored.weights, stored.clipping, stored.priors)


def _build_expert(name: str, stored: _StoredExpert) -> Expert:
    tied = "factors" in stored.density
    density = validated(Discriminant if tied else _StoredDensity, stored.density, "experts", name)
    features = _build_by_kind("features", stored.features, FEATURES)
    parts = {"features": features, "density": density if tied else _build_density(density)}
    return Expert(name, **vars(stored) | parts)


def _check_experts(model: Model) -> None:
    """Check that each expert matches its features and gives every class a finite likelihood."""
    for expert in model.experts:
        plane_counts = {
            spec.name: spec.planes for spec in expert.features.sets(len(model.channels.used))
        }
        shape = (len(expert.owners), plane_counts[choice("experts", expert.name, plane_counts)])
        has_every_class = set(expert.owners) == set(range(len(model.classes)))
        valid = (
            has_every_class
            and expert.means.shape == shape
            and expert.density.weights.shape == shape[:1]
        )
        try:
            with np.errstate(all="raise", under="ignore"):
                valid = (
                    valid and np.isfinite(expert.log_likelihoods(expert.means.T.astype("f"))).all()
                )
                if valid and expert.haze is not None:
                    probability = expert.haze.probability(expert.means.T.astype("f"), np.zeros(1))
                    valid = expert.haze.owner in expert.owners and np.isfinite(probability).all()
        except (FloatingPointError, ValueError, IndexError):
            valid = False
        require(valid, f"the expert {expert.name!r} does not describe the classes in its features")
    counted = len(model.own_shares) == (len(model.classes) if model.experts else 0)
    require(counted, "with experts, and only then, each class needs one of the own_shares")
    total = sum(expert.weight for expert in model.experts)
    require(not model.experts or abs(total - 1) < 0.01, f"the experts' weights sum to {total:g}")


def _build_by_kind(part: str, stored: dict[str, Any], kinds: Mapping[str, type]) -> Any:
    """Build the class that `stored["kind"]` names in `kinds`. Errors mention `part`."""
    return validated(kinds[choice(f"{part}.kind", stored.pop("kind", None), kinds)], stored, part)


def _check_consistency(model: Model) -> None:
    """Check that all parts agree on the numbers of classes, components and channels."""
    channels, density, count = model.channels, model.density, len(model.owners)
    require(len(set(model.ids)) == len(model.classes), "two classes have the same ID")
    has_every_class = set(model.owners) == set(range(len(model.classes)))
    require(
        has_every_class, "the owners must give each component a class, and each class a component"
    )
    for shares in (density.weights, density.weights if density.priors is None else density.priors):
        require(len(shares) == count, f"there are {len(shares)} weights for {count} components")
        require(abs(shares.sum() - 1) < 1e-4, f"the weights sum to {shares.sum():g}, and not 1")
    illumination = model.settings.get("illumination", False)
    is_known = isinstance(illumination, bool) or illumination == "auto"
    require(is_known, 'the setting illumination must be true, false or "auto"')
    require(model.settings.get("spatial", "potts") in ("potts", "contextual"), "spatial is unknown")
    require(model.settings.get("method", "em") in METHODS, f"the method must be one of {METHODS}")
    used = channels.used
    in_range = len(set(used)) == len(used) > 0 and max(used) < channels.count
    require(in_range, f"the channels used, {used}, must be different ones of {channels.count}")
    bounded = len(used) == len(channels.offset) == len(channels.low) == len(channels.high)
    require(bounded, "each channel used needs one offset, one low and one high")
    require(len(channels.names) in (0, len(used)), "each channel used needs one name, or none does")
    require((channels.low <= channels.high).all(), "a channel's low is above its high")
    require(model.weights.min() > 0, "a class has no weight")
    if model.positions:
        ranks = set(model.mixture.ranks.tolist())
        consecutive = ranks == set(range(len(ranks))) and ranks <= set(model.positions)
        is_ranked = len(model.positions) == count and consecutive
        has_range = channels.low[0] < channels.high[0]
        require(is_ranked and has_range, "the positions must rank every component")
        pairs = set(zip(model.mixture.ranks.tolist(), model.owners, strict=True))
        require(len(pairs) == len(ranks), "the components of one level must be one class's")
        require(not model.added_features, "added features cannot have positions")
    if (exposure := model.exposure) is not None:
        levels, *scales, _ = astuple(exposure.statistics)
        scales.append(exposure.haze)
        rows = [*levels, *scales, exposure.dark_background, exposure.graded]
        complete = len(levels) == 3 and {len(row) for row in rows} == {len(used)}
        require(complete, "the exposure needs each of its statistics for each channel used")
        require(
            np.min(scales) >= 0, "the exposure's contrast, drift, noise and haze cannot be negative"
        )
    if model.speckle is not None:
        grey = model.speckle.tint is not None and channels.count in (3, 4)
        has_levels = len(model.speckle.levels) == (1 if grey else channels.count)
        require(has_levels, "the speckle needs a level for each channel, or one for grey as RGB")


def _check_distributions(model: Model) -> None:
    """Check the components' parameters, in a way that works for every family.

    They must have the shapes that a fit of that family gives, symmetric positive definite
    covariances, and finite densities at the channels' bounds.
    """
    channels, density, components = model.channels, model.density, model.density.components
    count, planes = len(model.owners), model.features.count(len(channels.used))
    clipped = density.clipping.low is not None or density.clipping.high is not None
    univariate = clipped or not components.multivariate
    require(planes == 1 or not univariate, f"its distributions cannot describe {planes} channels")
    x = 1 + np.eye(planes, planes + 1)
    reference = components.estimate(x, np.ones_like(x[:1]), Constraints(np.ones(planes)), None)
    for name, values in components.params.items():
        shape = (count, *reference.params[name].shape[1:])
        require(values.shape == shape, f"{name} has shape {values.shape}, and must have {shape}")
    try:
        with np.errstate(all="raise", under="ignore"):
            covariances = components.covariances
            deviations = np.diagonal(np.linalg.cholesky(covariances), axis1=1, axis2=2)
            scale = deviations[:, :, None] * deviations[:, None]
            bounds = (np.array([channels.low, channels.high]) - channels.offset).T.astype(
                np.float32
            )
            bounds = np.pad(bounds, [(0, planes - len(bounds)), (0, 0)])
            valid = (
                np.allclose(covariances / scale, covariances.swapaxes(1, 2) / scale, atol=1e-6)
                and (not components.positive or components.means.min() > 0)
                and np.isfinite(density.log_likelihoods(bounds)).all()
                and np.isfinite(model.mixture.log_likelihoods(bounds)).all()
            )
    except (FloatingPointError, np.linalg.LinAlgError):
        valid = False
    require(valid, f"its parameters are not those of {components.title} distributions")


MODEL_FILE = JsonFile("model", 2, _from_document)
