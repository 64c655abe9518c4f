"""What a written file says of how it was made, and which classes its labels stand for."""

import json
import os
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from .formats import absolute, split_name
from .source import reading

RECORD = "napari-mixtures"
"""The key under which a file holds its record."""


def read_record(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The "version", "settings" and any "model" that `write` recorded; empty for another file."""
    with reading(path):
        path = absolute(path)
        if not path.exists():
            raise ValueError("there is no such file or folder")
        reader = {"ome_zarr": _zarr, "tiff": _tiff, "nifti": _nifti}.get(split_name(path)[1] or "")
        texts = reader(path) if reader else []
        found = (json.loads(text) for text in texts if f'"{RECORD}":' in text)
        return next((about.get(RECORD) or about["attributes"][RECORD] for about in found), {})


def _zarr(path: Path) -> list[str]:
    return [file.read_text("utf-8") for file in path.glob("zarr.json")]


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
