"""A TIFF's values are those that a viewer shows."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage.color import rgb2lab

import napari_mixtures as nm
from napari_mixtures.data.scan import LOSSY, arrange
from napari_mixtures.io.writing.maps import Map

ROWS, COLUMNS = np.indices((32, 48))
COLOURS = np.dstack([40 + 5 * ROWS, 220 - 3 * COLUMNS, 90 + ROWS + COLUMNS]).astype("uint8")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def colours(path):
    scan = nm.read(path)
    assert Map("image", scan).rgb
    return arrange(np.asarray(scan.data), scan.axes, "yxc").astype(int)


def in_pillow(path, mode):
    with Image.open(path) as image:
        return np.array(image.convert(mode))


@pytest.mark.parametrize(("dtype", "white"), [("uint8", 255), ("uint16", 65535), ("float32", 0)])
def test_white_is_zero(path, noise, dtype, white):
    pixels = noise(5, 8, 9, dtype=dtype)
    tifffile.imwrite(path, pixels, photometric="miniswhite", compression="lzw")
    assert_array_equal(nm.read(path).data.compute(), white - pixels, strict=True)


def test_masks_keep_their_inside(path, noise):
    mask = noise(8, 9) > 100
    tifffile.imwrite(path, mask, photometric="miniswhite", software="a scanner", metadata=None)
    assert_array_equal(nm.read(path).data, in_pillow(path, "L") > 0)
    tifffile.imwrite(path, mask)
    assert_array_equal(nm.read(path).data, mask)
    about = {"description": "ImageJ=1.54f\n", "metadata": None}  # with an inverting table
    tifffile.imwrite(path, np.uint8(255) * mask, photometric="miniswhite", **about)
    assert_array_equal(nm.read(path).data, 255 * mask)


@pytest.mark.parametrize("planar", [False, True])
def test_cmyk(path, noise, planar):
    inks = noise(8, 9, 4, dtype="uint8")
    layout = {"planarconfig": "separate" if planar else "contig"}
    tifffile.imwrite(path, np.moveaxis(inks, -1, 0) if planar else inks, photometric=5, **layout)
    assert_allclose(colours(path), Image.frombytes("CMYK", (9, 8), inks).convert("RGB"), atol=1)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_ycbcr(path, planar, compression):
    stored = np.array(Image.fromarray(COLOURS).convert("YCbCr"))
    options = {"planarconfig": "separate" if planar else "contig", "compression": compression}
    stored = np.moveaxis(stored, -1, 0) if planar else stored
    tifffile.imwrite(path, stored, photometric="ycbcr", subsampling=(1, 1), **options)
    assert_allclose(colours(path), COLOURS, atol=3)


def test_a_stack_of_subsampled_ycbcr(path):
    pages = np.stack([COLOURS, COLOURS[::-1]])
    with tifffile.TiffWriter(path) as writer:
        for page in pages:  # each block is its four brightnesses and then its two chromas
            stored = np.array(Image.fromarray(page).convert("YCbCr"))
            blocks = stored.reshape(16, 2, 24, 2, 3).swapaxes(1, 2).reshape(-1, 4, 3)
            packed = np.hstack([blocks[..., 0], blocks[..., 1:].mean(1).round()]).astype("uint8")
            strips = iter([imagecodecs.zlib_encode(packed)])
            options = {"compression": "zlib", "metadata": None, "subsampling": (1, 1)}
            writer.write(strips, shape=page.shape, dtype="uint8", photometric="ycbcr", **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for page in tiff.pages:
            page.tags["YCbCrSubSampling"].overwrite((2, 2))
    assert_allclose(nm.read(path).data.astype(int), pages, atol=8)


def test_lab(path):
    stored = np.rint(rgb2lab(COLOURS, "D50") * [2.55, 1, 1]).astype(int).astype("uint8")
    tifffile.imwrite(path, stored, photometric="cielab")
    assert np.abs(colours(path) - COLOURS).mean() < 15  # libtiff has a display of its own


@pytest.mark.parametrize(
    ("options", "lossy"),
    [
        ({"compression": "jpeg"}, True),
        ({"compression": "jpeg", "compressionargs": {"lossless": True}}, False),
        ({"compression": "webp", "compressionargs": {"lossless": False, "level": 90}}, True),
        ({"compression": "webp"}, False),
        ({"compression": "lzw"}, False),
    ],
)
def test_lossy_compression_is_noted(path, options, lossy):
    tifffile.imwrite(path, COLOURS, **options)
    assert nm.read(path).metadata.get(LOSSY, False) == lossy
    assert_allclose(colours(path), COLOURS, atol=12 * lossy)


def test_planar_rgb(path):
    tifffile.imwrite(path, np.moveaxis(COLOURS, -1, 0), photometric="rgb", planarconfig="separate")
    assert_array_equal(colours(path), COLOURS)


def test_alpha_is_named_but_not_a_fourth_stain(path, noise):
    opaque = np.uint8(255) * (ROWS > 9)
    tifffile.imwrite(path, np.dstack([COLOURS, opaque]))
    assert nm.read(path).channel_names == ("red", "green", "blue", "alpha")
    Image.fromarray(np.dstack([COLOURS[..., 0], opaque // 2])).save(path)
    assert nm.read(path).channel_names == ("grey", "alpha")
    tifffile.imwrite(path, noise(8, 9, 4))
    assert nm.read(path).channel_names == ()


@pytest.mark.parametrize(("kind", "name"), [(9, r"ICC L\*a\*b\*"), (6, "YCBCR")])
def test_what_no_library_converts_is_refused_by_name(path, noise, kind, name):
    tifffile.imwrite(path, noise(8, 9, 3))
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(kind)
    with pytest.raises(nm.ReadError, match=name):
        nm.read(path)
