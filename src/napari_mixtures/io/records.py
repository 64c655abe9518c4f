"""The provenance record in a written file: the release, settings, model and classes, as JSON."""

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
"""The key that marks a sidecar: an extra map, such as `a_posteriors.tif` beside `a.tif`."""
COMMENT = 6
"""The code of NIfTI's comment extension, which holds the record."""


def read_record(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The "version", "settings" and any "model" that `write` recorded; empty for another file."""
    with reading(path):
        path = absolute(path)
        if not path.exists():
            raise ValueError("there is no such file or folder")
        if (path / "zarr.json").is_file():
            about = json.loads((path / "zarr.json").read_bytes())
            return about.get("attributes", {}).get(RECORD, {})
        reader = {"tiff": _read_tiff_record, "nifti": _read_nifti_record}.get(
            split_name(path)[1] or ""
        )
        return reader(path) if reader else {}


def read_record_or_empty(path: Path) -> dict[str, Any]:
    """As `read_record`, but a missing or unreadable file gives an empty record."""
    with suppress(ReadError):
        return read_record(path)
    return {}


def is_result(record: Mapping[str, Any]) -> bool:
    """Whether a record is that of a computed result, which could be computed again."""
    return "model" in record or "decisions" in record


def same_computation(record: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether `record` is that of a computed result, and `other` has its model and settings."""
    return is_result(record) and all(
        record.get(key) == other.get(key) for key in ("model", "settings")
    )


def record_to_text(record: Mapping[str, Any]) -> str:
    """Serialise a record for a TIFF description or a NIfTI comment."""
    return json.dumps({RECORD: record})


def tiff_record(ome: ElementTree.Element | None) -> dict[str, Any]:
    """The record in the root element of a file's OME-XML. It is empty if there is none."""
    descriptions = [] if ome is None else ome.findall("{*}Image/{*}Description")
    return _first_record(description.text or "" for description in descriptions)


def nifti_record(header: Any) -> dict[str, Any]:
    """The record in a nibabel header's extensions. It is empty if there is none."""
    comments = (extension for extension in header.extensions if extension.get_code() == COMMENT)
    return _first_record(extension.get_content().decode(errors="replace") for extension in comments)


def _first_record(texts: Iterable[str]) -> dict[str, Any]:
    """Parse the first of these texts that is a record."""
    return next(
        (json.loads(text)[RECORD] for text in texts if text.startswith(f'{{"{RECORD}":')), {}
    )


def _read_tiff_record(path: Path) -> dict[str, Any]:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        xml = tiff.ome_metadata
    return tiff_record(ElementTree.fromstring(xml) if xml else None)


def _read_nifti_record(path: Path) -> dict[str, Any]:
    from .nifti.header import stored_header

    return nifti_record(stored_header(path))
