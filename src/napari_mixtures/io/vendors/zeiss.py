"""ZEISS's CZI, through its own library, which also stitches mosaics."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from pylibCZIrw import czi

from ...data.scan import Scan
from ...data.units import Length, seconds
from ..lazy_files import Box, FileSnapshot, Item
from .scenes import ReadPlane, choose_scene, scene_scan

TYPES = {"Gray8": "u1", "Gray16": "u2", "Gray32Float": "f4"}
TYPES |= {"Bgr24": "u1", "Bgr48": "u2", "Bgr96Float": "f4"}
OTHER_DIMENSIONS = {
    "R": "rotations",
    "I": "illuminations",
    "H": "phases",
    "V": "views",
    "B": "blocks",
}
DIMENSIONS = "Metadata/Information/Image/Dimensions"
TILE = 2048
"""In pixels: about a camera's frame, which is decoded whole."""
COARSEST = 4096
"""In pixels: a longer side gets a pyramid, down to this."""


def read(path: Path, item: Item) -> Scan:
    """Open one scene, by number or name, with its tiles stitched."""
    source = FileSnapshot.of(path)
    with _opened(path) as file:
        xml, blocks = ElementTree.fromstring(file.raw_metadata), _blocks(file)
        rectangles = file.scenes_bounding_rectangle_no_pyramid
        rectangles = dict(sorted(rectangles.items())) or {
            None: file.total_bounding_rectangle_no_pyramid
        }
    scenes = xml.findall(f"{DIMENSIONS}/S/Scenes/Scene")
    titles = {element.get("Index"): element.get("Name") for element in scenes}
    names = [
        titles.get(str(i)) or f"{rectangle.h} x {rectangle.w}"
        for i, rectangle in rectangles.items()
    ]
    scene, rectangle = list(rectangles.items())[choose_scene(names, item)]

    # Scenes may differ in depth, and a part of an experiment keeps the indices of the whole.
    scene_blocks = [(kind, index) for kind, index in blocks if scene in (None, index.get("S"))]
    kinds = {kind for kind, _ in scene_blocks}
    indices = {
        name: sorted({index.get(name, 0) for _, index in scene_blocks})
        for name in (*OTHER_DIMENSIONS, *"TCZ")
    }
    spans = {name: range(found[0], found[-1] + 1) for name, found in indices.items()}
    coloured = {kind.startswith("Bgr") for kind in kinds}
    if len(coloured) > 1 or not kinds <= TYPES.keys():
        raise ValueError(f"its pixels are of type {' and '.join(sorted(kinds))}, which is not read")
    leading = {OTHER_DIMENSIONS.get(name, name): len(span) for name, span in spans.items()}
    dtype = np.result_type(*(TYPES[kind] for kind in kinds))
    channels = [element.get("Name") for element in xml.findall(f"{DIMENSIONS}/Channels/Channel")]
    channels = channels[spans["C"].start : spans["C"].stop]
    interval = seconds(xml.findtext(f"{DIMENSIONS}/T/Positions/Interval/Increment"), "s")

    def level(factor: int) -> Scan:
        sizes = leading | {"Y": rectangle.h // factor, "X": rectangle.w // factor}
        sizes |= {"S": 3} if True in coloured else {}
        opener = partial(_planes, path, scene, spans, (rectangle.x, rectangle.y), factor)
        steps = _steps(xml)
        return scene_scan(
            source, opener, sizes, dtype, steps, channels, TILE, frame_interval=interval
        )

    factors = [2**i for i in range(1, min(rectangle.h, rectangle.w).bit_length() - 1)]
    factors = [
        factor for factor in factors if 2 * max(rectangle.h, rectangle.w) > COARSEST * factor
    ]
    return replace(level(1), levels=tuple(level(factor).data for factor in factors))


def list_items(path: Path) -> list[int]:
    """The number of each scene."""
    with _opened(path) as file:
        return list(range(len(file.scenes_bounding_rectangle_no_pyramid)))


def _blocks(file: Any) -> list[tuple[str, dict[str, int]]]:
    """The type of pixel and the indices of each tile that is stored."""
    found = []

    def note(_: int, block: Any) -> bool:
        found.append((block.pixelType.name, block.coordinate.to_dict()))
        return True  # go on

    file.enumerate_subblocks(note)
    return found


def _steps(xml: ElementTree.Element) -> dict[str, Length]:
    """The step along each axis in µm. The file has metres, and 0 for a step that is not known."""
    found = xml.findall("Metadata/Scaling/Items/Distance")
    metres = {
        element.get("Id", "").lower(): float(element.findtext("Value") or 0) for element in found
    }
    return {axis: Length(Length(step, "m").to("µm"), "µm") for axis, step in metres.items()}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as stream:
        if stream.read(10) != b"ZISRAWFILE":
            raise ValueError("it is not a CZI file")
    if os.fsencode(path).decode(errors="replace") != str(path):
        raise ValueError("ZEISS's library needs a path that is valid text; rename it")
    try:
        with czi.open_czi(str(path)) as file:
            yield file
    except RuntimeError as error:
        raise ValueError(f"it is truncated or damaged ({error})") from error


@contextmanager
def _planes(
    path: Path, scene: int | None, spans: Mapping[str, range], corner: tuple[int, int], factor: int
) -> Iterator[ReadPlane]:
    """Open a scene for reading planes that are downsampled by `factor`."""

    def read_plane(index: Mapping[str, int], box: Box) -> np.ndarray:
        rows, columns, *colours = box
        x, y = corner[0] + columns.start * factor, corner[1] + rows.start * factor
        region = (x, y, (columns.stop - columns.start) * factor, (rows.stop - rows.start) * factor)
        plane = {name: span[index.get(name, 0)] for name, span in spans.items()}
        pixels = file.read(roi=region, plane=plane, scene=scene, zoom=1 / factor)
        return pixels[..., ::-1][..., colours[0] if colours else 0]  # stored as blue, green, red

    with _opened(path) as file:
        yield read_plane
