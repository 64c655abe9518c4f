import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image

import napari_mixtures as nm
from napari_mixtures.data.grid import align_to_image
from napari_mixtures.data.scan import GUESSED_AXES, LOSSY, infer_axes
from napari_mixtures.io.axes import name_axes


@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_png_keeps_every_bit(tmp_path, noise, channels, dtype):
    pixels = noise(8, 9, *channels, dtype=dtype) * 251
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    scan = nm.read(tmp_path / "a.png")
    assert (scan.axes, scan.data.dtype) == ("yxc"[: pixels.ndim], dtype)
    assert_array_equal(scan.data, pixels)


def test_a_one_bit_mask_is_boolean(tmp_path, noise):
    mask = noise(8, 9) > 100
    Image.fromarray(mask).save(tmp_path / "a.png")
    pixels = nm.read(tmp_path / "a.png").data.compute()
    assert pixels.dtype == bool
    assert_array_equal(pixels.view(np.uint8), mask)


def save_palette(path, indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette.astype(np.uint8).tobytes())
    image.save(path)
    return path


@pytest.mark.parametrize("count", [2, 40])
def test_palette_strokes_are_indices(tmp_path, noise, count):
    strokes = np.zeros((90, 90))
    strokes[5:50, 1 : 2 * count : 2] = np.arange(count) + 2
    path = save_palette(tmp_path / "a.png", strokes, noise(256, 3))
    assert_array_equal(nm.read(path).data, strokes)
    assert nm.read(path, item="colours").axes == "yxc"


def test_a_palette_photograph_gives_its_colours_or_greys(tmp_path, noise):
    indices, palette = np.pad(noise(20, 20), 40), noise(256, 3)
    path = save_palette(tmp_path / "a.png", indices, palette)
    assert_array_equal(nm.read(path).data, palette[indices])
    assert_array_equal(nm.read(path, item="indices").data, indices)
    save_palette(path, indices, palette[:, [0, 0, 0]])
    assert_array_equal(nm.read(path).data, palette[indices, 0])


def test_cmyk_jpeg_becomes_rgb(tmp_path):
    Image.new("CMYK", (9, 8), (0, 255, 255, 0)).save(tmp_path / "a.jpg")
    assert_array_equal(nm.read(tmp_path / "a.jpg").data[0, 0], [255, 0, 0])


@pytest.mark.parametrize(("dtype", "order"), [(">i2", "C"), ("complex64", "F")])
def test_npy(tmp_path, noise, dtype, order):
    rf = np.asarray(noise(2, 8, 50), dtype, order)
    np.save(tmp_path / "a.npy", rf)
    scan = nm.read(tmp_path / "a.npy")
    assert scan.axes == "zyx"
    assert scan.data.compute().dtype.isnative
    assert_array_equal(scan.data, rf)


def test_npy_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}, {}]]))
    with pytest.raises(ValueError, match="numbers"):
        nm.read(tmp_path / "a.npy")


def test_mat_finds_the_data_among_its_settings(tmp_path, noise):
    rf = noise(50, 8, 2, dtype="int16")
    scipy.io.savemat(tmp_path / "a.mat", {"scan": {"rf": rf, "fs": 40.0}, "pose": np.eye(4)})
    assert nm.read(tmp_path / "a.mat").axes == "yxt"
    assert_array_equal(nm.read(tmp_path / "a.mat").data, rf)


def test_mat_with_two_candidates_needs_a_choice(tmp_path, noise):
    arrays = {"before": noise(8, 9), "after": noise(8, 9)}
    scipy.io.savemat(tmp_path / "a.mat", arrays)
    with pytest.raises(ValueError, match=r"'before' \(8 x 9\), 'after'"):
        nm.read(tmp_path / "a.mat")
    assert_array_equal(nm.read(tmp_path / "a.mat", item="after").data, arrays["after"])


def test_mat_7_3_is_indexed_as_in_matlab(tmp_path, noise):
    iq = (noise(50, 8) + 1j * noise(50, 8)).astype(np.complex64)
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["scan/iq"] = iq.T.copy().view([("real", "f4"), ("imag", "f4")])
        file["fs"] = [[40.0]]
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_array_equal(nm.read(tmp_path / "a.mat").data, iq)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_alpha_is_named(tmp_path, noise, dtype):
    for names in [("grey", "alpha"), ("red", "green", "blue", "alpha")]:
        pixels = noise(8, 9, len(names), dtype=dtype)
        (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
        assert nm.read(tmp_path / "a.png").channel_names == names


def test_one_transparent_colour_or_grey(tmp_path, noise):
    pixels = noise(8, 9, 3, dtype="uint8")
    pixels[:2] = 251
    Image.fromarray(pixels).save(tmp_path / "a.png", transparency=(251, 251, 251))
    scan = nm.read(tmp_path / "a.png")
    assert scan.channel_names[-1] == "alpha"
    assert_array_equal(scan.data[..., 3], 255 * (pixels[..., 0] != 251))
    Image.fromarray(pixels[..., 0]).save(tmp_path / "a.png", transparency=251)
    assert (nm.read(tmp_path / "a.png").axes, nm.read(tmp_path / "a.png").nodata) == ("yx", 251)


def test_a_palettes_transparency(tmp_path, noise):
    indices, palette = noise(20, 20), noise(256, 3)
    alpha = np.where(np.arange(256) < 40, 0, 255).astype(np.uint8)
    with Image.open(save_palette(tmp_path / "a.png", indices, palette)) as image:
        image.save(tmp_path / "b.png", transparency=alpha.tobytes())
    scan = nm.read(tmp_path / "b.png")
    assert scan.channel_names[-1] == "alpha"
    assert_array_equal(scan.data, np.column_stack([palette, alpha])[indices])
    with Image.open(save_palette(tmp_path / "a.png", indices % 3 + 1, palette)) as image:
        image.save(tmp_path / "b.png", transparency=3)
    laid = align_to_image(nm.read(tmp_path / "b.png"), nm.Scan(indices))
    assert_array_equal(laid.array, (indices % 3 + 1) % 3)


def test_a_jpeg_is_lossy_and_serves_as_a_mask(tmp_path):
    disc = np.hypot(*np.indices((40, 50)) - 20) < 12
    for name in ("a.jpg", "a.png"):
        Image.fromarray(np.uint8(255) * disc).save(tmp_path / name)
        mask = nm.read(tmp_path / name)
        assert mask.metadata.get(LOSSY, False) == (name == "a.jpg")
        assert_array_equal(align_to_image(mask, nm.Scan(disc), mask=True).array != 0, disc)


def test_arrays_that_name_no_axes_are_marked_as_guessed(tmp_path, noise):
    pixels = noise(5, 8, 9)
    np.save(tmp_path / "a.npy", pixels)
    scipy.io.savemat(tmp_path / "a.mat", {"a": pixels})
    zarr.create_array(tmp_path / "a.zarr", data=pixels)
    zarr.create_array(tmp_path / "b.zarr", data=pixels, dimension_names=[None, "y", "x"])
    tifffile.imwrite(tmp_path / "b.tif", pixels, metadata={"axes": "ZYX"})
    for path in tmp_path.iterdir():
        assert nm.read(path).metadata.get(GUESSED_AXES, False) == (path.stem == "a")


def test_unnamed_axes():
    for shape in [(8, 3), (3, 8, 9), (8, 9, 4), (8, 9, 2)]:
        assert name_axes(shape) == infer_axes(shape)
    guesses = {(9, 7, 8, 8): "tzyx", (9, 2, 8, 8): "zcyx", (9, 8, 8, 3): "zyxc", (9,) * 5: "tczyx"}
    assert {shape: name_axes(shape) for shape in guesses} == guesses
