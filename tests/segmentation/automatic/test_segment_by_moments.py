import dask.array as da
import numpy as np
import pytest

import napari_mixtures as nm
from napari_mixtures.data.progress import silent
from napari_mixtures.model.channels import Channels
from napari_mixtures.prepare.histogram import full_histogram
from napari_mixtures.prepare.source import Source

MEANS, DEVIATIONS = np.array([500, 1000, 1600]), np.array([1, 1.3, 0.8])


def rings(rng, size=160, noise=100):
    radius = np.hypot(*(np.indices((size, size)) - size / 2)) / size
    truth = np.digitize(radius, [0.2, 0.35])
    return MEANS[truth] + noise * DEVIATIONS[truth] * rng.normal(size=truth.shape), truth + 1


def parameters(model):
    density = model.density
    return np.array([density.weights, model.means[:, 0], density.components.covariances.ravel()])


def parameters_from_samples(values):
    mixture = nm.Mixture(3, method="moments").fit(values)
    return np.array([mixture.weights_, mixture.means_[:, 0], mixture.covariances_.ravel()])


@pytest.mark.parametrize("smoothing", [0, "auto"])
def test_every_pixel_counts_whatever_the_chunks(rng, smoothing):
    image = rings(rng, 800)[0].astype(np.float32)
    lazy = da.from_array(image, chunks=(137, 291))
    eager, chunked = (
        nm.fit(array, method="moments", smoothing=smoothing) for array in (image, lazy)
    )
    assert eager.settings["exact_root"] is True
    np.testing.assert_array_equal(parameters(eager), parameters(chunked))
    np.testing.assert_allclose(parameters(eager), parameters_from_samples(image.ravel()), rtol=1e-4)


def test_the_pass_reads_each_chunk_once_and_keeps_every_16_bit_value(rng):
    image, reads = rng.integers(0, 2**16, (3, 600, 600), np.uint16), []

    def counted(block, block_id=None):
        reads.append(block_id)
        return block

    lazy = da.from_array(image, chunks=(1, 250, 250)).map_blocks(counted, meta=image[:0, :0, :0])
    channels = Channels(1, (0,), np.zeros(1), np.array([-65535.0]), np.array([131070.0]))
    samples = full_histogram([Source.of(nm.Scan(lazy, "tyx"))], channels, silent)
    assert len(reads) == len(set(reads)) == lazy.npartitions
    np.testing.assert_array_equal(
        [samples.x[0], samples.weights], np.unique(image, return_counts=True)
    )


@pytest.mark.parametrize("how", ["mask", "padding", "nan"])
def test_excluded_and_hot_pixels_do_not_affect_the_moments(rng, how):
    image = rings(rng)[0].round()
    used = np.ones(image.shape, bool)
    used[:, :20] = False
    image[~used] = {"mask": 3000, "padding": 0, "nan": np.nan}[how]
    mask = used.copy() if how == "mask" else None
    image[50, 50::20], used[50, 50::20] = 65535, False
    result = nm.segment(da.from_array(image, chunks=70), method="moments", mask=mask)
    np.testing.assert_allclose(
        parameters(result.model), parameters_from_samples(image[used]), rtol=1e-6
    )
    assert not result.labels[:, :20].any().compute()


def test_the_spatial_prior_is_applied_on_top(rng):
    image, truth = rings(rng, noise=300)
    plain, smooth = (nm.segment(image, method="moments", smoothing=s) for s in (0, 1))
    assert np.mean(plain.labels == truth) < 0.9 < 0.97 < np.mean(smooth.labels == truth)


def test_several_images_are_pooled_and_the_record_is_saved(rng, tmp_path):
    images = [rings(rng, size)[0].round() for size in (100, 150)]
    model = nm.fit(images, method="moments")
    pooled = np.concatenate([image.ravel() for image in images])
    np.testing.assert_allclose(parameters(model), parameters_from_samples(pooled), rtol=1e-6)
    model.save(tmp_path / "model.json")
    assert nm.load_model(tmp_path / "model.json").settings["exact_root"] is True


def test_units_and_grey_stored_as_colour(rng):
    image = rings(rng)[0]
    labels = nm.segment(image, method="moments").labels
    for other in (image * 1e-6, (image / 500 + 3e4).astype("f4"), np.dstack([image] * 3)):
        assert np.mean(nm.segment(other, method="moments").labels == labels) > 0.995


def test_the_classes_can_be_counted(rng):
    model = nm.fit(rings(rng)[0], method="moments", classes="auto")
    np.testing.assert_allclose(model.means[:, 0], MEANS, atol=20)


def test_refusals(rng):
    with pytest.raises(ValueError, match=r"one channel, but there are 3.*classify_spectra"):
        nm.segment(rng.normal(size=(20, 20, 3)), method="moments")
    with pytest.raises(ValueError, match="at most 4 classes, not 5"):
        nm.segment(rng.normal(size=(20, 20)), method="moments", classes=5)
