"""All that one file holds: its image, and any labels and other maps beside it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.tissue_class import TissueClass
from .formats import absolute, is_zarr, read, reader_of, split_name
from .lazy_files import reading
from .records import read_record
from .writing.maps import Map
from .zarr.reader import ome_metadata


def read_maps(path: str | os.PathLike[str]) -> list[Map]:
    """The scan that `read` gives, then an OME-Zarr's `maps/`, and then its `labels/`."""
    path = absolute(path)
    first = read(path)
    with reading(path):
        if split_name(path)[1] == "nrrd" and (segments := reader_of("nrrd").read_classes(path)):
            return [Map("labels", first, segments)]
        if not is_zarr(path):
            record = read_record(path)
            known = record.get("classes")
            classes = None if known is None else [TissueClass(**fields) for fields in known]
            return [Map(record.get("map", "image"), first, classes)]
        maps = [Map("image", first, _classes(path))]
        for kind in ("maps", "labels"):
            for folder in sorted(filter(is_zarr, (path / kind).glob("*"))):
                scan = replace(read(folder), name=f"{first.name} {folder.name}")
                classes = (_classes(folder) or []) if kind == "labels" else None
                maps.append(Map(folder.name, scan, classes))
        return maps


def _classes(folder: Path) -> list[TissueClass] | None:
    """The classes that an OME-Zarr label image names or colours, or None for another image."""
    about: Any = ome_metadata(folder).get("image-label")
    if about is None:
        return None
    names = {entry["label-value"]: entry.get("name") for entry in about.get("properties") or ()}
    colours = {entry["label-value"]: entry.get("rgba") for entry in about.get("colors") or ()}
    named = [i for i, name in names.items() if name is not None]
    classes = []
    for i in filter(None, dict.fromkeys([*filter(colours.get, colours), *named])):
        usual = TissueClass.numbered(int(i))
        name = usual.name if names.get(i) is None else str(names[i])
        colour = "#" + bytes(colours[i][:3]).hex() if colours.get(i) else usual.colour
        classes.append(TissueClass(usual.id, name, colour))
    return classes
