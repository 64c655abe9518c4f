"""A pydicom decoding plugin for the kinds of JPEG that Pillow lacks, by way of imagecodecs."""

from typing import Any

from pydicom import uid
from pydicom.pixels import get_decoder

LABEL = "napari-mixtures"
JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
JPEG_2000 = (
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
)
SYNTAXES = JPEG + JPEG_LS + JPEG_2000


def is_available(syntax: str) -> bool:
    """Whether this plugin decodes a transfer syntax. pydicom calls it by name."""
    return syntax in SYNTAXES


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    """One frame's samples as interleaved, little-endian bytes. pydicom calls it by name."""
    import imagecodecs

    if runner.transfer_syntax in JPEG_LS:
        pixels = imagecodecs.jpegls_decode(encoded)
    elif runner.transfer_syntax in JPEG_2000:
        pixels = imagecodecs.jpeg2k_decode(encoded)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")  # the codec has undone these
    else:
        # The same colour space in and out, because the conversion is pydicom's to make.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        pixels = imagecodecs.jpeg8_decode(encoded, colorspace=space, outcolorspace=space)
    if runner.samples_per_pixel > 1:
        if pixels.shape != (runner.rows, runner.columns, runner.samples_per_pixel):
            pixels = pixels.transpose(1, 2, 0)
        runner.set_option("planar_configuration", 0)
    return pixels.astype(f"<u{runner.bits_allocated // 8}").tobytes()


for _syntax in SYNTAXES:
    get_decoder(_syntax).add_plugin(LABEL, (__name__, "decode_frame"))
