"""What a written file says of how it was made, and which classes its labels stand for."""

import json
import os
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from .formats import absolute, split_name
from .lazy_files import reading

RECORD = "napari-mixtures"
"""The key under which a file holds its record."""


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
        texts = reader(path) if reader else []
        found = (json.loads(text)[RECORD] for text in texts if text.startswith(f'{{"{RECORD}":'))
        return next(found, {})


def _tiff(path: Path) -> list[str]:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        xml = tiff.ome_metadata
    descriptions = ElementTree.fromstring(xml).findall("{*}Image/{*}Description") if xml else []
    return [one.text or "" for one in descriptions]


def _nifti(path: Path) -> list[str]:
    import nibabel

    comments = (one for one in nibabel.load(path).header.extensions if one.get_code() == 6)
    return [one.get_content().decode(errors="replace") for one in comments]
