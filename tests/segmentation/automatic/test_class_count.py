from functools import cache

import dask.array as da
import numpy as np
import pytest
from phantoms import disc, nuclei
from scipy import ndimage
from skimage import data

import napari_mixtures as nm
from napari_mixtures.samples.brain import brain


@cache
def voronoi_labels(count, number=24, size=256):
    rng = np.random.default_rng(count)
    y, x = np.indices((size, size))
    distances = [np.hypot(y - cy, x - cx) for cy, cx in rng.uniform(0, size, (number, 2))]
    return np.argmin(distances, axis=0) % count


def noise(shape, grain=0):
    white = np.random.default_rng(7).normal(size=(2, *shape))
    return ndimage.gaussian_filter(white, (0, *[grain] * len(shape)))


def speckle(labels, grain=0):
    return 2.0**labels * np.hypot(*noise(labels.shape, grain))


def colours(labels):
    palette = np.array([[0, 0, 0], [4, 0, 1], [0, 4, 0], [1, 0, 4], [4, 4, 4], [0, 4, 4]])
    return palette[labels] + noise((*labels.shape, 3))[0]


def count_classes(image, **options):
    return len(nm.fit(image, classes="auto", **options).classes)


IMAGES = {
    "overlapping": lambda labels: 2 * labels + noise(labels.shape)[0],
    "blurred edges": lambda k: ndimage.gaussian_filter(20.0 * k, 1.5) + noise(k.shape)[0],
    "speckle": speckle,
    "correlated": lambda labels: speckle(labels, 1),
    "compressed": lambda k: (40 * np.log(speckle(k, 1)) + 130).clip(0, 255).astype(np.uint8),
    "counts": lambda labels: np.random.default_rng(0).poisson(2 * (1 + labels) ** 2),
    "colour": colours,
    "clean": lambda labels: (40 * labels).astype(np.uint8),
}


@pytest.mark.parametrize("kind", IMAGES)
@pytest.mark.parametrize("count", [2, 4, 6])
def test_the_true_count_is_found(kind, count):
    assert count_classes(IMAGES[kind](voronoi_labels(count)), padding=None) == count


def test_a_large_lazy_image_with_correlated_speckle():
    labels = voronoi_labels(5).repeat(6, axis=0).repeat(6, axis=1)
    assert count_classes(da.from_array(speckle(labels, 1.5), 512)) == 5


def test_small_classes_count():
    labels = np.zeros((256, 256), int)
    labels[30:56, 30:56], labels[150:176, 100:126] = 1, 2
    assert count_classes(4 * labels + noise(labels.shape)[0]) == 3


def test_a_volume():
    labels = np.broadcast_to(voronoi_labels(4, size=96), (12, 96, 96))
    assert count_classes(2 * labels + noise(labels.shape)[0]) == 4


def test_pixels_with_no_layout_are_counted_by_their_histogram():
    labels = np.random.default_rng(0).integers(5, size=(200, 200))
    result = nm.segment(6 * labels + noise(labels.shape)[0], classes="auto", smoothing=0)
    assert np.mean(result.labels == labels + 1) > 0.99


def test_noise_alone_is_one_class():
    assert nm.segment(speckle(np.zeros((200, 200)), 1.5), classes="auto").labels.max() == 1


def test_a_saturated_class_is_not_two():
    labels = voronoi_labels(3)
    assert count_classes((60 + 90 * labels + 15 * noise(labels.shape)[0]).clip(0, 255).round()) == 3


@pytest.mark.parametrize("name", ["camera", "astronaut", "coffee", "brick", "gravel", "cell"])
def test_a_photograph_gets_three_classes(name):
    assert count_classes(getattr(data, name)()) == 3


def test_dark_objects_on_a_background_are_two_classes():
    assert count_classes(255 - nuclei()[0]) == count_classes(data.text()) == 2


def test_a_body_is_one_class_only_if_it_is_even():
    folds = ndimage.gaussian_filter(noise((200, 200))[0], 3)
    for depth, count in [(25, 4), (5, 2)]:
        image = disc(200, 80) * (150 + depth * folds / folds.std()) + noise((200, 200))[1]
        assert count_classes(image) == count


def test_a_slope_that_noise_does_not_explain_has_no_peaks():
    assert (
        count_classes(
            40 * noise((256, 256), 14)[0] / noise((256, 256), 14)[0].std()
            + speckle(voronoi_labels(1), 1.5) * 60
        )
        == 3
    )


@pytest.mark.parametrize("mean", [0.5, 4])
def test_rounding_makes_no_peaks(mean):
    assert count_classes(np.random.default_rng(0).poisson(mean, (200, 200))) == 1


@pytest.mark.parametrize("shape", [(1, 300), (2, 2), (5, 5, 3)])
def test_tiny_and_thin_images(shape):
    assert 1 <= count_classes(noise(shape)[0]) <= 8


def test_a_counted_fit_equals_one_that_is_given_the_count():
    image = speckle(voronoi_labels(4))
    counted, told = (nm.segment(image, classes=classes) for classes in ("auto", 4))
    np.testing.assert_array_equal(counted.labels, told.labels)
    assert counted.model.settings == {**told.model.settings, "classes": "auto"}


def test_classes_are_counted_for_the_method_of_moments():
    assert count_classes(4 * voronoi_labels(3) + noise((256, 256))[0], method="moments") == 3


def test_another_word_is_refused():
    with pytest.raises(ValueError, match=r"'many'.*'auto'"):
        nm.fit(speckle(voronoi_labels(2)), classes="many")


def test_a_small_black_gap_is_no_class_unless_every_class_is_as_flat():
    labels, kept = 1 + voronoi_labels(3), np.hypot(*(np.indices((256, 256)) - 128)) > 20
    assert count_classes((50 * labels + 5 * noise(labels.shape)[0]) * kept) == 3
    assert count_classes(50 * labels * kept, padding=None) == 4


@pytest.mark.parametrize("channels", [[0], [0, 1]])
def test_thin_classes_count_beside_one_that_is_thick(channels):
    assert len(nm.fit(brain().scan, classes="auto", channels=channels).classes) == 3


def test_thin_structures_of_any_brightness_are_more_than_one_class():
    ripples = np.sin(np.arange(256) / 1.5) * np.linspace(20, 90, 256)[:, None]
    assert count_classes(100 + ripples * (np.arange(256) > 110) + noise((256, 256))) > 1
