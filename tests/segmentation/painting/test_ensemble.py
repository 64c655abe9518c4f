"""The weights of the painted ensemble, and how its model carries to other images."""

import numpy as np
import pytest
from phantoms import agreement, noisy, regions
from scipy import ndimage

import napari_mixtures as nm
from napari_mixtures.features import network

CELLS = 1 + (regions((256, 256), size=14) == 3)
ROWS = np.indices(CELLS.shape)[0] % 50 == 25


def strokes_in(truth):
    return truth * ROWS * (ndimage.morphological_gradient(truth, 7) == 0)


def stained(seed):
    """Mottled cells on a smooth background."""
    rng = np.random.default_rng(seed)
    mottle = ndimage.gaussian_filter(rng.normal(size=CELLS.shape), 2)
    return rng.normal(20 + (CELLS == 2) * (20 + 4 * mottle / mottle.std()), 0.5)


@pytest.fixture(scope="module")
def model():
    return nm.fit(stained(0), scribbles=strokes_in(CELLS))


@pytest.fixture(scope="module")
def unseen(model):
    """The model's result on another image of the same kind."""
    return nm.segment(stained(1), model)


def test_a_line_one_pixel_wide_is_kept(rng):
    truth = np.ones((96, 96), int)
    truth[:, 60:] = truth[10::16, :50] = 2
    strokes = np.zeros_like(truth)
    strokes[2:90:32, 5:45], strokes[2:90:32, 66:90] = 1, 2
    labels = nm.segment(rng.normal(100 * truth, 5), scribbles=strokes).labels
    assert np.mean(labels[10::16, :50] == 2) > 0.95


def test_flat_classes_keep_their_thin_structures():
    truth = regions((256, 256), size=7)
    result = nm.segment(noisy(truth), scribbles=strokes_in(truth))
    assert result.decisions["features"].value == "values"
    assert agreement(result.labels, truth) > 0.99


def test_classes_of_one_brightness_are_told_by_texture(rng):
    result = nm.segment(rng.normal(100, np.take([0, 3, 15], CELLS)), scribbles=strokes_in(CELLS))
    assert result.model.experts[0].weight < 0.5
    assert agreement(result.labels, CELLS) > 0.9


def test_texture_decides_on_a_background_as_bright_as_the_cells_were(model, unseen):
    assert not unseen.poor_fit
    hazy = nm.segment(stained(1) + 20, model, relative=False)
    assert agreement(hazy.labels, CELLS) > 0.8
    assert hazy.poor_fit


@pytest.mark.parametrize(("gain", "haze"), [(1, 0), (2.5, 0), (0.4, 0), (1, 20)])
def test_a_textured_model_adapts_to_exposure_and_stray_light(model, unseen, gain, haze):
    result = nm.segment(gain * stained(1) + haze, model, adapt=True)
    assert result.gains == pytest.approx(gain, rel=0.05)
    assert agreement(result.labels, unseen.labels) > 0.99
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
    assert agreement(labels, BANDS) > 0.98


def test_a_hot_pixel_under_a_stroke_takes_no_part():
    image = noisy(BANDS, (70, 130, 190), 5)
    image[5, 20] = 65535
    model = nm.fit(image, scribbles=ONE_ROW, smoothing=0)
    assert np.allclose(model.means.ravel(), (70, 130, 190), atol=3)


def test_a_saved_model_keeps_a_flat_background_that_was_painted(tmp_path):
    image = noisy(BANDS, (70, 130, 190), 5) * (BANDS > 1)
    nm.fit(image, scribbles=ONE_ROW).save(tmp_path / "model.json")
    assert agreement(nm.segment(image, nm.load_model(tmp_path / "model.json")).labels, BANDS) > 0.99


def test_faint_lines_are_found_by_their_shape(rng):
    y, x = np.indices((200, 200))
    lines = np.abs((x + 12 * np.sin(y / 17)) % 28 - 14) < 1.3
    clouds = ndimage.gaussian_filter(rng.normal(size=lines.shape), 10)
    image = rng.normal(100 + 25 * clouds / clouds.std() + 14 * lines, 4)
    strokes = (1 + lines) * (y % 50 < 4) * (lines | ~ndimage.binary_dilation(lines, iterations=2))
    found, plain = (
        nm.segment(image, scribbles=strokes, features=kind).labels == 2
        for kind in ("auto", "values")
    )
    assert 2 * (found & lines).sum() / (found.sum() + lines.sum()) > 0.75
    assert 2 * (plain & lines).sum() / (plain.sum() + lines.sum()) < 0.4


def test_the_weights_change_smoothly_as_a_ramp_grows(rng):
    flat = rng.normal(100 + 30 * CELLS, 4)
    weights = []
    for slope in np.linspace(0, 60, 13):
        image = flat + slope * np.linspace(0, 1, 256)
        result = nm.segment(image, scribbles=strokes_in(CELLS))
        assert agreement(result.labels, CELLS) > 0.95
        weights.append(result.model.experts[0].weight)
    assert weights[0] > 1 / 3 > 2 * weights[-1]
    assert np.sum((np.array(weights) > 0.05) & (np.array(weights) < weights[0] - 0.1)) >= 1


def test_an_unpainted_border_gets_no_band_of_the_roughest_class(rng):
    image = rng.normal(np.take([0, 70, 190, 130], BANDS), np.take([0, 3, 3, 25], BANDS))
    labels = nm.segment(image, scribbles=ONE_ROW).labels
    assert np.mean(labels[:, 30:50] == 3) < 0.02


def test_posteriors_are_about_as_sure_as_they_are_right(rng):
    image = ndimage.gaussian_filter(rng.normal(100 + 6 * CELLS, 20), 1.5)
    result = nm.segment(image, scribbles=CELLS * ROWS)
    assert result.posteriors.max(axis=0).mean() == pytest.approx(
        agreement(result.labels, CELLS), abs=0.08
    )


def test_a_correction_mends_another_image_and_keeps_the_first(model, tmp_path):
    first, second = stained(0), 60 - 0.5 * stained(1)
    nm.segment(first, model, relative=False).model.save(tmp_path / "model.json")
    model = nm.load_model(tmp_path / "model.json")
    assert agreement(nm.segment(second, model).labels, CELLS) < 0.8
    corrected = nm.segment(second, model, scribbles=strokes_in(CELLS))
    assert agreement(corrected.labels, CELLS) > 0.88
    corrected.model.save(tmp_path / "again.json")
    assert agreement(nm.segment(first, nm.load_model(tmp_path / "again.json")).labels, CELLS) > 0.92


@pytest.mark.parametrize("reach", ["everywhere", "near"])
def test_a_painted_model_takes_a_new_class_and_then_merges_it(reach, tmp_path):
    image = noisy(BANDS, (70, 130, 190), 5)
    model = nm.fit(image[:, :80], scribbles=ONE_ROW[:, :80])
    strokes = np.zeros_like(BANDS)
    strokes[5:115, 99:102] = 9
    result = nm.segment(image, model, scribbles=strokes, reach=reach)
    assert agreement(result.labels, np.where(BANDS == 3, 9, BANDS)) > 0.97
    result.model.merged([2, 9]).save(tmp_path / "model.json")
    merged = nm.segment(image, nm.load_model(tmp_path / "model.json"))
    assert agreement(merged.labels, np.minimum(BANDS, 2)) > 0.97


def test_misfit_ranks_images_by_how_wrong_they_are(model, rng):
    results = [nm.segment(rng.normal(stained(1), noise), model) for noise in (0, 3, 10, 30)]
    wrong = [1 - agreement(result.labels, CELLS) for result in results]
    assert np.argsort([result.misfit for result in results]).tolist() == np.argsort(wrong).tolist()


@pytest.mark.parametrize("features", ["auto", "texture", "ridges"])
def test_a_saved_model_gives_the_same_bits(features, tmp_path):
    model = nm.fit(stained(0), scribbles=strokes_in(CELLS), features=features)
    model.save(tmp_path / "model.json")
    loaded = nm.load_model(tmp_path / "model.json")
    assert np.array_equal(
        *(nm.segment(stained(1), variant).posteriors for variant in (model, loaded))
    )
    assert (tmp_path / "model.json").stat().st_size < 100_000


def test_deep_features_say_what_to_install(monkeypatch):
    monkeypatch.setattr(network, "is_installed", lambda: False)
    with pytest.raises(ValueError, match=r"^.*pip install .napari-mixtures\[deep\].$"):
        nm.segment(stained(0), scribbles=strokes_in(CELLS), features="deep")
