"""The Rice family, from pure noise to signals a million times the noise."""

import json

import numpy as np
import pytest
from phantoms import agreement, regions
from scipy import integrate, optimize, stats

import napari_mixtures as nm
from napari_mixtures.mixture.families.rice import Rice


def magnitudes(signal, sigma, rng, size=None):
    return np.hypot(rng.normal(signal, sigma, size), rng.normal(0 * signal, sigma, size))


@pytest.mark.parametrize("ratio", [0, 0.3, 2, 29, 31, 299, 301, 2000])
def test_density_cdf_and_moments_are_scipys(ratio):
    ours, theirs = Rice(np.array([3.0 * ratio]), np.array([3.0])), stats.rice(ratio, scale=3)
    x = np.linspace(max(3 * ratio - 24, 1e-4), 3 * ratio + 24, 2001)
    np.testing.assert_allclose(ours.log_density(x[None])[0], theirs.logpdf(x), atol=1e-8)
    np.testing.assert_allclose(ours.cdf(x[::50])[0], theirs.cdf(x[::50]), atol=1e-8)
    # scipy's own moments overflow from a ratio of about 38.
    mean = integrate.simpson(x * theirs.pdf(x), x=x)
    assert ours.means.item() == pytest.approx(mean)
    variance = integrate.simpson((x - mean) ** 2 * theirs.pdf(x), x=x)
    assert ours.covariances.item() == pytest.approx(variance)


@pytest.mark.parametrize("outlier", [0, 6, 40])
@pytest.mark.parametrize("ratio", [0, 0.5, 1, 2, 5, 20])
def test_no_search_finds_a_likelier_fit(ratio, outlier, rng):
    x = magnitudes(ratio, 1, rng, 1500)
    x[0] += outlier

    def cost(p):
        return -stats.rice.logpdf(x, abs(p[0] / p[1]), scale=abs(p[1])).clip(-1e4).mean()

    starts = ((0.1, np.sqrt(np.mean(x**2) / 2)), (x.mean(), x.std()))
    best = min(optimize.minimize(cost, start, method="Nelder-Mead").fun for start in starts)
    assert nm.Mixture(1, family="rice").fit(x).score(x) > -best - 1e-6


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("ratio", [10, 1e3, 1e6])
def test_two_strong_signals_are_recovered(ratio, unit, rng):
    signals = np.array([ratio, ratio + 6])
    mixture = nm.Mixture(2, family="rice").fit(unit * magnitudes(signals.repeat(3000), 1, rng))
    assert mixture.params_["nu"] / unit == pytest.approx(signals, abs=0.1)
    assert mixture.params_["sigma"] / unit == pytest.approx(1, rel=0.05)
    assert np.diff(mixture.trace_).min(initial=0) > -1e-7


def test_an_mri_magnitude_is_segmented_compared_and_saved(tmp_path, rng):
    truth, path = regions(size=10), tmp_path / "model.json"
    image = np.rint(magnitudes(np.array([0.0, 50, 120])[truth - 1], 12, rng))
    result = nm.segment(image, family="rice")
    assert result.model.family == "rice"
    assert agreement(result.labels, truth) > 0.97
    assert nm.compare(image[truth == 2][None], components=1, families="rice").table.ks[0] < 0.02
    result.model.save(path)
    assert np.array_equal(nm.segment(image, nm.load_model(path)).labels, result.labels)
    stored = json.loads(path.read_text())
    stored["model"]["density"]["components"]["parameters"]["nu"][0] = -1
    path.write_text(json.dumps(stored))
    with pytest.raises(ValueError, match="negative"):
        nm.load_model(path)
