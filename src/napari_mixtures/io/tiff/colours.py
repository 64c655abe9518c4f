"""From the samples that a TIFF stores to the values that a viewer shows."""

import mmap
import struct
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from ..axes import GREY_ALPHA, RGBA

JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
LOSSLESS_MARKS = dict.fromkeys(JPEG, b"\xff\xc3\x00") | {COMPRESSION.WEBP: b"VP8L"}
"""What stands near the start of a strip if one of these codecs has kept every value."""
HEADER_BYTES = 1024
"""How far into a strip that is looked for: past any tables."""
COLOURED = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB)
UNSUPPORTED_COLOURS = {
    PHOTOMETRIC.ICCLAB: "ICC L*a*b* colours",
    PHOTOMETRIC.ITULAB: "ITU L*a*b* colours",
    PHOTOMETRIC.CFA: "a camera's raw colour mosaic",
    PHOTOMETRIC.LOGL: "logarithmic luminance (LogL)",
    PHOTOMETRIC.LOGLUV: "logarithmic colours (LogLuv)",
}
ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
INK_SET = 332  # a tag
CMYK = 1  # its default value


def needs_libtiff(page: Any) -> bool:
    """Whether a page has colours that tifffile leaves as they are stored, and libtiff converts."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression not in JPEG or page.planarconfig != PLANARCONFIG.CONTIG
    return bool(page.photometric == PHOTOMETRIC.CIELAB)


def check_colours(page: Any) -> None:
    """Raise ValueError if a page's colour space cannot be converted to grey or RGB."""
    if page.photometric in UNSUPPORTED_COLOURS:
        raise ValueError(
            f"it holds {UNSUPPORTED_COLOURS[page.photometric]}; save it as grey or RGB"
        )
    if needs_libtiff(page) and (page.samplesperpixel, page.dtype) != (3, np.uint8):
        raise ValueError(
            f"its {page.photometric.name} colours are not three samples of 8 bits; save it as RGB"
        )


def decode_with_libtiff(path: Path, offset: int, keyframe: Any) -> np.ndarray:
    """The whole page whose tags start at `offset`, in RGB and in tifffile's five axes."""
    import imagecodecs

    form, shaped = keyframe.parent.tiff, keyframe.shaped
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as data:
        # libtiff would pass every earlier page, so a private copy of the header leads to this one.
        struct.pack_into(form.offsetformat, data, form.offsetsize, offset)
        try:
            colours = imagecodecs.tiff_decode(data, index=0, asrgb=True)[..., :3]
        except imagecodecs.TiffError as error:
            raise ValueError(f"its YCbCr or L*a*b* colours cannot be decoded ({error})") from None
    return (np.moveaxis(colours, -1, 0) if shaped[0] > 1 else colours).reshape(shaped)


def is_lossy(page: Any) -> bool:
    """Whether compression has changed a page's values. The page's file must be open."""
    if page.compression not in LOSSLESS_MARKS:
        return page.compression in (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB)
    page.parent.filehandle.seek(next(filter(None, page.dataoffsets), 0))
    return LOSSLESS_MARKS[page.compression] not in page.parent.filehandle.read(HEADER_BYTES)


def is_inverted(page: Any) -> bool:
    """Whether 0 stands for white.

    In ImageJ that only says how to draw values, and tifffile says it of any boolean mask.
    """
    mask = page.dtype == bool and page.software.startswith("tifffile")
    return page.photometric == PHOTOMETRIC.MINISWHITE and not (page.parent.is_imagej or mask)


def inverted(values: Any, page: Any) -> Any:
    """WhiteIsZero values as BlackIsZero. Floats are negated."""
    if page.dtype.kind == "u":
        return page.dtype.type(2**page.bitspersample - 1) - values
    return -values if page.dtype.kind in "fc" else ~values


def to_display_values(data: da.Array, axis: int | None, page: Any) -> da.Array:
    """Convert WhiteIsZero to BlackIsZero, and CMYK to RGB. Samples lie along `axis`."""
    if axis is None:
        return inverted(data, page) if is_inverted(page) else data
    if not (is_inverted(page) or _is_cmyk(page)):
        return data
    first, *others = samples = list(da.moveaxis(data, axis, 0))
    if is_inverted(page):
        return da.stack([inverted(first, page), *others], axis)
    colours = [da.map_blocks(_ink_to_rgb, ink, samples[3], dtype=data.dtype) for ink in samples[:3]]
    return da.stack([*colours, *samples[4:]], axis)


def is_rgb(page: Any) -> bool:
    """Whether the first three samples that `to_display_values` gives are red, green and blue."""
    return page.photometric in COLOURED or _is_cmyk(page)


def is_composite(page: Any) -> bool:
    """Whether ImageJ says that the samples are separate channels, though the tags say RGB."""
    return bool(page.parent.is_imagej and "\nchannels=" in page.description)


def sample_names(page: Any) -> list[str | None]:
    """The names of the displayed samples, or none unless they are planar RGB or have alpha."""
    coloured = is_rgb(page)
    extra = ["alpha" if kind in ALPHA else None for kind in page.extrasamples]
    if not ("alpha" in extra or (coloured and page.planarconfig == PLANARCONFIG.SEPARATE)):
        return []
    return [*(RGBA[:3] if coloured else GREY_ALPHA[:1]), *extra]


def looks_like_alpha(values: np.ndarray) -> bool:
    """Whether most of what is not transparent is opaque."""
    return bool(2 * np.sum(values == _full_scale(values.dtype)) >= np.count_nonzero(values))


def _is_cmyk(page: Any) -> bool:
    inks = page.samplesperpixel - len(page.extrasamples)
    separated = page.photometric == PHOTOMETRIC.SEPARATED and page.dtype.kind in "uf"
    return separated and inks == 4 and page.tags.valueof(INK_SET, CMYK) == CMYK


def _ink_to_rgb(ink: np.ndarray, black: np.ndarray) -> np.ndarray:
    """Red, green or blue from its complementary ink and black, with no colour profile."""
    full = float(_full_scale(ink.dtype))
    light = (full - ink) * (full - black) / full
    return (light if ink.dtype.kind == "f" else np.rint(light)).astype(ink.dtype)


def _full_scale(dtype: np.dtype) -> float:
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1
