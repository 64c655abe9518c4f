import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.transform import warp_polar

import napari_mixtures as nm


def plane(lines=180, samples=50, offset=0):
    """The polar form of a picture that is 200 + x + 2 y, with y down."""
    angle = np.linspace(0, 2 * np.pi, lines, endpoint=False)[:, None]
    return 200 + (offset + np.arange(samples)) * (np.sin(angle) - 2 * np.cos(angle))


@pytest.mark.parametrize("offset", [0, 12])
def test_a_plane_has_no_seam_and_is_zero_elsewhere(offset):
    result = nm.scan_convert(plane(offset=offset), sample_mm=0.1, offset_mm=offset / 10)
    half = 49 + offset
    y, x = np.mgrid[-half : half + 1, -half : half + 1]
    inside = (np.hypot(y, x) >= offset) & (np.hypot(y, x) <= half)
    assert result.dtype == np.float32
    assert_allclose(result[inside], (200 + x + 2 * y)[inside], atol=0.03)
    assert not result[~inside].any()


def test_start_and_direction():
    upright = nm.scan_convert(plane())
    assert_allclose(nm.scan_convert(plane(), start_degrees=90), np.rot90(upright, -1), atol=1e-3)
    assert_allclose(nm.scan_convert(plane(), clockwise=False), upright[:, ::-1], atol=1e-3)


def test_to_polar_agrees_with_scikit_image():
    image = np.random.default_rng(0).random((61, 71))
    expected = warp_polar(image, center=(28, 33), radius=25, output_shape=(90, 25))
    result = nm.to_polar(image, lines=90, samples=25, centre=(28, 33), start_degrees=90)
    assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_there_and_back(seed):
    rng = np.random.default_rng(seed)
    geometry = {
        "sample_mm": 0.1,
        "pixel_mm": rng.uniform(0.03, 0.1),
        "offset_mm": rng.uniform(0.5, 2),
        "start_degrees": rng.uniform(-400, 400),
        "clockwise": bool(seed % 2),
    }
    back = nm.to_polar(nm.scan_convert(plane(), **geometry), lines=180, **geometry)
    assert back.shape == plane().shape
    assert_allclose(back[:, 2:-2], plane()[:, 2:-2], atol=0.1)


def test_a_scans_spacing_is_used():
    y, x = np.mgrid[-20:21, -40:41]
    result = nm.to_polar(nm.Scan(200 + x + 4 * y, spacing=(0.2, 0.1)), lines=180)
    assert_allclose(result, plane(samples=41), atol=1e-3)
    assert nm.scan_convert(nm.Scan(plane(), spacing=(1, 0.1)), pixel_mm=0.7).shape == (15, 15)


def test_labels_keep_their_values_and_type():
    labels = np.repeat(np.array([[2], [700]], np.uint16), [20, 20], axis=0) * np.ones(30, np.uint16)
    result = nm.scan_convert(labels, interpolation="nearest")
    assert result.dtype == np.uint16
    assert set(np.unique(result)) == {0, 2, 700}
    assert (result[29, 50], result[29, 8]) == (2, 700)
    assert nm.scan_convert(labels > 2, interpolation="nearest").dtype == bool


def test_missing_values_neither_spread_nor_darken():
    polar = np.full((40, 30), 5.0)
    polar[10] = np.nan
    result = nm.scan_convert(polar)
    assert np.isnan(result[29, 30:]).all()
    disc = result != 0
    assert np.isnan(result[disc]).mean() == pytest.approx(1 / 40, rel=0.2)
    assert_allclose(result[disc & ~np.isnan(result)], 5, rtol=1e-6)


@pytest.mark.parametrize("convert", [nm.scan_convert, nm.to_polar])
@pytest.mark.parametrize("interpolation", ["linear", "nearest"])
def test_lazy_equals_eager(convert, interpolation):
    frames = np.random.default_rng(0).integers(0, 99, (2, 3, 21, 17), np.uint8)
    expected = convert(frames, interpolation=interpolation)
    result = convert(da.from_array(frames, (1, 2, 8, 5)), interpolation=interpolation)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(result.compute(), expected, strict=True)
    assert_array_equal(expected[1, 2], convert(frames[1, 2], interpolation=interpolation))


@pytest.mark.parametrize(
    ("convert", "shape", "options", "message"),
    [
        (nm.scan_convert, (9,), {}, "2 or more axes"),
        (nm.scan_convert, (9, 9), {"pixel_mm": 1e-6}, "in mm"),
        (nm.scan_convert, (9, 9), {"sample_mm": 0}, "sample_mm=0"),
        (nm.scan_convert, (9, 9), {"offset_mm": -1}, "offset_mm=-1"),
        (nm.scan_convert, (9, 9), {"interpolation": "cubic"}, "cubic"),
        (nm.to_polar, (9, 9, 3), {}, "colours"),
        (nm.to_polar, (9, 9), {"centre": (4, 9)}, "centre"),
        (nm.to_polar, (9, 9), {"offset_mm": 5}, "offset_mm=5"),
        (nm.to_polar, (9, 9), {"lines": 2.5}, "lines=2.5"),
    ],
)
def test_bad_input_is_named(convert, shape, options, message):
    with pytest.raises(ValueError, match=message):
        convert(np.ones(shape), **options)
