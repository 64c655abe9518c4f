import dask.array as da
import numpy as np
import pytest
from phantoms import agreement, disc, noisy, regions
from scipy import ndimage
from skimage import data

import napari_mixtures as nm

TRUTH = regions((256, 256), size=7)
EVEN = noisy(TRUTH, (90, 140, 190), 10)
Y, X = np.mgrid[-1:1:256j, -1:1:256j]
FIELDS = {"ramp": 1 + 0.2 * X + 0.1 * Y, "vignette": 1.25 - 0.3 * (X**2 + Y**2)}


@pytest.mark.parametrize("name", FIELDS)
def test_an_evident_bias_field_is_corrected(name):
    field = FIELDS[name]
    result = nm.segment(EVEN * field)
    assert agreement(nm.segment(EVEN * field, illumination=False).labels, TRUTH) < 0.93
    assert agreement(result.labels, TRUTH) > 0.99
    assert np.std(np.log(result.illumination / field)) < 0.025
    np.testing.assert_allclose(result.corrected * result.illumination, EVEN * field, rtol=1e-5)


def test_an_even_image_is_left_alone():
    bands = 1 + np.indices((256, 256))[1] // 86
    for image in (EVEN, noisy(bands)):
        result = nm.segment(image)
        assert (result.illumination == 1).all()
        np.testing.assert_array_equal(result.labels, nm.segment(image, illumination=False).labels)


def test_a_field_is_the_same_lazily_and_under_a_saved_model(tmp_path):
    image = np.stack([EVEN * FIELDS["ramp"] * disc(256, 125)] * 10)
    eager = nm.segment(image)
    assert np.ptp(eager.illumination) > 0.3
    assert not eager.corrected[:, ~disc(256, 125)].any()
    nm.fit(image).save(tmp_path / "model.json")
    lazy = nm.segment(da.from_array(image, (3, 100, 90)), nm.load_model(tmp_path / "model.json"))
    for name in ("posteriors", "illumination", "corrected"):
        np.testing.assert_array_equal(getattr(lazy, name), getattr(eager, name))


@pytest.mark.parametrize("painted", [False, True])
def test_a_requested_field_is_found_in_colour_and_with_strokes(painted):
    colour = np.dstack(
        [EVEN, noisy(TRUTH, (100, 150, 170), 10, 1), noisy(TRUTH, (60, 90, 150), 10, 2)]
    )
    strokes = TRUTH * (np.abs(X + 0.7) < 0.03) if painted else None
    result = nm.segment(colour * FIELDS["ramp"][..., None], scribbles=strokes, illumination=True)
    assert agreement(result.labels, TRUTH) > (0.94 if painted else 0.99)
    assert np.std(np.log(result.illumination / FIELDS["ramp"])) < 0.02


@pytest.mark.parametrize("background", [0, 90])
def test_a_model_adapts_to_each_frames_gain(background):
    gains = np.array([1, 0.8, 0.55, 1.6, 0.3])
    movie = (EVEN - background) * gains[:, None, None] + background
    model = nm.fit(EVEN)
    assert nm.segment(movie[2], model).misfit > 0.1
    result = nm.segment(da.from_array(movie, (2, 100, 100)), model, axes="tyx", adapt=True)
    np.testing.assert_allclose(result.gains, gains, rtol=0.03)
    assert agreement(result.labels, TRUTH) > 0.99
    assert result.misfit < 0.03


def test_other_class_proportions_are_no_misfit():
    model = nm.fit(EVEN)
    result = nm.segment(noisy(np.maximum(TRUTH, 2), (90, 140, 190), 10), model, adapt=True)
    assert result.misfit < 0.03
    assert result.gains == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"), [({"adapt": True}, "give one"), ({"illumination": "yes"}, "'yes'")]
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        nm.segment(EVEN, **options)


def test_a_model_adapts_to_stray_light():
    result = nm.segment(EVEN + 300, nm.fit(EVEN), adapt=True)
    assert result.shifts == pytest.approx(300, abs=1)
    np.testing.assert_allclose(result.corrected, EVEN, atol=1)


def training_images(rng):
    echo = np.take([0, 4, 30, 90], TRUTH) * rng.rayleigh(0.8, TRUTH.shape)
    histology, strokes = data.immunohistochemistry()[:256, :256], np.zeros((256, 256), np.uint8)
    strokes[60:90, 60:90], strokes[200:230, 200:220] = 1, 2
    return {
        "clipped speckle": ((echo - 3).clip(0).round(), {"family": "gamma"}),
        "many channels": (rng.normal(rng.uniform(50, 200, (4, 16))[TRUTH], 5), {"axes": "yxc"}),
        "painted colour": (histology, {"scribbles": strokes}),
        "contextual": (histology, {"spatial": "contextual"}),
    }


@pytest.mark.parametrize(
    "name", ["clipped speckle", "many channels", "painted colour", "contextual"]
)
def test_a_model_suits_its_own_image_as_it_is_and_adapts_to_a_brighter_one(name, rng):
    image, options = training_images(rng)[name]
    model, axes = nm.fit(image, **options), options.get("axes")
    same, brighter = (nm.segment(image * g, model, axes=axes, adapt=True) for g in (1.0, 3.0))
    assert (same.gains, same.shifts, same.poor_fit) == (1, 0, False)
    assert brighter.gains == pytest.approx(3, rel=0.15)
    assert agreement(brighter.labels, same.labels) > 0.9


def test_a_class_that_has_taken_over_is_no_drift():
    before, after = (np.where(X < -0.9, TRUTH, k) for k in (1, 2))
    model = nm.fit(noisy(before, (50, 100, 200), 10))
    result = nm.segment(noisy(after, (50, 100, 200), 10), model, adapt=True)
    assert agreement(result.labels, after) > 0.99


def test_a_steep_field_is_corrected_though_the_tissues_vary(rng):
    layout, texture = (ndimage.gaussian_filter(rng.normal(size=X.shape), s) for s in (8, 6))
    truth = np.digitize(layout / layout.std(), [-0.5, 0.5])
    tissues = np.array([60, 110, 160])[truth] * (1 + 0.025 * texture / texture.std())
    assert agreement(nm.segment(rng.normal(tissues, 4) * np.exp(0.6 * X)).labels, truth + 1) > 0.98
