"""What a written file says of how it was made, and which classes its labels stand for."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from .formats import absolute, split_name
from .lazy_files import ReadError, reading

RECORD = "napari-mixtures"
"""The key under which a file holds its record."""
BESIDE = "beside"
"""The key that marks a file as a further map of the output whose name begins its own."""
COMMENT = 6
"""The code of the NIfTI extension that holds it."""


def read_record(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The "version", "settings" and any "model" that `write` recorded; empty for another file."""
    with reading(path):
        path = absolute(path)
        if not path.exists():
            raise ValueError("there is no such file or folder")
        if (path / "zarr.json").is_file():
            about = json.loads((path / "zarr.json").read_bytes())
            return about.get("attributes", {}).get(RECORD, {})
        reader = {"tiff": _tiff, "nifti": _nifti}.get(split_name(path)[1] or "")
        return reader(path) if reader else {}


def own_record(path: Path) -> dict[str, Any]:
    """The record of something that we wrote, and empty for anything else, readable or not."""
    with suppress(ReadError):
        return read_record(path)
    return {}


def is_result(record: Mapping[str, Any]) -> bool:
    """Whether a file was computed by a verb, and so can be made again."""
    return "model" in record or "decisions" in record


def same_work(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return is_result(one) and all(one.get(key) == other.get(key) for key in ("model", "settings"))


def as_text(record: Mapping[str, Any]) -> str:
    """A record as a TIFF description or a NIfTI comment holds it."""
    return json.dumps({RECORD: record})


def tiff_record(ome: ElementTree.Element | None) -> dict[str, Any]:
    descriptions = [] if ome is None else ome.findall("{*}Image/{*}Description")
    return _first(one.text or "" for one in descriptions)


def nifti_record(header: Any) -> dict[str, Any]:
    comments = (one for one in header.extensions if one.get_code() == COMMENT)
    return _first(one.get_content().decode(errors="replace") for one in comments)


def _first(texts: Iterable[str]) -> dict[str, Any]:
    return next(
        (json.loads(text)[RECORD] for text in texts if text.startswith(f'{{"{RECORD}":')), {}
    )


def _tiff(path: Path) -> dict[str, Any]:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        xml = tiff.ome_metadata
    return tiff_record(ElementTree.fromstring(xml) if xml else None)


def _nifti(path: Path) -> dict[str, Any]:
    from .nifti.header import stored_header

    return nifti_record(stored_header(path))
