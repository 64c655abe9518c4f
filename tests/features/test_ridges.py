"""The Hessian's eigenvalues beside scikit-image's, and painting with them in a volume."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from skimage import feature

import napari_mixtures as nm
from napari_mixtures.data.block import Block
from napari_mixtures.features.ridges import MIN_SIGMA, Ridges


@pytest.mark.parametrize("shape", [(1, 90, 90), (40, 40, 40)])
def test_the_eigenvalues_rank_pixels_as_those_of_scikit_image(rng, shape):
    volume, scale = shape[0] > 1, 1
    image = ndimage.gaussian_filter(rng.normal(size=shape), 2).astype(np.float32)
    block = Block(image[None, None], np.ones((1, *shape), bool), np.array([volume, 1.0, 1.0]))
    planes = Ridges(float(image.std()), ((1.0,),), (0.0,), volume)(block).values
    first = 3 + scale * (4 + volume) + 2
    inside = (slice(10, -10),) * (2 + volume)
    ours = np.sort(planes[first : first + 2 + volume].squeeze(), axis=0)[::-1]
    hessian = feature.hessian_matrix(image.squeeze(), MIN_SIGMA * 2, use_gaussian_derivatives=False)
    for eigenvalue, expected in zip(ours, feature.hessian_matrix_eigvals(hessian), strict=True):
        ranks = [plane[inside].ravel().argsort().argsort() for plane in (eigenvalue, expected)]
        assert np.corrcoef(ranks)[0, 1] > 0.98


@pytest.mark.parametrize("depth, volume", [(1, False), (3, False), (1, True), (7, True)])
def test_points_and_bands_are_those_of_the_whole_slice(rng, depth, volume, monkeypatch):
    values = rng.normal(size=(2, 2, depth, 40, 50)).astype(np.float32)
    block = Block(values, values[0] > -2, np.array([depth > 1, 1.0, 0.5]))
    ridges = Ridges(1.0, ((1.0, 0.0), (0.5, 0.5)), (0.0, 0.1), volume)
    planes = ridges.by_slice(block, slice(3, 40), slice(0, 45))(depth - 1)
    t, y, x = np.indices((2, 37, 45)).reshape(3, -1)
    expected = ridges(block).values[:, t, depth - 1, y + 3, x]
    assert np.array_equal(planes.at(t, y, x), expected)
    monkeypatch.setattr("napari_mixtures.features.base.BAND_PIXELS", 500)
    banded = np.zeros((len(expected), 2, 37, 45), np.float32)
    for (frames, rows), band in planes.bands():
        banded[:, frames, rows] += band.values
    assert np.array_equal(banded.reshape(expected.shape), expected)


def test_tubes_are_told_from_sheets_of_their_brightness_whatever_the_chunks(rng):
    z, y, x = np.indices((24, 96, 96))
    tubes = np.hypot(z % 12 - 6, y % 16 - 8) < 2.2
    tubes[..., 44:] = False
    sheets = (np.abs(y % 16 - 8) < 2) & (x > 52)
    image = rng.normal(100 + 50 * (tubes | sheets), 5).astype(np.float32)
    strokes = (1 + tubes) * (z == 6) * (x % 12 == 5)
    result = nm.segment(image, scribbles=strokes)
    assert np.mean(result.labels[tubes] == 2) > 0.75
    assert np.mean(result.labels[sheets] == 2) < 0.1
    lazy = nm.segment(da.from_array(image, (5, 40, 50)), scribbles=strokes)
    assert np.array_equal(lazy.posteriors.compute(), result.posteriors)
