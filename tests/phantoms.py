"""Images with a known answer, for the tests."""

import numpy as np
from scipy import ndimage


def regions(shape=(96, 96), classes=3, seed=0, size=6):
    """Smooth random regions of equal area, numbered from 1."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), size)
    return 1 + np.digitize(field, np.quantile(field, np.arange(1, classes) / classes))


def noisy(truth, means=(60, 120, 180), noise=15, seed=0):
    """Each class's mean plus Gaussian noise of deviation `noise`, for labels from 1."""
    return np.random.default_rng(seed).normal(np.array(means, float)[truth - 1], noise)


def speckled(truth, means=(12, 36, 108), grain=0.0, seed=0):
    """Rayleigh speckle with a mean of 1, times each class's mean."""
    field = np.random.default_rng(seed).normal(size=(2, *truth.shape))
    amplitude = np.hypot(*ndimage.gaussian_filter(field, (0, *np.broadcast_to(grain, truth.ndim))))
    return np.array(means, float)[truth - 1] * amplitude / amplitude.mean()


def disc(size, radius):
    """A boolean image of `size` x `size` pixels with a centred disc."""
    return np.hypot(*(np.indices((size, size)) - (size - 1) / 2)) < radius


def agreement(labels, truth):
    """The share of pixels whose label is the true one."""
    return np.mean(np.asarray(labels) == truth)


def textured(zoom=1, seed=0, size=96):
    """Two halves of equal brightness, fine on the left and coarse on the right, with strokes."""
    field = np.random.default_rng(seed).normal(size=(size, size))
    fine, coarse = (ndimage.gaussian_filter(field, width) for width in (1.2, 3))
    truth = 1 + (np.indices(field.shape)[1] >= size // 2)
    image = 100 + 20 * np.where(truth == 1, fine / fine.std(), coarse / coarse.std())
    strokes = np.zeros(truth.shape, np.uint8)
    strokes[8:-8, size // 4 - 9 : size // 4 + 9 : 4] = 1
    strokes[8:-8, -size // 4 - 9 : -size // 4 + 9 : 4] = 2
    enlarged = (ndimage.zoom(labels, zoom, order=0) for labels in (truth, strokes))
    return ndimage.zoom(image, zoom), *enlarged


def dice(a, b):
    """The Dice coefficient of two boolean arrays."""
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def nuclei(size=300, spread=0.5, haze=0, seed=0):
    """Blurred discs whose brightnesses differ by a log-normal `spread`, and where they are."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((size, size))
    heights = np.zeros((size, size))
    for centre in np.mgrid[18:size:36, 18:size:36].reshape(2, -1).T:
        cy, cx = centre + rng.uniform(-6, 6, 2)
        heights[np.hypot(y - cy, x - cx) < rng.uniform(7, 10)] = rng.lognormal(np.log(60), spread)
    fog = ndimage.gaussian_filter(rng.normal(size=heights.shape), 30)
    light = 20 + ndimage.gaussian_filter(heights, 1) + haze * (fog - fog.min()) / np.ptp(fog)
    return rng.normal(light, 2), heights > 0
