"""Awkward pixel values."""

import io

import numpy as np
import pytest
from phantoms import agreement, disc, noisy, regions, speckled
from PIL import Image
from scipy import ndimage

import napari_mixtures as nm
from napari_mixtures.mixture.families import FAMILIES

TRUTH = regions((128, 128), size=9)
IMAGE = noisy(TRUTH).clip(1, 255).round()
FIELD = disc(128, 62)


@pytest.fixture(scope="module")
def plain():
    return nm.segment(IMAGE).labels


def test_the_result_has_the_promised_form():
    result = nm.segment(IMAGE)
    assert agreement(result.labels, TRUTH) > 0.99
    assert (result.labels.dtype, result.posteriors.dtype) == (np.uint8, np.float32)
    assert result.posteriors.shape == (3, 128, 128)
    np.testing.assert_allclose(result.posteriors.sum(axis=0), 1, atol=1e-5)
    np.testing.assert_array_equal(result.posteriors.argmax(axis=0) + 1, result.labels)
    np.testing.assert_allclose(result.model.means[:, 0], [60, 120, 180], atol=1.5)
    edges = ndimage.morphological_gradient(TRUTH, 3) > 0
    for found in (result.detail, result.uncertainty):
        assert found.dtype == np.float32
        assert 0 <= found.min() <= found.max() <= 1
        assert found[edges].mean() > 5 * found[~edges].mean()


@pytest.mark.parametrize("value", [0, 30, 255])
def test_padding_takes_no_class_and_does_not_bleed(value):
    image = np.where(FIELD, np.where(value == IMAGE, value - 1, IMAGE), value).astype(np.uint8)
    result = nm.segment(image)
    np.testing.assert_array_equal(result.labels == 0, ~FIELD)
    np.testing.assert_array_equal(result.labels, nm.segment(image, mask=FIELD).labels)
    assert not result.posteriors[:, ~FIELD].any()
    assert not result.detail[~FIELD].any()
    assert nm.segment(image, mask=np.ones_like(FIELD)).labels.all()
    assert nm.segment(image, padding=None).labels.all()


def test_padding_with_jpeg_ringing():
    field, stored = disc(256, 127), io.BytesIO()
    tissue = speckled(regions((256, 256), size=14), (70, 110, 160), grain=1.5).clip(0, 255)
    Image.fromarray(np.where(field, tissue, 30).astype(np.uint8)).save(stored, "JPEG", quality=80)
    left_out = nm.segment(np.asarray(Image.open(stored))).labels == 0
    assert left_out[~field].mean() > 0.97
    assert left_out[field].mean() < 0.01


@pytest.mark.parametrize("family", ["auto", *FAMILIES])
def test_a_black_lumen_is_tissue(family):
    lumen = disc(128, 20)
    labels = nm.segment(IMAGE * FIELD * ~lumen, family=family, classes=4).labels
    np.testing.assert_array_equal(labels == 0, ~FIELD)
    assert agreement(labels[lumen], 1) > 0.99


@pytest.mark.parametrize("family", ["gamma", "nakagami"])
def test_a_black_lumen_under_the_contextual_prior(family):
    lumen = disc(128, 20)
    result = nm.segment(IMAGE * ~lumen, family=family, classes=4, spatial="contextual")
    assert agreement(result.labels, np.where(lumen, 1, 1 + TRUTH)) > 0.95


def test_a_lumen_that_runs_through_a_volume_is_tissue():
    lumen = disc(128, 20)
    labels = nm.segment(np.stack([IMAGE * FIELD * ~lumen] * 5)).labels
    assert labels[:, lumen].all()
    assert not labels[:, ~FIELD].any()


@pytest.mark.parametrize("family", ["auto", *FAMILIES])
@pytest.mark.parametrize("level", [0, -6, -12])
def test_a_clipped_dark_background_is_tissue(family, level):
    truth = 1 + disc(128, 30)
    image = noisy(truth, (level, 90), 8).clip(0).astype(np.uint8)
    labels = nm.segment(image, classes=2, family=family).labels
    assert labels.all()
    # Rayleigh has no shape to fit, and this noise is not Rayleigh.
    assert agreement(labels, truth) > (0.95 if family == "rayleigh" else 0.99)


def test_a_shadow_that_meets_the_padding_is_tissue(rng):
    y, x = np.indices((256, 256))
    field = disc(256, 124)
    light = np.clip((np.abs(x - 128) - 25) / 70, 0, 1) ** 2 + np.clip((150 - y) / 70, 0, 1) ** 2
    image = (field * (120 * light.clip(0, 1) * rng.rayleigh(0.8, y.shape)).clip(0, 255)).astype(
        np.uint8
    )
    labels = nm.segment(image).labels
    assert labels[170:225, 110:146].all()
    assert (labels[~field] == 0).mean() > 0.98


def test_a_binary_image_keeps_its_background():
    np.testing.assert_array_equal(nm.segment(FIELD, classes=2).labels, 1 + FIELD)


def test_a_named_padding_value():
    image = IMAGE.copy()
    image[:, :9] = 300
    np.testing.assert_array_equal(nm.segment(image, padding=300).labels == 0, image == 300)


def test_nan_infinity_and_nodata_are_left_out_there_only(plain, rng):
    image, holes = IMAGE.copy(), rng.random(IMAGE.shape) < 0.02
    image[holes] = rng.choice([np.nan, np.inf, -np.inf, -999], holes.sum())
    result = nm.segment(nm.Scan(image, nodata=-999))
    np.testing.assert_array_equal(result.labels == 0, holes)
    assert agreement(result.labels[~holes], plain[~holes]) > 0.995
    assert np.isfinite([*result.posteriors, result.detail, result.uncertainty]).all()


@pytest.mark.parametrize("smoothing", [0, "auto"])
def test_clipping_leaves_the_other_classes_right(smoothing):
    image = noisy(TRUTH, (70, 150, 262), 18).clip(0, 255).round().astype(np.uint8)
    result = nm.segment(image, smoothing=smoothing)
    np.testing.assert_allclose(result.model.means[:, 0], [70, 150, 262], atol=3)
    assert agreement(result.labels, TRUTH) > 0.97


@pytest.mark.parametrize("family", ["auto", *FAMILIES])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_scale_changes_no_label(family, scale):
    labels = nm.segment(IMAGE * scale, family=family).labels
    assert agreement(labels, nm.segment(IMAGE, family=family).labels) > 0.995


@pytest.mark.parametrize("family", ["auto", "gaussian", "student_t"])
@pytest.mark.parametrize("smoothing", [0, "auto"])
@pytest.mark.parametrize("image", [IMAGE * 16, speckled(TRUTH, (100, 300, 900)).round()])
def test_an_offset_changes_no_label(family, smoothing, image):
    options = {"family": family, "smoothing": smoothing}
    expected = nm.segment(image.astype(np.uint16), **options).labels
    narrow = (29998 + 4 * image / image.max()).astype(np.float32)
    for moved in ((image + 32768).astype(np.uint16), image + 1e12, narrow):
        assert agreement(nm.segment(moved, **options).labels, expected) > 0.995


@pytest.mark.parametrize("smoothing", [0, "auto"])
def test_hot_pixels_join_the_brightest_class_and_distort_none(smoothing, rng):
    image = IMAGE.astype(np.uint16)
    clean = nm.segment(image, smoothing=smoothing)
    hot = tuple(rng.integers(128, size=(2, 8)))
    image[hot] = 65535
    result = nm.segment(image, smoothing=smoothing)
    assert (result.labels[hot] == 3).all()
    np.testing.assert_allclose(result.model.means, clean.model.means, atol=0.3)
    assert agreement(result.labels, clean.labels) > 0.998


@pytest.mark.parametrize("smoothing", [0, "auto"])
@pytest.mark.parametrize("size", [128, 1024])
@pytest.mark.parametrize("small", [10, 115, 230])
def test_a_class_of_one_percent_is_found(size, small, smoothing):
    truth = regions((size, size), 2, size=size / 12)
    truth[np.roll(disc(size, 0.0564 * size), (size // 3, size // 5), (0, 1))] = 3
    means = (70, 160, small)
    labels = nm.segment(noisy(truth, means, 8), smoothing=smoothing).labels
    expected = 1 + np.argsort(np.argsort(means))[truth - 1]
    assert agreement(labels[truth == 3], expected[truth == 3]) > 0.9
    assert agreement(labels, expected) > 0.99


@pytest.mark.parametrize("family", ["auto", *FAMILIES])
def test_repeated_and_constant_channels_change_nothing(family):
    rgba = np.dstack([IMAGE, IMAGE, IMAGE, np.full_like(IMAGE, 255)]).astype(np.uint8)
    expected = nm.segment(IMAGE, family=family).labels
    np.testing.assert_array_equal(nm.segment(rgba, family=family).labels, expected)


def read_only(image):
    image = image.copy()
    image.flags.writeable = False
    return image


@pytest.mark.parametrize(
    "stored",
    [
        lambda x: (x - 128).astype(np.int8),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(">u2"),
        lambda x: x.astype(">f8"),
        lambda x: x.astype(np.int64),
        np.asfortranarray,
        read_only,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    ],
)
def test_storage_changes_no_label(stored, plain):
    image = stored(IMAGE)
    before = image.copy()
    np.testing.assert_array_equal(nm.segment(image).labels, plain)
    np.testing.assert_array_equal(image, before)


def test_changing_the_input_afterwards_changes_no_result(plain):
    image, mask = IMAGE.copy(), np.ones(IMAGE.shape, bool)
    result = nm.segment(image, mask=mask)
    image[:], mask[:] = 0, False
    np.testing.assert_array_equal(result.labels, plain)
    np.testing.assert_array_equal(result.scan.data, IMAGE)


def test_seeds_give_the_same_class_order(plain):
    for seed in range(10):
        assert agreement(nm.segment(IMAGE, seed=seed).labels, plain) > 0.999


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (IMAGE - 100, {"family": "gamma"}, "envelope"),
        (np.full((9, 9), 7), {}, "constant"),
        (np.zeros((0, 9)), {}, "empty"),
        (IMAGE, {"mask": np.zeros_like(FIELD)}, "mask is empty"),
        (IMAGE, {"mask": FIELD[:5]}, r"\(5, 128\).*\(128, 128\)"),
        (FIELD, {}, "only 2 distinct"),
        (IMAGE * 1j, {}, "complex"),
        (np.ones((2, 3, 9, 9)), {}, "axes"),
        (IMAGE, {"axes": "zyx"}, "3 axes"),
        (IMAGE, {"axes": ("y", "x")}, "string of letters"),
        (nm.Scan(IMAGE), {"axes": 2}, "string of letters"),
        ("scan.tif", {}, "'scan.tif' is a path.*read"),
        (IMAGE, {"mask": "mask.png"}, "'mask.png' is a path.*read"),
        (IMAGE, {"spacing": (1, 0)}, "positive"),
        (IMAGE, {"classes": 2.5}, "classes=2.5"),
        (IMAGE, {"smoothing": -1}, "smoothing=-1"),
        (IMAGE, {"padding": "black"}, "padding='black'"),
        (IMAGE, {"model": 3}, "classes=3"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(ValueError, match=message):
        nm.segment(image, **options)


def test_a_model_refuses_what_contradicts_it(rng):
    model = nm.fit(IMAGE)
    with pytest.raises(ValueError, match=r"1 channel.*3"):
        nm.segment(rng.random((20, 20, 3)), model)
    with pytest.raises(ValueError, match="classes=4 contradicts"):
        nm.segment(IMAGE, model, classes=4)


@pytest.mark.parametrize("family", ["auto", "student_t"])
def test_hot_pixels_join_the_brightest_painted_class(rng, family):
    image, strokes = IMAGE.astype(np.uint16), TRUTH * (np.indices(TRUTH.shape)[0] % 40 == 20)
    hot = tuple(2 * rng.integers(64, size=(2, 8)) + 1)
    image[hot] = 65535
    assert (nm.segment(image, scribbles=strokes, family=family).labels[hot] == 3).all()


def test_an_overexposed_channel_goes_to_the_class_that_is_brightest_in_it(rng):
    colours = np.array([[0, 0], [20, 20], [200, 20], [20, 100]])
    image = rng.normal(colours[TRUTH], 3)
    model = nm.fit(image, axes="yxc", scribbles=TRUTH * (np.indices(TRUTH.shape)[0] % 40 == 20))
    image[TRUTH == 3, 1] *= 5
    assert (nm.segment(image, model, axes="yxc").labels[TRUTH == 3] == 3).all()
