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
    assert result.model.intake.texture is None
    assert agreement(result.labels, truth) > 0.99


def test_classes_of_one_brightness_are_told_by_texture(rng):
    result = nm.segment(rng.normal(100, np.take([0, 3, 15], CELLS)), scribbles=strokes_in(CELLS))
    assert result.model.intake.texture is not None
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
