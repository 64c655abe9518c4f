"""Each kernel against a plain statement of it."""

import numpy as np
import pytest
from scipy import ndimage, special, stats

from napari_mixtures.data.block import Block
from napari_mixtures.engine.kernels import box_taps, gaussian_taps, local_mean, smooth, softmax
from napari_mixtures.mixture.density import Density
from napari_mixtures.mixture.families import Gaussian, StudentT
from napari_mixtures.model.detail import detail
from napari_mixtures.priors import contextual

FLAT = np.array([0.0, 1, 1])


@pytest.mark.parametrize("shape", [(2, 5, 17, 33), (1, 1, 2, 3), (3, 2, 40, 1)])
@pytest.mark.parametrize("taps", [gaussian_taps((0.8, 2, 1.3)), box_taps((0, 3, 1))])
def test_smooth(shape, taps, rng):
    expected = planes = rng.random(shape, np.float32)
    for axis, half in enumerate(taps, 1):
        expected = ndimage.correlate1d(expected, np.r_[half[:0:-1], half], axis, mode="constant")
    np.testing.assert_allclose(smooth(planes, taps), expected, atol=1e-6)


def test_softmax(rng):
    energy, extra = rng.normal(0, 8, (2, 4, 1, 50, 51)).astype(np.float32)
    valid = rng.random((1, 50, 51)) > 0.2
    expected = special.softmax(energy + extra, axis=0) * valid
    np.testing.assert_allclose(softmax(energy, valid, extra), expected, atol=1e-5)


def test_squared_distances(rng):
    x, means, roots = (
        rng.normal(size=(4, 1100)),
        rng.normal(size=(2, 4)),
        rng.normal(size=(2, 4, 9)),
    )
    covariances = roots @ roots.swapaxes(1, 2)
    centred = x - means[..., None]
    expected = np.sum(centred * np.linalg.solve(covariances, centred), axis=1)
    np.testing.assert_allclose(Gaussian(means, covariances).squared_distances(x), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("channels", "dof"), [(2, 4), (5, 4), (13, 1), (3, 2.5)])
def test_a_students_t_mixture(channels, dof, dtype, rng):
    x = rng.normal(size=(channels, 1100)) * np.geomspace(1, 1e6, 1100)
    means, roots = rng.normal(size=(3, channels)), rng.normal(size=(3, channels, 20))
    scatters, weights = roots @ roots.swapaxes(1, 2), np.array([0.7, 0.3, 1e-9])
    each = [
        stats.multivariate_t(*component, dof).logpdf(x.T)
        for component in zip(means, scatters, strict=True)
    ]
    found = Density(StudentT(means, scatters, np.full(3, dof)), weights).log_mixture(
        x.astype(dtype)
    )
    assert found.dtype == dtype
    np.testing.assert_allclose(found, special.logsumexp(each, 0, weights[:, None]), rtol=1e-5)


def test_contextual_proportions_are_sums_of_neighbours_gaussians(rng):
    values = rng.normal(0, 2, (1, 1, 4, 9, 8)).astype(np.float32)
    valid = rng.random(values.shape[1:]) > 0.1
    density = Density(Gaussian(np.array([[-1.0], [2]]), np.array([[[1.0]], [[2]]])), np.ones(2) / 2)
    pdfs = (
        np.array([stats.norm(-1, 1).pdf(values[0]), stats.norm(2, 2**0.5).pdf(values[0])]) * valid
    )
    sums = ndimage.uniform_filter(pdfs, (1, 1, 3, 3, 3), mode="constant")
    found = contextual.log_proportions(density, Block(values, valid, np.ones(3)))
    np.testing.assert_allclose(np.exp(found), sums / sums.sum(axis=0), atol=1e-5)
    far = contextual.log_proportions(density, Block(values + 1e4, valid, np.ones(3)))
    assert np.isfinite(far).all()


def test_the_vote_takes_only_a_pixel_whose_neighbours_all_agree():
    labels = np.zeros((1, 1, 7, 12), int)
    labels[..., 2, 2] = labels[..., 3, 7:9] = 1
    posteriors = np.where(labels == np.arange(2).reshape(2, 1, 1, 1, 1), 0.9, 0.1).astype(
        np.float32
    )
    voted = contextual.vote(posteriors, Block(posteriors[:1], labels >= 0, FLAT))
    labels[..., 2, 2] = 0
    np.testing.assert_array_equal(voted.argmax(axis=0), labels)
    np.testing.assert_allclose(voted.sum(axis=0), 1, atol=1e-6)


@pytest.mark.parametrize("axis", [1, 2, 3])
def test_detail_is_1_on_an_ideal_edge_and_0_off_it(axis):
    side = np.indices((1, 16, 16, 16))[axis] >= 8
    found = np.moveaxis(detail(np.array([side, ~side], np.float32), np.ones(3)), axis, 0)
    np.testing.assert_allclose(found[7:9], 1, atol=1e-5)
    np.testing.assert_allclose(found[[0, 3, 12, 15]], 0, atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1, 50, 7), (2, 9, 30, 41)])
def test_a_local_mean_has_the_same_bits_where_all_is_valid(rng, shape):
    planes, valid = rng.random((2, *shape), np.float32), np.ones(shape, bool)
    taps = gaussian_taps((1, 3, 4))
    expected = smooth(planes, taps) / smooth(valid, taps)
    assert np.array_equal(local_mean(planes, valid, taps), expected)
