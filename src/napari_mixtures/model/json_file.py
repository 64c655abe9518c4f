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
    """A versioned JSON file format.

    Attributes
    ----------
    kind : str
        What a file holds, such as "model". Its "format" field is "napari-mixtures <kind>".
    version : int
        The version that is written, and the highest that is read.
    build : callable
        Makes the object from a parsed document. It raises `ValueError` if that is invalid.
    """

    kind: str
    version: int
    build: Callable[[dict[str, Any]], T]

    @property
    def header(self) -> dict[str, Any]:
        """The "format" and "version" fields that every document starts with."""
        return {"format": f"napari-mixtures {self.kind}", "version": self.version}

    def save(self, document: Any, path: str | os.PathLike[str], overwrite: bool) -> None:
        """Validate a document and write it atomically. A different file there needs `overwrite`."""
        path, content = Path(path).expanduser(), (_format_json(document) + "\n").encode()
        try:
            self._parse(content)
        except ValueError as error:
            raise ValueError(f"Cannot save the {self.kind} to {path}: {error}.") from error
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            return
        with staged(path, overwrite, durable=True) as temporary:
            temporary.write_bytes(content)

    def replace(self, document: Any, path: Path) -> None:
        """Write a file in place of any old one. A failure of the disk is a `SaveError`."""
        with saving(path.parent):
            self.save(document, path, overwrite=True)

    def load(self, path: str | os.PathLike[str]) -> T:
        """Read and validate a file. Any failure is a `ValueError` that names the file."""
        try:
            with Path(path).expanduser().open("rb") as file:
                return self._parse(file.read(MAX_BYTES + 1))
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

    def _parse(self, content: bytes) -> T:
        require(len(content) <= MAX_BYTES, f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        try:
            document = from_json(content.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
        except ValueError as error:
            raise ValueError(f"it is damaged, or is not JSON ({error})") from None
        return self.read(document)


def validated(kind: Any, value: Any, *place: str) -> Any:
    """Convert a JSON value to the type `kind` with pydantic, checking its annotated limits.

    `place` is the value's path of keys in its document, for the message of the `ValueError`.
    """
    try:
        return _adapter(kind).validate_json(json.dumps([value]))[0]
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(
            [*place, *(str(part) for part in first["loc"][1:] if "[" not in str(part))]
        )
        raise ValueError(f"{where[:100] or 'it'!r} is not valid: {first['msg']}") from None


def plain(value: Any) -> Any:
    """Convert dataclasses, tuples and NumPy values, recursively, to dicts, lists and scalars."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def digest_of(*values: Any) -> str:
    """The first 32 hexadecimal digits of the SHA-256 of these values as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(plain(values), sort_keys=True).encode()).hexdigest()[:32]


def require(condition: Any, problem: str) -> None:
    """Raise `ValueError` with the message `problem` unless `condition` is true."""
    if not condition:
        raise ValueError(problem)


@cache
def _adapter(kind: Any) -> TypeAdapter:
    # A dataclass takes its configuration from a type that holds it.
    config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
    return TypeAdapter(tuple[kind], config=config)


def _format_json(value: Any, indent: str = "") -> str:
    """JSON with a line for each key, and each list on one line."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value, ensure_ascii=False)
    inner = indent + "  "
    lines = (
        f"{inner}{json.dumps(key)}: {_format_json(item, inner)}" for key, item in value.items()
    )
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
