import numpy as np
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture

import napari_mixtures as nm
from napari_mixtures.mixture.moments import gaussian_moments
from napari_mixtures.samples.polar import MATERIALS

# Weldon's 1,000 crabs in 29 bins, as fitted by Pearson in 1894.
CRABS = [1, 3, 5, 2, 7, 10, 13, 19, 20, 25, 40, 31, 60, 62, 54, 74, 84, 86, 96, 85, 75, 47, 43, 24]
CRABS += [19, 9, 5, 0, 1]
PAPER = ((32, 40, 62), (1.6, 2, 0.8))
WEIGHTS = {
    "Ice": (0.72, 0.03, 0.25),
    "Snow": (0.505, 0.01, 0.485),
    "Water": (0.33, 0.34, 0.33),
    "Land": (0.28, 0.39, 0.33),
}


def draw(rng, means, deviations, counts=4000):
    counts = np.broadcast_to(counts, len(means))
    return [rng.normal(*component) for component in zip(means, deviations, counts, strict=True)]


def parameters(mixture):
    return mixture.means_[:, 0], np.sqrt(mixture.covariances_[:, 0, 0])


def moments(count):
    return nm.Mixture(count, method="moments")


@pytest.mark.parametrize("ends", [(), ((0.9, 1),), ((-1.0, -1), (1.3, 1))])
def test_moments_and_slopes_agree_with_scipy(ends):
    mean, variance, h = np.array([-0.4, 1.0]), np.array([0.3, 1.4]), 1e-6
    values, by_mean, by_variance = gaussian_moments(mean, variance, 8, ends)
    places = {side: place for place, side in ends}
    x = np.linspace(-14, 14, 200_001)
    powers = x.clip(places.get(-1), places.get(1)) ** np.arange(1, 9)[:, None]
    expected = powers @ stats.norm.pdf(x[:, None], mean, np.sqrt(variance)) * (x[1] - x[0])
    np.testing.assert_allclose(values, expected, rtol=1e-5)
    for slopes, (dm, dv) in ((by_mean, (h, 0)), (by_variance, (0, h))):
        moved = gaussian_moments(mean + dm, variance + dv, 8, ends)[0]
        np.testing.assert_allclose(slopes, (moved - values) / h, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("scale", [1, 1e-3])
@pytest.mark.parametrize("seed", range(3))
def test_pearsons_crabs(seed, scale):
    mixture = nm.Mixture(2, method="moments", seed=seed)
    mixture.fit(np.arange(1, 30), sample_weight=np.multiply(CRABS, scale))
    means, deviations = parameters(mixture)
    assert mixture.exact_ and mixture.converged_
    np.testing.assert_allclose(mixture.weights_, [0.42406, 0.57594], atol=1e-5)
    np.testing.assert_allclose(means - 16.799, [-3.40099, 2.50411], atol=1e-5)
    np.testing.assert_allclose(deviations, [4.51164, 3.10942], atol=1e-5)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 3e4)])
def test_the_papers_mixture_in_any_units(rng, scale, offset):
    mixture = moments(3).fit(np.concatenate(draw(rng, *PAPER)) * scale + offset)
    means, deviations = parameters(mixture)
    assert mixture.exact_
    np.testing.assert_allclose([(means - offset) / scale, deviations / scale], PAPER, atol=0.12)
    np.testing.assert_allclose(mixture.weights_, 1 / 3, atol=0.01)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("seed", range(3))
def test_a_root_has_the_samples_moments(count, seed):
    rng = np.random.default_rng(seed)
    truth = np.cumsum(rng.uniform(5, 8, count)), rng.uniform(0.7, 1.3, count)
    x = np.concatenate(draw(rng, *truth, rng.integers(2000, 6000, count)))
    mixture = moments(count).fit(x)
    assert mixture.exact_ and (np.diff(mixture.trace_) < 0).all()
    for order in range(1, 3 * count):
        component_moments = [
            stats.norm(*component).moment(order)
            for component in zip(*parameters(mixture), strict=True)
        ]
        assert mixture.weights_ @ component_moments == pytest.approx(np.mean(x**order), rel=1e-8)
    np.testing.assert_allclose(parameters(mixture), truth, atol=0.3)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", MATERIALS)
def test_materials_from_band_starts(rng, name, weighted):
    truth, good = np.array(MATERIALS[name]), 0
    for _ in range(10):
        counts = rng.multinomial(10_000, WEIGHTS[name]) if weighted else 10_000
        errors = parameters(moments(3).fit_bands(*draw(rng, *truth, counts))) - truth
        good += np.sqrt(np.mean(errors**2)) <= truth[1].mean() / 10
    assert good >= 9


def test_overlapping_bands_fall_back_and_say_so(rng):
    bands = draw(rng, *MATERIALS["Snow"])
    mixture = moments(3).fit_bands(*bands)
    assert mixture.exact_ is False and mixture.converged_
    assert mixture.trace_[-1] < mixture.trace_[0]
    np.testing.assert_allclose(mixture.weights_, 1 / 3, atol=0.01)
    assert nm.Mixture(3).fit(bands[0][:50]).exact_ is None


@pytest.mark.parametrize("method", ["moments", "em"])
def test_components_stay_in_the_bands_order(rng, method):
    bands = draw(rng, (62, 32, 40), (0.8, 1.6, 2))
    mixture = nm.Mixture(3, method=method).fit_bands(*bands)
    np.testing.assert_allclose(mixture.means_[:, 0], (62, 32, 40), atol=0.15)


def test_clipped_values_count_as_that_or_more(rng):
    truth = (60, 160, 250), (20, 20, 20)
    mixture = moments(3).fit(np.concatenate(draw(rng, *truth, 20_000)).round().clip(0, 255))
    np.testing.assert_allclose(parameters(mixture), truth, atol=1.5)


@pytest.mark.parametrize("values", [[0, 1], [1, 5, 6], [0, 1, 2, 1000]])
def test_a_value_for_each_component(values):
    mixture = moments(len(values)).fit(np.repeat(values, 10))
    assert mixture.predict(values).tolist() == list(range(len(values)))


@pytest.mark.parametrize("seed", range(6))
def test_samples_that_are_no_mixture_still_give_a_density(seed):
    rng = np.random.default_rng(seed)
    x = [rng.standard_cauchy, rng.random, rng.standard_exponential][seed % 3]([12, 900][seed % 2])
    mixture = moments(2 + seed % 3).fit(x)
    assert np.isfinite(mixture.score(x)) and mixture.weights_.sum() == pytest.approx(1)


def test_as_the_start_of_em(rng):
    x = np.concatenate(draw(rng, *PAPER))
    peer = GaussianMixture(3, tol=1e-9, means_init=np.c_[list(PAPER[0])]).fit(x[:, None])
    np.testing.assert_allclose(nm.Mixture(3, start="moments").fit(x).means_, peer.means_, atol=2e-3)
    gamma = nm.Mixture(3, family="gamma", start="moments").fit(x)
    np.testing.assert_allclose(gamma.means_, peer.means_, atol=0.1)
    given = nm.Mixture(3, method="moments", start=[30, 42, 60]).fit(x)
    np.testing.assert_allclose(given.means_, moments(3).fit(x).means_, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: moments(5), "at most 4"),
        (lambda x: nm.Mixture(5, start="moments"), "at most 4"),
        (lambda x: nm.Mixture(2, start="bands"), "start='bands'"),
        (lambda x: moments(3).fit(x), "one channel, but there are 3"),
        (lambda x: moments(3).fit_bands(x), r"\*pixels.T"),
        (lambda x: moments(2).fit_bands(*x.T), "needs 2 bands"),
        (lambda x: nm.Mixture(3, start=[0, 1, 2]).fit_bands(*x.T), "leave start out"),
        (lambda x: nm.Mixture(2, method="moments", family="gamma"), "Gaussians only"),
        (lambda x: nm.Mixture(2, method="moments", covariance="tied"), "tied"),
    ],
)
def test_refusals(rng, call, message):
    with pytest.raises(ValueError, match=message):
        call(rng.normal(size=(50, 3)))
