"""Strokes part tissues of one brightness by their scatterers."""

import dask.array as da
import numpy as np
import pytest
from echoes import PROBE, rf_lines
from phantoms import dice, disc, noisy, regions, speckled, textured
from scipy import ndimage
from skimage import data

import napari_mixtures as nm
from napari_mixtures.features.speckle import SpeckleStatistics
from napari_mixtures.prepare import source
from napari_mixtures.prepare.api import prepare
from napari_mixtures.prepare.variogram import measure_noise

INSIDE = disc(256, 80)
STROKES = np.zeros(INSIDE.shape, np.uint8)
STROKES[[100, 128, 156], 75:180] = 2
STROKES[[20, 236], 30:226] = STROKES[50:206, [20, 236]] = 1


def scatterers(kind, seed=0):
    """Fully developed speckle, round a disc of the same mean with other scatterers."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(2, 2, 256, 256))
    if kind == "sparse":
        points[1] *= rng.random((256, 256)) < 0.12
    fields = ndimage.gaussian_filter(points, (0, 0, 0.8, 0.8))
    if kind == "coarse":
        fields[1] = ndimage.gaussian_filter(fields[1], (0, 1, 1))
    fields[1, 0] += 2.5 * fields[1].std() * (kind == "coherent")
    outer, inner = (
        100 * envelope / envelope.mean() for envelope in np.hypot(fields[:, 0], fields[:, 1])
    )
    return np.where(INSIDE, inner, outer)


@pytest.mark.parametrize("kind", ["sparse", "coherent", "coarse"])
def test_tissues_of_equal_brightness_are_parted(kind, tmp_path):
    result = nm.segment(scatterers(kind), scribbles=STROKES, features="speckle")
    assert dice(result.labels == 2, INSIDE) > 0.93
    result.model.save(tmp_path / "model.json")
    other = nm.segment(scatterers(kind, 1), nm.load_model(tmp_path / "model.json"))
    assert dice(other.labels == 2, INSIDE) > 0.9


def two_spectra():
    """RF of one power, whose lower lines have a spectrum that rises."""
    flat, rising = (rf_lines(0, tilt, lines=64, samples=768, seed=tilt) for tilt in (0, 2))
    return np.vstack([flat / flat.std(), rising / rising.std()])


@pytest.mark.parametrize("form", ["lines", "columns", "channels"])
def test_spectra_count_where_there_is_rf(form):
    image = two_spectra().T if form == "columns" else two_spectra()
    if form == "channels":
        image = nm.spectral_maps(image, pixel_mm=0.15, **PROBE).as_channels()
    strokes = np.zeros(image.label_shape if form == "channels" else image.shape, int)
    across = strokes if form == "lines" else strokes.T
    count = len(across)
    across[[count // 8, count // 3], 10:-10], across[[-count // 8, -count // 3], 10:-10] = 1, 2
    labels = nm.segment(image, scribbles=strokes, features="speckle").labels
    labels = labels if form == "lines" else labels.T
    assert np.mean(labels == 1 + (np.arange(count) >= count // 2)[:, None]) > 0.9


@pytest.mark.parametrize("rf", [False, True])
def test_tiles_change_no_bit(monkeypatch, rf):
    image = two_spectra()[:, :256].repeat(2, axis=0) if rf else scatterers("sparse")
    model = nm.fit(image, scribbles=STROKES, features="speckle")
    whole = nm.segment(image, model).posteriors
    monkeypatch.setattr(source, "TILE_SIDE", 90)
    assert np.array_equal(nm.segment(da.from_array(image, 70), model).posteriors.compute(), whole)


def test_it_suits_speckle_and_nothing_else(rng):
    def suits(image):
        sample = prepare(image).sample
        return SpeckleStatistics.suits(sample, measure_noise(sample))

    envelope = speckled(regions((160, 160), size=16), grain=1)
    white = np.sqrt(rng.gamma(1.5, size=(128, 128)))
    for image in (envelope, nm.log_compress(envelope), scatterers("sparse"), white, two_spectra()):
        assert suits(image)
    others = [noisy(regions()), textured()[0], data.coins(), data.camera(), data.cell()]
    assert [suits(image) for image in others] == [False] * len(others)
