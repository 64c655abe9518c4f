"""PNG, JPEG and BMP. Their resolution is one for printing, so they have no pixel size."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import BmpImagePlugin, Image, ImageSequence, JpegImagePlugin, PngImagePlugin

from ..data import checks
from ..data.scan import COLOUR, LOSSY, Scan
from .axes import GREY_ALPHA, RGBA
from .lazy_files import (
    Box,
    FileSnapshot,
    Item,
    SliceHeader,
    check_decoded_size,
    lazy_array,
    refuse_item,
)
from .palette import colour_table, wants_indices

DECODERS: dict[bytes, Any] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}
"""By a file's first bytes. `Image.open` would refuse a slide's mask, of over 179 megapixels."""
STRETCHED = {"L;2": 85, "L;4": 17}
"""What Pillow multiplies a grey PNG of few bits by."""


def read(path: Path, item: Item) -> Scan:
    """Open a picture. `item` is "indices" or "colours" for one that has a palette."""
    source = FileSnapshot.of(path)
    # Only the pixels tell whether the file is whole, and what its palette is for.
    pixels, about = decode(path, item)
    read_box = partial(_read_box, path, item)
    return Scan(lazy_array(source, read_box, pixels.shape, pixels.dtype, pixels.shape), **about)


def slice_header(path: Path) -> SliceHeader:
    """The picture's size and mode, without decoding it."""
    with _opened(path) as image:
        deep = " of 16 bits" if ";16" in str(image.tile[0][3]) and ";16" not in image.mode else ""
        return SliceHeader(
            f"{image.height} x {image.width} in mode {image.mode}{deep}", image.mode == "P"
        )


def _read_box(path: Path, item: Item, box: Box) -> np.ndarray:
    return decode(path, item)[0][box]


def decode(path: Path, item: Item) -> tuple[np.ndarray, dict[str, Any]]:
    """The pixels, and the other fields of their scan."""
    with _opened(path) as image:
        if image.mode != "P":
            refuse_item(item)
        frames = getattr(image, "n_frames", 1)
        shape = (frames, image.height, image.width, len(image.getbands()))
        checks.image_size(shape, "tyxc")
        check_decoded_size(shape, np.uint8)
        layout, key = str(image.tile[0][3]), image.info.get("transparency")
        axes, nodata = "tyxc" if frames > 1 else "yxc", None
        if frames > 1:
            pixels = np.stack([_pixels(frame) for frame in ImageSequence.Iterator(image)])
        elif image.format == "PNG" and image.mode[:3] == "RGB" and ";16" in layout:
            import imagecodecs  # Pillow keeps only 8 bits of 16-bit colour

            pixels = imagecodecs.png_decode(path.read_bytes())
        else:
            pixels = _pixels(image)
        if image.mode == "P":
            pixels, nodata = _through_palette(image, pixels, item)
        elif isinstance(key, int):  # the one grey that is transparent
            nodata = int(key > 0) if image.mode == "1" else key * STRETCHED.get(layout, 1)
        notes = {LOSSY: True} if image.format == "JPEG" else {}
    axes = axes[: pixels.ndim]
    if "c" in axes and pixels.shape[-1] == 3:
        notes[COLOUR] = True
    names = {2: GREY_ALPHA, 4: RGBA}.get(pixels.shape[-1], ()) if "c" in axes else ()
    return pixels, {"axes": axes, "channel_names": names, "nodata": nodata, "metadata": notes}


def _opened(path: Path) -> Any:
    """The picture as a Pillow image that is not yet decoded."""
    with path.open("rb") as file:
        decoder = DECODERS.get(file.read(2))
    if decoder is None:
        raise ValueError("it is not a PNG, JPEG or BMP picture")
    return decoder(path)


def _pixels(image: Image.Image) -> np.ndarray:
    """One frame as (Y, X) or (Y, X, C), with CMYK as RGB and a transparent colour as alpha."""
    if image.mode == "1":
        return np.array(image.convert("L")) > 0  # Pillow's own booleans hold the byte 255
    if image.mode == "RGB" and "transparency" in image.info:
        return np.array(image.convert("RGBA"))
    return np.array(image.convert("RGB") if image.mode == "CMYK" else image)


def _through_palette(
    image: Image.Image, indices: np.ndarray, item: Item
) -> tuple[np.ndarray, int | None]:
    """The pixels of a palette picture, and their nodata value.

    These are either colours, with alpha if any is transparent, or indices, of which a transparent
    one is nodata.
    """
    used = np.flatnonzero(np.bincount(indices.ravel()))
    image.apply_transparency()
    palette = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
    # Viewers show an index beyond the palette as black.
    palette = np.vstack([palette, np.full((256, 4), (0, 0, 0, 255), np.uint8)])[: used[-1] + 1]
    if wants_indices(indices, item):
        clear = used[palette[used, 3] == 0]
        if not clear.size:
            return indices, None
        return np.where(np.isin(indices, clear), np.uint8(clear[0]), indices), int(clear[0])
    table = colour_table(palette[:, :3])
    if (palette[used, 3] < 255).any():
        table = np.column_stack([table, palette[:, 3]])
    return table[indices], None
