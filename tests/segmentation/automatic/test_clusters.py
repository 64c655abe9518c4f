"""How classes are found in several channels, and when one channel is used alone."""

import numpy as np
import pytest
from phantoms import agreement, dice, disc, noisy, regions
from scipy import ndimage
from skimage import data

import napari_mixtures as nm

TRUTH = regions((128, 128), size=8)
ASTRONAUT = data.astronaut()[::2, ::2]


def test_a_picture_keeps_its_colours_in_any_type():
    assert agreement(nm.segment(ASTRONAUT / 255).labels, nm.segment(ASTRONAUT).labels) > 0.99


def test_a_continuum_is_cut_into_its_main_parts_and_not_at_its_tails():
    assert nm.fit(data.chelsea()[::2, ::2]).weights.min() > 0.15


def test_a_noisy_photograph_is_fitted_on_smoothed_pixels_reproducibly(rng):
    image = rng.normal(data.coffee()[::2, ::2], 25).clip(0, 255).astype(np.uint8)
    results = [nm.segment(variant) for variant in (image, image[::-1], image[3:, 2:])]
    assert results[0].model.features.name == "averaged"
    fractions = [np.bincount(result.labels.ravel()) / result.labels.size for result in results]
    assert np.ptp(fractions, axis=0).max() < 0.02


def test_grey_with_a_few_coloured_marks_is_grey():
    grey = noisy(TRUTH).clip(0, 255).astype(np.uint8)
    marked = np.dstack([grey] * 3)
    marked[disc(128, 22), 0] = 255
    np.testing.assert_array_equal(nm.segment(marked).labels, nm.segment(grey).labels)


def test_faint_blocks_of_colour_do_not_decide_a_grey_pixels_class(rng):
    grey = ndimage.gaussian_filter(rng.normal(size=(160, 160)), 2)
    image = np.dstack([120 + 45 * grey / grey.std()] * 3)
    image[:40] = rng.normal((150, 20, 20), 4, (40, 160, 3))
    tinted = image.copy()
    tinted[96:112, :, 0] += 4
    plain, blocky = (
        nm.segment(variant.clip(0, 255).astype(np.uint8)).labels for variant in (image, tinted)
    )
    model = nm.fit(image.clip(0, 255).astype(np.uint8))
    assert agreement(blocky[96:112], plain[96:112]) > 0.9
    assert agreement(nm.segment(tinted.clip(0, 255), model).labels[96:112], plain[96:112]) > 0.9


def test_the_order_of_classes_does_not_depend_on_a_channels_unit():
    planes = np.stack([noisy(TRUTH, (60, 120, 180), 8), noisy(TRUTH, (90, 200, 60), 8, seed=1)])
    both = (nm.segment(planes * scale, axes="cyx").labels for scale in (1, [[[1]], [[1000]]]))
    assert agreement(*both) > 0.999


def test_two_noisy_views_of_the_same_classes_are_both_used():
    planes = np.stack([noisy(TRUTH, noise=25, seed=seed) for seed in range(2)])
    assert nm.fit(planes, axes="cyx").channels.used == (0, 1)


def test_classes_that_only_two_channels_together_show_keep_both():
    first = ndimage.gaussian_filter(noisy(TRUTH, (60, 60, 180), 0), 1) + noisy(TRUTH, (0, 0, 0), 4)
    planes = np.stack([first, noisy(TRUTH, (60, 180, 60), 25, seed=1)])
    np.testing.assert_allclose(nm.fit(planes, axes="cyx").weights, 1 / 3, atol=0.04)


def test_every_band_of_a_spectrum_is_used():
    bands = np.concatenate([data.chelsea()[::2, ::2], data.chelsea()[::2, ::2, :2] ** 0.5], axis=2)
    assert len(nm.fit(np.moveaxis(bands, -1, 0), axes="cyx").channels.used) == 5


def test_a_small_class_far_from_the_rest_is_no_debris_if_it_merges_none():
    truth = np.where(disc(128, 8), 3, regions((128, 128), 2, size=8))
    image = np.dstack([noisy(truth, (60, 120, 900), seed=seed) for seed in range(3)])
    assert dice(nm.segment(image).labels == 3, truth == 3) > 0.95


def test_noise_is_not_cut_in_place_of_a_faint_class(rng):
    truth = np.where(disc(128, 20), 2, 1)
    image = np.dstack([noisy(truth, (100, 110), 25, seed) for seed in range(3)])
    assert agreement(nm.segment(image, classes=2).labels, truth) > 0.9


@pytest.mark.parametrize("kind", ["colours", "levels"])
def test_colours_as_fine_as_noise_are_kept(rng, kind):
    truth = rng.integers(3, size=(96, 96))
    palette = {
        "colours": [[40, 60, 60], [70, 100, 50], [100, 60, 110]],
        "levels": [[40] * 3, [110] * 3, [180] * 3],
    }
    image = rng.normal(np.array(palette[kind])[truth], 10)
    assert agreement(nm.segment(image).labels, truth + 1) > 0.97
