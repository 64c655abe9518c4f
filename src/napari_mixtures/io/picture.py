"""PNG, JPEG and BMP. Their resolution is one for printing, so they have no pixel size."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence, UnidentifiedImageError

from ..data.scan import Scan
from .lazy_files import Box, Item, Source, lazy, refuse_item
from .palette import colour_table, wants_indices


def read(path: Path, item: Item) -> Scan:
    source = Source.of(path)
    # Only the pixels tell whether the file is whole, and what its palette is for.
    pixels, axes = _decode(path, item)
    read_box = partial(_read_box, path, item)
    return Scan(lazy(source, read_box, pixels.shape, pixels.dtype, pixels.shape), axes)


def _read_box(path: Path, item: Item, box: Box) -> np.ndarray:
    return _decode(path, item)[0][box]


def _decode(path: Path, item: Item) -> tuple[np.ndarray, str]:
    try:
        image = Image.open(path, formats=("PNG", "JPEG", "BMP"))
    except UnidentifiedImageError as error:
        raise ValueError("it is not a PNG, JPEG or BMP picture") from error
    with image:
        if image.mode != "P":
            refuse_item(item)
        if image.format == "PNG" and getattr(image, "is_animated", False):
            frames = [_pixels(frame) for frame in ImageSequence.Iterator(image)]
            pixels, axes = np.stack(frames), "tyxc"
        elif image.format == "PNG" and image.mode[:3] == "RGB" and ";16" in str(image.tile[0][3]):
            import imagecodecs  # Pillow keeps only 8 bits of 16-bit colour

            pixels, axes = imagecodecs.png_decode(path.read_bytes()), "yxc"
        else:
            pixels, axes = _pixels(image), "yxc"
        if image.mode == "P" and not wants_indices(pixels, item):
            palette = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
            pixels = colour_table(palette[: int(pixels.max()) + 1])[pixels]
    return pixels, axes[: pixels.ndim]


def _pixels(image: Image.Image) -> np.ndarray:
    if image.mode == "1":
        return np.array(image.convert("L")) > 0  # Pillow's own booleans hold the byte 255
    return np.array(image.convert("RGB") if image.mode == "CMYK" else image)
