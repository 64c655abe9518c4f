"""A model as versioned JSON.

Each part of a `Model` has a schema here with the same fields. To add a field, give it a line with
its limits and a default for older files; until then, saving refuses the model and drops nothing.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, ValidationError
from pydantic_core import from_json

from ..data.atomic import staged
from ..data.checks import MAX_CHANNELS, MAX_CLASSES, MAX_ID, choice
from ..data.tissue_class import TissueClass
from ..features.texture import feature_count
from ..mixture.density import Density
from ..mixture.estimator import METHODS
from ..mixture.families import FAMILIES, Components, Constraints
from ..mixture.samples import Clipping
from ..priors.potts import SpatialPrior
from .api import Intake, Model, Speckle, SpeckleLevel

FORMAT, VERSION = "napari-mixtures model", 1
MAX_BYTES = 32 * 2**20
MAX_COMPONENTS = 512
MAX_WIDTH = 16.0
"""In pixels. Widths and the strength set the halo, and so the memory that a block takes."""
MAX_STRENGTH = 25.0
LARGEST = float(np.finfo(np.float32).max)

T = TypeVar("T")
Few = Annotated[list[T], Field(min_length=1, max_length=MAX_CHANNELS, fail_fast=True)]
Row = Annotated[
    list[T], Field(min_length=1, max_length=feature_count(MAX_CHANNELS), fail_fast=True)
]
Many = Annotated[list[T], Field(min_length=1, max_length=MAX_COMPONENTS, fail_fast=True)]
AsTuple, AsArray = AfterValidator(tuple), AfterValidator(lambda values: np.array(values, float))
Index = Annotated[int, Field(ge=0)]
Width = Annotated[float, Field(ge=0, le=MAX_WIDTH)]
Value = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Shares = Annotated[Many[Annotated[float, Field(ge=0, le=1 + 1e-6)]], AsArray]
Parameter = Annotated[Many[float] | Many[Row[float]] | Many[Row[Row[float]]], AsArray]


class _Part(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
    builds: ClassVar[Any]

    def build(self) -> Any:
        return self.builds(**{name: _built(value) for name, value in self})


class _Class(_Part):
    builds = TissueClass
    id: Annotated[int, Field(ge=1, le=MAX_ID)]
    name: Annotated[str, Field(max_length=1000)]
    colour: Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")]


class _Intake(_Part):
    builds = Intake
    channels: Annotated[int, Field(ge=1, le=MAX_CHANNELS)]
    used: Annotated[Few[Index], AsTuple]
    offset: Annotated[Few[Value], AsArray]
    low: Annotated[Few[Value], AsArray]
    high: Annotated[Few[Value], AsArray]
    blur: Width
    texture: Annotated[Value, Field(gt=0)] | None = None


class _Prior(_Part):
    builds = SpatialPrior
    kind: Literal["potts", "contextual"]
    strength: Annotated[float, Field(ge=0, le=MAX_STRENGTH)]
    width: Width
    grain: Annotated[list[Width], Field(min_length=3, max_length=3), AsTuple]


class _SpeckleLevel(_Part):
    builds = SpeckleLevel
    origin: Value
    knee: Annotated[Value, Field(gt=0)]
    growth: Annotated[float, Field(ge=0, le=1)]
    deviation: Annotated[Value, Field(ge=0)]


class _Speckle(_Part):
    builds = Speckle
    grain: Annotated[list[Width], Field(min_length=3, max_length=3), AsTuple]
    levels: Annotated[Few[_SpeckleLevel], AsTuple]
    contrast: Annotated[Value, Field(ge=0)]
    tint: Annotated[Value, Field(ge=0)] | None
    dynamic_range_db: Annotated[float, Field(gt=0, le=200)] | None
    white: Annotated[Value, Field(gt=0)]


class _Clipping(_Part):
    builds = Clipping
    low: Value | None
    high: Value | None
    step: Annotated[Value, Field(ge=0)]


class _Components(_Part):
    family: str
    parameters: Annotated[dict[str, Parameter], Field(max_length=16)]

    def build(self) -> Components:
        family = FAMILIES[choice("family", self.family, FAMILIES)]
        names = [field.name for field in fields(family)]
        _require(set(self.parameters) == set(names), f"{family.title} has the parameters {names}")
        return family(**self.parameters)


class _Density(_Part):
    builds = Density
    components: _Components
    weights: Shares
    clipping: _Clipping
    priors: Shares | None


class _Model(_Part):
    builds = Model
    classes: Annotated[
        list[_Class], Field(min_length=1, max_length=MAX_CLASSES, fail_fast=True), AsTuple
    ]
    density: _Density
    owners: Annotated[Many[Index], AsTuple]
    intake: _Intake
    prior: _Prior
    settings: Annotated[dict[str, JsonValue], Field(max_length=100)]
    trace: Annotated[list[float], Field(max_length=10**5, fail_fast=True), AsTuple]
    speckle: _Speckle | None = None
    own_misfit: Annotated[float, Field(ge=0, le=1)] = 0.0


def to_document(model: Model) -> dict[str, Any]:
    """What a model's file holds, as plain dicts, lists, numbers and text."""
    made_by = f"napari-mixtures {version('napari-mixtures')}"
    return {"format": FORMAT, "version": VERSION, "made_by": made_by, "model": plain(model)}


def from_document(document: Any) -> Model:
    """The model in a document, or a `ValueError` that says what is wrong with it."""
    known = isinstance(document, dict) and document.get("format") == FORMAT
    _require(known, "it is not a napari-mixtures model")
    number = document.get("version")
    _require(type(number) is int and number >= 1, "it has no valid format version")
    _require(
        number <= VERSION,
        f"its format version is {number}, and this release reads up to {VERSION}; "
        "upgrade napari-mixtures",
    )
    _require(isinstance(document.get("model"), dict), "its model is missing")
    try:
        model = _Model.model_validate(document["model"]).build()
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
        raise ValueError(f"{place[:100]!r} is not valid: {first['msg']}") from None
    _check_agreement(model)
    _check_distributions(model)
    return model


def save_model(model: Model, path: str | os.PathLike[str], overwrite: bool) -> None:
    path = Path(path).expanduser()
    try:
        content = (_laid_out(to_document(model)) + "\n").encode()
        _parsed(content)
    except ValueError as error:
        raise ValueError(f"Cannot save the model to {path}: {error}.") from error
    if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
        return
    with staged(path, overwrite) as stand_in:
        stand_in.write_bytes(content)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a file that `Model.save` wrote. Anything else raises `ValueError`."""
    try:
        with Path(path).expanduser().open("rb") as file:
            return _parsed(file.read(MAX_BYTES + 1))
    except (OSError, ValueError) as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:400].rstrip(".")
        raise ValueError(f"Cannot load the model {os.fspath(path)}: {cause}.") from error


def plain(value: Any) -> Any:
    """Dataclasses, arrays and tuples as the dicts and lists of JSON."""
    if isinstance(value, Components):
        return {"family": value.name, "parameters": plain(value.params)}
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(name): plain(one) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [plain(one) for one in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _parsed(content: bytes) -> Model:
    _require(len(content) <= MAX_BYTES, f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        document = from_json(content.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise ValueError(f"it is damaged, or is not JSON ({error})") from None
    return from_document(document)


def _built(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_built, value))
    return value.build() if isinstance(value, _Part) else value


def _check_agreement(model: Model) -> None:
    """The parts must count the same classes, components and channels."""
    intake, density, count = model.intake, model.density, len(model.owners)
    _require(len(set(model.ids)) == len(model.classes), "two classes have the same ID")
    owned = set(model.owners) == set(range(len(model.classes)))
    _require(owned, "the owners must give each component a class, and each class a component")
    for shares in (density.weights, density.weights if density.priors is None else density.priors):
        _require(len(shares) == count, f"there are {len(shares)} weights for {count} components")
        _require(abs(shares.sum() - 1) < 1e-4, f"the weights sum to {shares.sum():g}, and not 1")
    _require(model.weights.min() > 0, "a class has no weight")
    lit = model.settings.get("illumination", False) in (True, False, "auto")
    _require(lit, 'the setting illumination must be true, false or "auto"')
    _require(model.settings.get("method", "em") in METHODS, f"the method must be one of {METHODS}")
    used = intake.used
    among = len(set(used)) == len(used) and max(used) < intake.channels
    _require(among, f"the channels used, {used}, must be different ones of {intake.channels}")
    bounded = len(used) == len(intake.offset) == len(intake.low) == len(intake.high)
    _require(bounded, "each channel used needs one offset, one low and one high")
    _require((intake.low <= intake.high).all(), "a channel's low is above its high")
    if model.speckle is not None:
        grey = model.speckle.tint is not None and intake.channels in (3, 4)
        levelled = len(model.speckle.levels) == (1 if grey else intake.channels)
        _require(levelled, "the speckle needs a level for each channel, or one for grey as RGB")


def _check_distributions(model: Model) -> None:
    """Any family is checked by what it does: it must look like its own fits, and give densities."""
    intake, density, components = model.intake, model.density, model.density.components
    count, channels = len(model.owners), len(intake.used)
    if intake.texture is not None:
        _require(intake.blur > 0 and model.prior.kind == "potts", "texture needs a blur and Potts")
        channels = feature_count(channels)
    clipped = density.clipping.low is not None or density.clipping.high is not None
    single = clipped or not components.multivariate
    _require(channels == 1 or not single, f"its distributions cannot describe {channels} channels")
    x = 1 + np.eye(channels, channels + 1)
    own = components.estimate(x, np.ones_like(x[:1]), Constraints(np.ones(channels)), None)
    for name, values in components.params.items():
        shape = (count, *own.params[name].shape[1:])
        _require(values.shape == shape, f"{name} has shape {values.shape}, and must have {shape}")
    try:
        with np.errstate(all="raise", under="ignore"):
            spreads = components.covariances
            deviations = np.diagonal(np.linalg.cholesky(spreads), axis1=1, axis2=2)
            scale = deviations[:, :, None] * deviations[:, None]
            ends = (np.array([intake.low, intake.high]) - intake.offset).T.astype(np.float32)
            ends = np.pad(ends, [(0, channels - len(ends)), (0, 0)])
            sound = (
                np.allclose(spreads / scale, spreads.swapaxes(1, 2) / scale, atol=1e-6)
                and (not components.positive or components.means.min() > 0)
                and np.isfinite(density.log_likelihoods(ends)).all()
            )
    except (FloatingPointError, np.linalg.LinAlgError):
        sound = False
    _require(sound, f"its parameters are not those of {components.title} distributions")


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON with a line for each key, and each list on one line."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value, ensure_ascii=False)
    inner = indent + "  "
    lines = (f"{inner}{json.dumps(key)}: {_laid_out(one, inner)}" for key, one in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
