"""Whether painted classes are told by their level or their texture, and in another light."""

import numpy as np
import pytest
from phantoms import agreement, noisy, regions
from scipy import ndimage

import napari_mixtures as nm

CELLS = 1 + (regions((256, 256), size=14) == 3)
ROWS = np.indices(CELLS.shape)[0] % 50 == 25


def strokes_in(truth):
    return truth * ROWS * (ndimage.morphological_gradient(truth, 7) == 0)


def stained(seed):
    """Mottled cells on a smooth background."""
    rng = np.random.default_rng(seed)
    mottle = ndimage.gaussian_filter(rng.normal(size=CELLS.shape), 2)
    return rng.normal(20 + (CELLS == 2) * (20 + 4 * mottle / mottle.std()), 0.5)


def test_flat_classes_keep_their_thin_structures():
    truth = regions((256, 256), size=7)
    result = nm.segment(noisy(truth), scribbles=strokes_in(truth))
    assert result.model.features.name == "values"
    assert agreement(result.labels, truth) > 0.99


def test_classes_of_one_brightness_are_told_by_texture(rng):
    result = nm.segment(rng.normal(100, np.take([0, 3, 15], CELLS)), scribbles=strokes_in(CELLS))
    assert result.model.features.name == "texture"
    assert agreement(result.labels, CELLS) > 0.9


def test_texture_decides_on_a_background_as_bright_as_the_cells_were():
    model = nm.fit(stained(0), scribbles=strokes_in(CELLS))
    assert not nm.segment(stained(1), model).poor_fit
    hazy = nm.segment(stained(1) + 20, model)
    assert agreement(hazy.labels, CELLS) > 0.8
    assert hazy.poor_fit


@pytest.mark.parametrize(("gain", "haze"), [(1, 0), (2.5, 0), (0.4, 0), (1, 20)])
def test_a_textured_model_adapts_to_exposure_and_stray_light(gain, haze):
    model = nm.fit(stained(0), scribbles=strokes_in(CELLS))
    result = nm.segment(gain * stained(1) + haze, model, adapt=True)
    assert result.gains == pytest.approx(gain, rel=0.05)
    assert agreement(result.labels, nm.segment(stained(1), model).labels) > 0.99
    assert not result.poor_fit


BANDS = np.repeat([[1] * 40 + [2] * 40 + [3] * 40], 120, axis=0)
ONE_ROW = BANDS * (np.arange(120)[:, None] == 5) * (np.abs(np.arange(120) % 40 - 20) < 16)


def test_no_class_takes_the_shades_that_the_strokes_missed():
    for seed in range(8):
        image = noisy(BANDS, (70, 130, 190), 2, seed) * np.linspace(0.9, 1.1, 120)[:, None]
        assert agreement(nm.segment(image, scribbles=ONE_ROW).labels, BANDS) > 0.999


def test_a_dot_and_a_stroke_that_overshoots():
    strokes = ONE_ROW * (BANDS < 3)
    strokes[60, 100], strokes[90, 34:86] = 3, 2
    labels = nm.segment(noisy(BANDS, (70, 130, 190), 5), scribbles=strokes).labels
    assert agreement(labels, BANDS) > 0.99


def test_a_hot_pixel_under_a_stroke_takes_no_part():
    image = noisy(BANDS, (70, 130, 190), 5)
    image[5, 20] = 65535
    model = nm.fit(image, scribbles=ONE_ROW, smoothing=0)
    assert np.allclose(model.means.ravel(), (70, 130, 190), atol=3)


def test_a_saved_model_keeps_a_flat_background_that_was_painted(tmp_path):
    image = noisy(BANDS, (70, 130, 190), 5) * (BANDS > 1)
    nm.fit(image, scribbles=ONE_ROW).save(tmp_path / "model.json")
    assert agreement(nm.segment(image, nm.load_model(tmp_path / "model.json")).labels, BANDS) > 0.99
