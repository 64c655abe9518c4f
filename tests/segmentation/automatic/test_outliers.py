"""Which pixels are outliers, and when they get a class."""

import numpy as np
import pytest
from phantoms import dice
from scipy import ndimage
from skimage import data

import napari_mixtures as nm
from napari_mixtures.data.block import Block
from napari_mixtures.data.noise import Noise
from napari_mixtures.segmentation.automatic.outliers import without_outliers


def test_values_below_the_noise_models_origin_are_not_outliers(rng):
    # Background subtraction leaves many values below the origin of the photon noise.
    values = rng.normal(0.5, 0.6, (1, 1, 1, 64, 64)).astype(np.float32)
    values[..., :2, :2] = 500
    block = Block(values, np.ones(values.shape[1:], bool), np.array([0.0, 1, 1]))
    inliers, has_outliers = without_outliers(block, Noise(growth=0.5, origin=0, knee=0.05))
    assert has_outliers
    assert np.mean(values < 0) > 0.15
    assert inliers.valid[values[0] < 0].mean() > 0.99
    assert not inliers.valid[..., :2, :2].any()


@pytest.mark.parametrize(("name", "noise"), [("gravel", 0), ("coffee", 25)])
def test_debris_takes_no_class_from_a_textured_picture(rng, name, noise):
    image = rng.normal(getattr(data, name)()[:256, :256], noise)
    debris = ndimage.binary_dilation(rng.random((256, 256)) < 3e-4, np.ones((3, 3)))
    dirty = image.copy()
    dirty[debris] = 900
    labels = nm.segment(dirty).labels
    assert min(np.mean(labels == k) for k in (1, 2, 3)) > 20 * debris.mean()


def test_points_on_a_steep_ramp_are_a_class(rng):
    points = rng.random((256, 256)) < 0.001
    image = rng.normal(100 + np.linspace(-4, 4, 256), 1, points.shape) + 30 * points
    assert dice(nm.segment(image, classes=2).labels == 2, points) > 0.97


def test_two_small_classes_that_only_smoothing_reveals_are_found(rng):
    truth = np.ones((256, 256), int)
    truth[30:56, 30:56], truth[150:176, 100:126] = 2, 3
    labels = nm.segment(rng.normal(4.0 * truth)).labels
    assert min(dice(labels == k, truth == k) for k in (2, 3)) > 0.9
