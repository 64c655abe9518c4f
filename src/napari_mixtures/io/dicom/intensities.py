"""From a DICOM frame's stored values to intensities, as a viewer has them before windowing."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.pixels import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import pixel_dtype

from .fields import Fields

GREY = ("MONOCHROME1", "MONOCHROME2")
COLOUR = ("PALETTE COLOR", "RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
ALWAYS_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
USUALLY_LOSSY = (uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K)


@dataclass(frozen=True, eq=False)
class Intensities:
    """A map from stored values, which run between `ends`, by a `table` or else by a `rescale`.

    `padding` is the stored value that marks no data, and then the other end of a range of them.
    """

    ends: np.ndarray
    table: np.ndarray | None
    inverted: bool
    rescale: tuple[float, float]
    padding: tuple[Any, ...]

    def __call__(self, stored: np.ndarray) -> np.ndarray:
        if self.table is not None:
            return self.table[stored.astype(np.intp) - self.ends[0]]
        if self.inverted:
            stored = self.ends.sum(dtype=self.ends.dtype) - stored
        slope, intercept = self.rescale
        return stored if self.rescale == (1, 0) else stored * np.float64(slope) + intercept

    @cached_property
    def dtype(self) -> np.dtype:
        """The type that holds every intensity that a frame could have."""
        if self.ends.dtype.kind == "f":
            return self.ends.dtype
        ends = self(self.ends)
        if ends.dtype.kind != "f":
            return ends.dtype
        exact = all(value.is_integer() for value in self.rescale) and np.abs(ends).max() < 2**15
        return np.dtype(np.int16) if exact else np.result_type(self.ends.dtype, np.float32)

    @property
    def nodata(self) -> float | None:
        return float(self(np.array(self.padding)).astype(self.dtype)[0]) if self.padding else None

    def padded(self, stored: np.ndarray) -> np.ndarray:
        """Where stored values lie in the padding range."""
        return (stored >= min(self.padding)) & (stored <= max(self.padding))


def rescale(fields: Fields) -> tuple[float, float]:
    """The slope and intercept from stored values to intensities."""
    return fields.number("RescaleSlope") or 1.0, fields.number("RescaleIntercept") or 0.0


def intensities(fields: Fields) -> Intensities:
    """The map from a frame's stored values to its intensities."""
    header = fields.header
    kind = header.PhotometricInterpretation
    if kind not in GREY + COLOUR:
        raise ValueError(f"its colours are stored as {kind}; export it as RGB")
    if "BitsStored" in header:
        low = -(2 ** (header.BitsStored - 1)) if header.PixelRepresentation else 0
        dtype, prefix = pixel_dtype(header).newbyteorder("="), ""
        ends = np.array([low, low + 2**header.BitsStored - 1], dtype)
    elif header.BitsAllocated > 32:
        ends, prefix = np.zeros(2, np.float64), "DoubleFloat"
    else:
        ends, prefix = np.zeros(2, np.float32), "Float"
    table = _table(header, ends)
    if kind in COLOUR:
        return Intensities(ends, table, False, (1.0, 0.0), ())
    padding = fields.numbers(f"{prefix}PixelPaddingValue", 1)
    if padding:
        padding += fields.numbers(f"{prefix}PixelPaddingRangeLimit", 1)
    # Signed padding is often written as unsigned, and the cast wraps it round.
    stored = np.array(padding, float if prefix else int).astype(ends.dtype)
    return Intensities(ends, table, kind == "MONOCHROME1", rescale(fields), tuple(stored))


def is_lossy(header: Any) -> bool:
    """Whether compression has changed the values, now or earlier in the image's life."""
    syntax, stated = header.file_meta.TransferSyntaxUID, header.get("LossyImageCompression")
    return stated == "01" or syntax in ALWAYS_LOSSY or (syntax in USUALLY_LOSSY and stated != "00")


def _table(header: Any, ends: np.ndarray) -> np.ndarray | None:
    """The colour or intensity of each stored value, if the file has a palette or a modality LUT."""
    kind = header.PhotometricInterpretation
    if kind != "PALETTE COLOR" and not (kind in GREY and header.get("ModalityLUTSequence")):
        return None
    if ends.itemsize > 2:
        raise ValueError("it has a lookup table for values of more than 16 bits")
    values = np.arange(int(ends[0]), int(ends[1]) + 1)
    if kind in GREY:
        table = apply_modality_lut(values, header)
        bits = header.ModalityLUTSequence[0].LUTDescriptor[2]
        return (2**bits - 1) - table if kind == "MONOCHROME1" else table
    table = apply_color_lut(values, header)[:, :3]
    if header.BitsStored <= 8:  # tables are mostly of 16 bits, of which a screen gets 8
        table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
    return table
