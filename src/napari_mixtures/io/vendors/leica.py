"""Leica's LIF."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import liffile

from ...data.scan import Scan
from ...data.units import METRES, Length, seconds, symbol
from ..lazy_files import FileSnapshot, Item
from .scenes import ReadPlane, choose_scene, scene_scan

DESCRIPTION = "Data/Image/ImageDescription"
AXES = {"1": "x", "2": "y", "3": "z", "4": "t"}
"""By a dimension's ID."""
OTHER_DIMENSIONS = {
    "M": "unmerged tiles",
    "A": "rotations",
    "λ": "wavelengths",
    "Λ": "excitations",
    "N": "pages of a line scan",
    "Q": "time slices",
    "L": "loops",
}
"""What an error calls each of liffile's other dimensions."""


def read(path: Path, item: Item) -> Scan:
    """Open one image of a LIF project, by number or name."""
    source = FileSnapshot.of(path)
    with _opened(path) as file:
        number = choose_scene([image.path for image in file.images], item)
        image = file.images[number]
        if not isinstance(image, liffile.LifImage):
            raise ValueError("it holds photon arrival times (FLIM), which are not read")
        try:
            source.require(image.memory_block.offset + image.nbytes)
        except (IndexError, KeyError):
            raise ValueError("it is truncated: the image's pixels are missing") from None
        sizes, dtype, element = dict(image.sizes), image.dtype, image.xml_element
        frame_dimensions = list(image.frames.frame_sizes)
    # A scan through the spectrum has its wavelengths for channels.
    spectrum = next((name for name in "λΛ" if name in sizes and "C" not in sizes), None)
    named = {
        "C" if name == spectrum else OTHER_DIMENSIONS.get(name, name): n
        for name, n in sizes.items()
    }
    channels = element.findall(f"{DESCRIPTION}/Channels/ChannelDescription")
    steps = _steps(element)
    interval = seconds(*steps.pop("t")) if "t" in steps else None
    return scene_scan(
        source,
        partial(_planes, path, number, spectrum),
        named,
        dtype,
        {a: Length(s.to("µm"), "µm") for a, s in steps.items() if symbol(s.unit) in METRES},
        [channel.get("LUTName") for channel in channels],
        frame_dimensions=frame_dimensions,
        frame_interval=interval,
    )


def list_items(path: Path) -> list[int]:
    """The number of each image."""
    with _opened(path) as file:
        return list(range(len(file.images)))


def _opened(path: Path) -> liffile.LifFile:
    with path.open("rb") as file:
        if file.read(4) != b"p\0\0\0":  # the others of its family refer to further files
            raise ValueError("it is not a LIF file")
    return liffile.LifFile(path)


def _steps(element: Any) -> dict[str, Length]:
    """The step along each axis. A LIF's length runs from the first pixel's centre to the last's."""
    steps = {}
    for dimension in element.findall(f"{DESCRIPTION}/Dimensions/DimensionDescription"):
        if dimension.get("DimID") in AXES and (count := int(dimension.get("NumberOfElements"))) > 1:
            length = float(dimension.get("Length"))
            steps[AXES[dimension.get("DimID")]] = Length(
                length / (count - 1), dimension.get("Unit")
            )
    return steps


@contextmanager
def _planes(path: Path, number: int, spectrum: str | None) -> Iterator[ReadPlane]:
    """Open image `number` for reading frames. The `spectrum` dimension serves as channels."""

    def lif_indices(index: Mapping[str, int]) -> dict[str, Any]:
        return {spectrum if spectrum and name == "C" else name: i for name, i in index.items()}

    with liffile.LifFile(path) as file:
        image: Any = file.images[number]
        yield lambda index, box: image.frame(**lif_indices(index))[box]
