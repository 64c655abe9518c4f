"""Where one channel's thresholds fall, with objects, spots, debris and uneven backgrounds."""

import numpy as np
import pytest
from phantoms import agreement, dice, disc, noisy, nuclei, regions, speckled
from scipy import ndimage
from skimage import data, filters

import napari_mixtures as nm


def scattered_discs(count, height, spread=0.3, size=256, seed=0):
    rng, (y, x), heights = (
        np.random.default_rng(seed),
        np.indices((size,) * 2),
        np.zeros((size,) * 2),
    )
    for cy, cx in rng.uniform(12, size - 12, (count, 2)):
        heights[np.hypot(y - cy, x - cx) < 8] = rng.lognormal(np.log(height), spread)
    return heights


@pytest.mark.parametrize("count", [2, 4, 8])
def test_a_few_very_bright_nuclei_are_not_debris_and_keep_their_size(rng, count):
    heights = scattered_discs(count, 600)
    glow = ndimage.gaussian_filter(heights, 1) + 0.1 * ndimage.gaussian_filter(heights, 10)
    assert dice(nm.segment(rng.poisson(30 + glow), classes=2).labels == 2, heights > 0) > 0.85


def test_a_few_far_brighter_nuclei_leave_the_others_their_class(rng):
    heights = scattered_discs(70, 200, spread=0.5)
    heights[:14, :14] = 3000
    image = rng.poisson(30 + ndimage.gaussian_filter(heights, 1))
    assert dice(nm.segment(image, classes=2).labels == 2, heights > 0) > 0.9


def test_the_brightest_nuclei_do_not_raise_the_threshold_over_the_dimmest():
    image, inside = nuclei(spread=0.8)
    peer = dice(image > filters.threshold_li(image), inside)
    assert dice(nm.segment(image, classes=2).labels == 2, inside) > peer


def test_a_bright_tail_does_not_make_a_background_of_a_small_dark_class():
    assert nm.fit(data.moon()).weights.argmax() == 1


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("channels", [1, 2])
def test_a_few_blurred_spots_are_a_class(rng, width, channels):
    points = np.zeros((256, 256))
    points[16::48, 16::48] = 2 * np.pi * width**2
    image = rng.normal(50 + 60 * ndimage.gaussian_filter(points, width), 3, (channels, 256, 256))
    labels = nm.segment(image, axes="cyx", classes="auto").labels
    assert (labels.max(), ndimage.label(labels == 2)[1]) == (2, 25)


def test_a_small_class_just_beyond_the_bulk_is_found(rng):
    small = disc(200, 11)
    assert dice(nm.segment(rng.normal(4.0 * small), classes=2).labels == 2, small) > 0.9


def test_specks_distort_no_class(rng):
    truth = regions((160, 160), size=8)
    specks = ndimage.binary_dilation(rng.random(truth.shape) < 1e-3, np.ones((2, 2)))
    model = nm.fit(noisy(truth, noise=25) + 600 * specks, family="gaussian", partial_volume=False)
    deviations = np.sqrt(model.density.components.covariances.ravel())
    np.testing.assert_allclose(deviations[:2], 25, rtol=0.1)


def test_zeros_above_the_lowest_value_join_the_darkest_class(rng):
    truth = regions((160, 160), size=12)
    image = noisy(truth, (120, 170, 220), 22) * ~disc(160, 12)
    image[::40, ::40] = -5
    labels = nm.segment(image, mask=np.ones(truth.shape)).labels
    assert agreement(labels[image > 0], truth[image > 0]) > 0.95


@pytest.mark.parametrize("transform", [lambda x: x, np.log])
def test_speckle_gets_no_partial_volume_components(transform):
    assert not nm.fit(transform(speckled(regions((160, 160), size=5), grain=1.5))).has_blends


def test_partial_volume_labels_change_at_the_fitted_thresholds(rng):
    truth = np.where(regions((200, 200), 10, size=4) == 1, 1, 2)
    model = nm.fit(
        rng.normal(ndimage.gaussian_filter(100.0 * truth, 0.7), 16), classes=2, partial_volume=True
    )
    ramp = np.tile(np.linspace(100, 200, 101), (4, 1))
    labels = nm.segment(ramp, model, smoothing=0, illumination=False).labels
    assert np.argmax(labels[0] == 2) == pytest.approx(53, abs=4)


def test_one_tissue_in_speckle_or_under_a_ramp_is_unsure(rng):
    ramp = rng.normal(np.linspace(0, 4, 160), 1, (160, 160))
    for image in (speckled(np.ones((160, 160), int), grain=1), ramp):
        assert "hardly differ" in nm.segment(image, classes=2, illumination=False).unsure


def test_a_fit_is_unsure_if_another_start_cuts_elsewhere():
    assert "Another start" in nm.fit(data.coffee(), classes=6).decisions["unsure"].evidence


@pytest.mark.parametrize("seed", range(3))
def test_the_background_is_subtracted_under_skewed_noise(seed):
    image, inside = nuclei(spread=0.2, haze=60, seed=seed)
    image += np.random.default_rng(seed).gamma(2, 3, image.shape)
    result = nm.segment(image, classes=2, partial_volume=False)
    assert result.model.features.share > 0.5
    assert dice(result.labels == 2, inside) > max(
        0.85, dice(image > filters.threshold_li(image), inside)
    )


def test_a_tissue_under_nuclei_is_not_subtracted(rng):
    image, inside = nuclei(spread=0.05)
    tissue = regions(image.shape, 2, size=25) == 2
    labels = nm.segment(image + 25 * tissue, illumination=False).labels
    assert dice(labels == 2, tissue & ~inside) > 0.85
