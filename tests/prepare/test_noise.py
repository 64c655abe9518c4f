import numpy as np
import pytest
from phantoms import noisy, regions, speckled
from scipy import ndimage

import napari_mixtures as nm
from napari_mixtures.data.block import Block
from napari_mixtures.prepare.variogram import measure_noise

TRUTH = regions((256, 256), size=25)


def noise_of(image):
    values = image.astype(np.float32)[None, None, None]
    return measure_noise(Block(values, np.ones(values.shape[1:], bool), np.array([0.0, 1, 1])))


@pytest.mark.parametrize("grain", [1.0, 1.3, 1.6, (1.0, 3.0)])
@pytest.mark.parametrize("seed", range(3))
def test_log_compressed_speckle_is_noise_and_smooth_folds_are_not(grain, seed):
    assert noise_of(np.log(speckled(TRUTH, grain=grain, seed=seed))).share > 0.2
    folds = ndimage.gaussian_filter(50.0 * regions((256, 256), seed=seed, size=4), 1)
    assert noise_of(100 + folds + noisy(TRUTH, (0, 0, 0), 1)).share < 0.02


def test_added_white_noise():
    image = noisy(TRUTH, noise=25)
    noise = noise_of(image)
    assert noise.share == pytest.approx(25**2 / image.var(), rel=0.15)
    assert (noise.growth, max(noise.grain)) == (0, 0)


@pytest.mark.parametrize("grain", [(0.8, 0.8), (0.7, 2.0), (1.6, 0.8)])
def test_speckles_grain_along_each_axis(grain):
    noise = noise_of(speckled(TRUTH, grain=grain))
    assert noise.growth > 0.8
    np.testing.assert_allclose(noise.grain[1:], grain, rtol=0.35)


@pytest.mark.parametrize("photons", [2, 3, 4])
def test_the_zeros_among_a_few_photons_are_no_impulses(rng, photons):
    assert "impulses" not in nm.fit(rng.poisson(photons, (200, 200)), classes=2).decisions


def test_steps_of_the_rounding_error_are_no_noise(rng):
    image = noisy(TRUTH, noise=25).astype(np.float32)
    flat, rounded = image.copy(), image.copy()
    flat[:128] = 0
    rounded[:128] = 1e-21 * (1 + 1e-3 * rng.random((128, 256)))
    assert noise_of(rounded).share == pytest.approx(noise_of(flat).share, rel=1e-3)
