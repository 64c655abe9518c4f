"""What a scanner's picture has and a plain envelope does not, and what the filter must leave be."""

from dataclasses import replace
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from phantoms import disc, regions, speckled
from PIL import Image, ImageDraw
from released.images import IMAGES, TRUTH
from scipy import ndimage

import napari_mixtures as nm
from napari_mixtures.prepare import source

Y, X = np.indices((256, 256))


def scanner_picture(decibels, looks=3, grain=(1, 2.2)):
    """Compounded, log-compressed over 55 dB, bent by a gain curve, and rounded."""
    ones = np.ones(decibels.shape, int)
    power = np.mean([speckled(ones, (1,), grain, seed) ** 2 for seed in range(looks)], axis=0)
    power *= ndimage.gaussian_filter(10 ** (decibels / 10), 0.8)
    return np.rint(255 * np.clip(1 + 10 * np.log10(power) / 55, 0, 1) ** 1.5).astype(np.uint8)


def texture(seed=0):
    fields = (
        ndimage.gaussian_filter(np.random.default_rng(seed + i).normal(size=Y.shape), width)
        for i, width in enumerate([(2, 5), (4, 8), 10])
    )
    return sum(field / field.std() for field in fields)


@pytest.fixture(scope="module")
def sector():
    """Uniform speckle whose grain lies along arcs, and widens fivefold with depth."""
    lines = speckled(np.ones((330, 260), int), (100,), (1.2, 1.2))
    radius, angle = np.hypot(Y + 40, X - 128), np.arctan2(X - 128, Y + 40)
    return ndimage.map_coordinates(lines, [radius, 130 + 90 * angle], order=1)


def test_thin_layers_stay_and_the_residual_shows_no_anatomy():
    wave = Y + 8 * np.sin(X / 30)
    layers = np.exp(-(((wave % 24 - 12) / 1.6) ** 2) / 2)
    anatomy = 1.4 * texture()
    image = scanner_picture(-22 + anatomy + 6 * layers)
    filtered = nm.despeckle(image).filtered
    before, after = (
        array[layers > 0.8].mean() - array[layers < 0.05].mean() for array in (image, filtered)
    )
    assert after > 0.6 * before
    removed, whole = (ndimage.gaussian_filter(a, 6) for a in (image - filtered, image * 1.0))
    assert removed.std() < 0.2 * whole.std()
    assert np.diff(filtered, 2, axis=0).std() < np.diff(image * 1.0, 2, axis=0).std() / 2


def test_small_cysts_stay_as_dark_as_they_are():
    cysts = np.hypot(Y % 64 - 32, (X % 64 - 32) / 1.3) < 6 + Y // 64 * 2
    image = scanner_picture(-18 + texture() - 24 * cysts)
    filtered, inside = nm.despeckle(image).filtered, ndimage.binary_erosion(cysts, iterations=2)
    assert filtered[inside].mean() == pytest.approx(image[inside].mean(), rel=0.03)


@pytest.mark.parametrize("background", ["tissue", "padding"])
@pytest.mark.parametrize("outline", [0, 1])
def test_lettering_is_kept(background, outline):
    image = scanner_picture(-14 + texture())
    if background == "padding":
        image[:40] = 0
    picture = Image.fromarray(image)
    pen = {"font_size": 14, "stroke_width": outline, "stroke_fill": 0}
    ImageDraw.Draw(picture).text((4, 4), "Gain 58 S5 9.0cm", 255, **pen)
    lettered = np.array(picture)
    changes = np.abs(nm.despeckle(lettered).filtered - lettered)[lettered != image]
    assert np.quantile(changes, 0.9) < 5


def test_the_far_field_of_a_sector_is_smoothed_by_its_own_grain(sector):
    result = nm.despeckle(sector)
    one_grain = replace(result.model, speckle=replace(result.speckle, field=None))
    mottled = nm.despeckle(sector, one_grain).filtered[170:]
    assert result.filtered[170:].std() < 0.75 * mottled.std()
    assert "varies with place" in result.decisions["speckle"].evidence
    assert nm.despeckle(speckled(np.ones_like(Y), (100,), 1.5)).speckle.field is None


def test_a_grain_field_is_saved_tiled_and_measured_again_for_a_crop(sector, tmp_path, monkeypatch):
    result = nm.despeckle(sector, strength=0.3)
    result.model.save(tmp_path / "model.json")
    model = nm.load_model(tmp_path / "model.json")
    assert nm.despeckle(sector[:200], model).speckle.field.shape == (200, 256)
    monkeypatch.setattr(source, "TILE_SIDE", 67)
    lazy = nm.despeckle(da.from_array(sector, 50), model, strength=0.3)
    assert np.array_equal(lazy.filtered.compute(), result.filtered)


@pytest.mark.parametrize("size", [5, 8, 14])
@pytest.mark.parametrize("blur", [0, 1, 2.5])
def test_a_clean_phantom_has_no_speckle(size, blur):
    clean = ndimage.gaussian_filter(50.0 * regions((128, 128), size=size), blur)
    for image in (clean, clean.round(), clean * np.linspace(0.7, 1, 128)):
        assert np.abs(nm.despeckle(image, padding=None).filtered - image).max() < 1e-3


@pytest.mark.parametrize("size", [3, 6, 9])
@pytest.mark.parametrize("noise", [0, 1, 4])
def test_small_regions_are_no_grain(size, noise, rng):
    clean = ndimage.gaussian_filter(50.0 * regions((128, 128), size=size), 1)
    assert (nm.despeckle(rng.normal(clean, noise)).filtered - clean).std() < 2 + noise


@pytest.mark.parametrize("reach", ["everywhere", "near"])
def test_strokes_give_segments_labels_and_keep_their_tissues_apart(reach):
    truth = 1 + disc(128, 36)
    image, strokes = speckled(truth, (60, 100), 0.8), np.zeros_like(truth)
    strokes[disc(128, 32) & ~disc(128, 29)], strokes[disc(128, 43) & ~disc(128, 40)] = 7, 2
    result = nm.despeckle(image, scribbles=strokes, reach=reach)
    assert np.array_equal(result.labels, nm.segment(image, scribbles=strokes, reach=reach).labels)
    echo = np.array([60, 100])[truth - 1]
    assert (result.filtered - echo).std() < (nm.despeckle(image).filtered - echo).std()
    lazy = nm.despeckle(da.from_array(image, 50), scribbles=strokes, reach=reach)
    assert np.array_equal(lazy.filtered.compute(), result.filtered)
    assert nm.despeckle(image, nm.fit(image, scribbles=strokes)).speckle.painted


def test_a_model_of_the_first_release_still_filters():
    model = nm.load_model(Path(__file__).parents[1] / "released" / "model-version-1-speckle.json")
    image, echo = IMAGES["speckle"], np.array([12, 36, 108])[TRUTH - 1]
    result = nm.despeckle(image, model)
    assert result.speckle.grain == (1.223, 1.223, 1.157)
    assert (result.filtered - echo).std() < 0.6 * (image - echo).std()
