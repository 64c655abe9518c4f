"""Versioned JSON files that are checked whole before they are written or used."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import from_json

from ..data.atomic import saving, staged

T = TypeVar("T")
MAX_BYTES = 32 * 2**20


@dataclass(frozen=True)
class JsonFile(Generic[T]):
    """A format called "napari-mixtures `kind`". `build` checks a document and makes its object."""

    kind: str
    version: int
    build: Callable[[dict[str, Any]], T]

    @property
    def header(self) -> dict[str, Any]:
        return {"format": f"napari-mixtures {self.kind}", "version": self.version}

    def save(self, document: Any, path: str | os.PathLike[str], overwrite: bool) -> None:
        """Write a document that would load again. Another file there needs `overwrite`."""
        path, content = Path(path).expanduser(), (_laid_out(document) + "\n").encode()
        try:
            self._parsed(content)
        except ValueError as error:
            raise ValueError(f"Cannot save the {self.kind} to {path}: {error}.") from error
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            return
        with staged(path, overwrite, durable=True) as stand_in:
            stand_in.write_bytes(content)

    def replace(self, document: Any, path: Path) -> None:
        """Write a file in place of any old one. A failure of the disk is a `SaveError`."""
        with saving(path.parent):
            self.save(document, path, overwrite=True)

    def load(self, path: str | os.PathLike[str]) -> T:
        try:
            with Path(path).expanduser().open("rb") as file:
                return self._parsed(file.read(MAX_BYTES + 1))
        except (OSError, ValueError) as error:
            cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:400]
            problem = f"Cannot load the {self.kind} {os.fspath(path)}: {cause.rstrip('.')}."
            raise ValueError(problem) from error

    def read(self, document: Any) -> T:
        """The object in a parsed document, or a `ValueError` that says what is wrong with it."""
        known = isinstance(document, dict) and document.get("format") == self.header["format"]
        require(known, f"it is not a napari-mixtures {self.kind} file")
        number = document.get("version")
        require(type(number) is int and number >= 1, "it has no valid format version")
        require(
            number <= self.version,
            f"its format version is {number}, and this release reads up to {self.version}; "
            "upgrade napari-mixtures",
        )
        return self.build(document)

    def _parsed(self, content: bytes) -> T:
        require(len(content) <= MAX_BYTES, f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        try:
            document = from_json(content.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
        except ValueError as error:
            raise ValueError(f"it is damaged, or is not JSON ({error})") from None
        return self.read(document)


def validated(kind: Any, value: Any, *place: str) -> Any:
    """A JSON value as this type, within the limits of its annotations. `place` is where it lies."""
    try:
        return _adapter(kind).validate_json(json.dumps([value]))[0]
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(
            [*place, *(str(part) for part in first["loc"][1:] if "[" not in str(part))]
        )
        raise ValueError(f"{where[:100] or 'it'!r} is not valid: {first['msg']}") from None


def plain(value: Any) -> Any:
    """Dataclasses, arrays and tuples as the dicts and lists of JSON."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(name): plain(one) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [plain(one) for one in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def digest_of(*values: Any) -> str:
    """32 hexadecimal digits that change if any of these values does, as `plain` JSON."""
    return hashlib.sha256(json.dumps(plain(values), sort_keys=True).encode()).hexdigest()[:32]


def require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


@cache
def _adapter(kind: Any) -> TypeAdapter:
    # A dataclass takes its configuration from a type that holds it.
    config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
    return TypeAdapter(tuple[kind], config=config)


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON with a line for each key, and each list on one line."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value, ensure_ascii=False)
    inner = indent + "  "
    lines = (f"{inner}{json.dumps(key)}: {_laid_out(one, inner)}" for key, one in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
