import numpy as np
import pytest
from phantoms import agreement, disc, noisy, regions, speckled
from scipy import ndimage
from sklearn.mixture import GaussianMixture

import napari_mixtures as nm
from napari_mixtures.samples.ivus import pullback

TRUTH = regions((160, 160), size=14)


@pytest.mark.parametrize("channels", [1, 3])
def test_without_smoothing_it_is_scikit_learns_mixture(channels):
    truth = TRUTH[::2, ::2]
    image = np.dstack([noisy(truth, noise=12 + 4 * truth, seed=c) for c in range(channels)])
    result = nm.segment(image, axes="yxc", smoothing=0, family="gaussian")
    pixels = image.reshape(-1, channels)
    theirs = GaussianMixture(3, tol=1e-8, max_iter=1000, random_state=0).fit(pixels)
    expected = theirs.predict_proba(pixels).T[theirs.means_.sum(axis=1).argsort()]
    np.testing.assert_allclose(result.posteriors.reshape(3, -1), expected, atol=0.01)


@pytest.mark.parametrize("grain", [0, 0.8, 1.5])
@pytest.mark.parametrize("transform", [lambda x: x, np.log])
def test_regions_are_recovered_under_speckle(grain, transform):
    assert agreement(nm.segment(transform(speckled(TRUTH, grain=grain))).labels, TRUTH) > 0.92


def test_a_plain_mixture_has_the_weights_of_all_of_a_large_image():
    truth = np.kron(regions((128, 128), size=9), np.ones((12, 12), int))
    model = nm.fit(noisy(truth).astype(np.float32), smoothing=0)
    np.testing.assert_allclose(model.weights, 1 / 3, atol=0.004)


def test_auto_picks_the_family_of_the_noise(rng):
    impulses = np.where(
        rng.random(TRUTH.shape) < 0.05, 255 * rng.random(TRUTH.shape), noisy(TRUTH, noise=6)
    )
    images = (noisy(TRUTH), speckled(TRUTH), impulses)
    assert [nm.fit(image).family for image in images] == ["gaussian", "rayleigh", "student_t"]


@pytest.mark.parametrize("noise", [15, 45])
def test_a_small_class_neither_erodes_nor_swells(noise):
    truth = regions((256, 256), 2, size=20)
    truth[np.tile(disc(64, 8), (4, 4))] = 3
    labels = nm.segment(noisy(truth, noise=noise)).labels
    assert np.sum(labels == 3) == pytest.approx(np.sum(truth == 3), rel=0.12)


def test_a_thin_line_in_a_clean_image_survives():
    truth = regions((128, 128), 2, size=12)
    truth[::16] = 3
    assert agreement(nm.segment(noisy(truth, noise=6)).labels, truth) > 0.999


@pytest.mark.parametrize("size", [2, 3, 4, 6])
@pytest.mark.parametrize("noise", [1, 5])
def test_fine_regions_in_a_clean_image_are_not_taken_for_speckle(size, noise):
    truth = regions((256, 256), size=size)
    assert agreement(nm.segment(noisy(truth, (150, 200, 250), noise)).labels, truth) > 0.999


@pytest.mark.parametrize("noise", [0, 10])
@pytest.mark.parametrize("pattern", ["random", "grid", "stripes"])
def test_patterns_as_fine_as_noise_are_kept_if_their_classes_are_distinct(pattern, noise, rng):
    y, x = np.indices((128, 128))
    codes = {"random": rng.integers(3, size=x.shape), "grid": y // 4 + x // 4, "stripes": x // 3}
    truth = 1 + codes[pattern] % 3
    assert agreement(nm.segment(noisy(truth, noise=noise)).labels, truth) > 0.98


def test_more_smoothing_gives_shorter_borders():
    image = noisy(TRUTH, noise=50)
    model = nm.fit(image)
    results = (nm.segment(image, model, smoothing=s) for s in (0, 0.2, 1, 6))
    borders = [np.count_nonzero(np.diff(result.labels)) for result in results]
    assert borders == sorted(borders, reverse=True)


@pytest.mark.parametrize("method", ["em", "viterbi", "kmeans"])
@pytest.mark.parametrize("smoothing", [0, "auto"])
def test_every_method_segments(method, smoothing):
    result = nm.segment(noisy(TRUTH), method=method, smoothing=smoothing)
    assert agreement(result.labels, TRUTH) > (0.99 if smoothing else 0.96)
    assert len(result.model.trace) > 1


@pytest.mark.parametrize("kind", ["grey", "colour", "volume"])
def test_the_contextual_mixture_withstands_impulses(kind, rng):
    truth = regions((24, 48, 48), size=10) if kind == "volume" else TRUTH
    image = (
        np.dstack([noisy(truth, seed=c) for c in range(3)]) if kind == "colour" else noisy(truth)
    )
    hit = rng.random(image.shape) < 0.05
    image[hit] = rng.choice([0, 255], hit.sum())
    result = nm.segment(image, spatial="contextual")
    assert agreement(result.labels, truth) > 0.95
    assert result.model.density.components.params["dof"].tolist() == [1, 1, 1]


def test_the_sample_pullback():
    sample = pullback(frames=4)
    assert agreement(nm.segment(sample.scan).labels, sample.labels) > 0.985


def test_one_model_from_several_images():
    dark, bright = noisy(regions(classes=2)), noisy(regions((70, 110), 2), (120, 180))
    model = nm.fit([dark, bright])
    np.testing.assert_allclose(model.means[:, 0], [60, 120, 180], atol=2)
    assert agreement(nm.segment(bright, model).labels, 1 + regions((70, 110), 2)) > 0.99


def test_a_plain_mixture_takes_the_family_of_its_samples(rng):
    levels = np.repeat([10.0, 100], 2**15).reshape(256, 256)
    images = {
        "gaussian": rng.normal(levels, 10),
        "student_t": levels + 5 * rng.standard_t(2, levels.shape),
        "rayleigh": rng.rayleigh(levels),
    }
    for family, image in images.items():
        assert nm.fit(image, classes=2, smoothing=0).family == family


def test_a_bright_core_in_a_glow_is_not_labelled_as_background():
    y, x = np.indices((160, 160)) - 80.0
    radius, glow = np.hypot(y, x), 300 * np.exp(-np.hypot(3 * y, x + 45) / 25)
    channels = 20 + 20000 * np.exp(-((radius / 10) ** 4)) + glow, 670 + 4000 * np.exp(-radius / 3)
    noise = np.random.default_rng(1).normal(0, 10, (2, 160, 160))
    image = np.stack(channels) + ndimage.gaussian_filter(noise, (0, 0.6, 0.6))
    result = nm.segment(image, axes="cyx")
    assert (result.labels[radius < 10] > 1).all()
