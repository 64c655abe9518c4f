"""Signatures as versioned JSON."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import from_json

from ..data.atomic import staged
from ..data.checks import MAX_CHANNELS, MAX_CLASSES, MAX_ID
from ..model.model_file import MAX_BYTES, AsArray, Few, Index, Value, plain
from .signatures import Material, Signatures

FORMAT, VERSION = "napari-mixtures signatures", 1
Name = Annotated[str, Field(max_length=1000)]
STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class _Material(BaseModel):
    model_config = STRICT
    id: Annotated[int, Field(ge=1, le=MAX_ID)]
    name: Name
    colour: Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")]
    means: Annotated[Few[Value], AsArray]
    deviations: Annotated[Few[Annotated[Value, Field(ge=1e-30)]], AsArray]
    weights: Annotated[Few[Annotated[float, Field(ge=0)]], AsArray]
    correlations: Annotated[Few[Few[Value]], AsArray]
    exact: bool
    pixels: Annotated[int, Field(ge=1)]

    @model_validator(mode="after")
    def _sound(self) -> Self:
        bands, matrix = len(self.means), np.array(self.correlations)
        if {len(self.deviations), len(self.weights), *matrix.shape} != {bands}:
            raise ValueError(f"{bands} means need as many deviations, weights and correlations")
        if abs(sum(self.weights) - 1) > 1e-4:
            raise ValueError(f"the weights sum to {sum(self.weights):g}, and not 1")
        unit = np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)
        if not unit or np.linalg.eigvalsh(matrix)[0] < 1e-12:
            raise ValueError("the correlations are not a positive definite correlation matrix")
        return self


class _Signatures(BaseModel):
    model_config = STRICT
    format: str
    version: Literal[1]
    channels: Annotated[int, Field(ge=1, le=MAX_CHANNELS)]
    used: Few[Index]
    band_names: Few[Name]
    materials: Annotated[
        list[_Material], Field(min_length=2, max_length=MAX_CLASSES, fail_fast=True)
    ]

    @model_validator(mode="after")
    def _agree(self) -> Self:
        bands = len(self.used)
        if len(set(self.used)) < bands or max(self.used) >= self.channels:
            raise ValueError(f"the channels used must be different ones of {self.channels}")
        if {len(self.band_names), *(len(one.means) for one in self.materials)} != {bands}:
            raise ValueError(f"each of the {bands} bands needs a name, and a mean in each material")
        if len({one.id for one in self.materials}) < len(self.materials):
            raise ValueError("two materials have the same ID")
        return self


def save_signatures(signatures: Signatures, path: str | os.PathLike[str], overwrite: bool) -> None:
    document = {"format": FORMAT, "version": VERSION, **plain(signatures)}
    try:
        content = (json.dumps(document, ensure_ascii=False, indent=1) + "\n").encode()
        _parsed(content)
    except ValueError as error:
        raise ValueError(f"Cannot save the signatures to {os.fspath(path)}: {error}.") from error
    with staged(Path(path).expanduser(), overwrite) as stand_in:
        stand_in.write_bytes(content)


def load_signatures(path: str | os.PathLike[str]) -> Signatures:
    """Read a file that `Signatures.save` wrote. Anything else raises `ValueError`."""
    try:
        with Path(path).expanduser().open("rb") as file:
            return _parsed(file.read(MAX_BYTES))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"Cannot load the signatures {os.fspath(path)}: {cause}.") from error


def _parsed(content: bytes) -> Signatures:
    try:
        document = from_json(content.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise ValueError(f"it is damaged, or is not JSON ({error})") from None
    _check_kind(document)
    try:
        file = _Signatures.model_validate(document)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))[:100] or "it"
        problem = first["msg"].removeprefix("Value error, ")[:200].rstrip(".")
        raise ValueError(f"{place} is not valid: {problem}") from None
    materials = tuple(Material(**dict(one)) for one in file.materials)
    return Signatures(materials, file.channels, tuple(file.used), tuple(file.band_names))


def _check_kind(document: Any) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("it is not a file of napari-mixtures signatures")
    number = document.get("version")
    if isinstance(number, int) and number > VERSION:
        raise ValueError(
            f"its format version is {number}, and this release reads up to {VERSION}; "
            "upgrade napari-mixtures"
        )
