import numpy as np
import pytest
from scipy import stats

from napari_mixtures.mixture.em import Problem
from napari_mixtures.mixture.families import FAMILIES
from napari_mixtures.mixture.goodness import KL_BINS, Goodness, quantile_edges
from napari_mixtures.mixture.samples import Samples
from napari_mixtures.mixture.starts import incremental_fits

SCIPY = {
    "gaussian": (stats.norm, {}, 2),
    "gamma": (stats.gamma, {"floc": 0}, 2),
    "rayleigh": (stats.rayleigh, {"floc": 0}, 1),
    "nakagami": (stats.nakagami, {"floc": 0}, 2),
    "student_t": (stats.t, {}, 3),
}


def scores(x, family, most=1):
    problem = Problem.of(Samples.of(x[None]), FAMILIES[family], most)
    return [Goodness.of(problem, density) for density in incremental_fits(problem, most, 0)]


@pytest.mark.parametrize("size", [3000, 20000])
@pytest.mark.parametrize("family", SCIPY)
def test_every_score_agrees_with_scipy(family, size):
    x = np.random.default_rng(0).lognormal(2, 0.4, size)
    kind, fixed, free = SCIPY[family]
    theirs = kind(*kind.fit(x, **fixed))
    edges = np.r_[-np.inf, quantile_edges(Samples.of(x[None]), KL_BINS), np.inf]
    total = theirs.logpdf(x).sum()
    (ours,) = scores(x, family)
    assert ours.parameters == free
    assert ours.ks == pytest.approx(stats.kstest(x, theirs.cdf).statistic, abs=6e-4)
    kl = stats.entropy(np.histogram(x, edges)[0], np.diff(theirs.cdf(edges)))
    assert ours.kl == pytest.approx(kl, rel=0.02)
    assert ours.aic == pytest.approx(2 * free - 2 * total, abs=0.2)
    assert ours.bic == pytest.approx(free * np.log(size) - 2 * total, abs=0.2)


def test_rounding_and_clipping_are_not_misfit():
    x = np.random.default_rng(1).normal(10, 4, 50000).round().clip(None, 14)
    (fit,) = scores(x, "gaussian")
    assert fit.ks < 0.006
    assert fit.kl < 0.001


def test_a_stray_zero_does_not_count_against_a_positive_family():
    x = np.random.default_rng(2).rayleigh(5, 5000)
    without, with_zero = (scores(samples, "rayleigh")[0] for samples in (x, np.r_[0, x]))
    assert with_zero.aic - without.aic < 45


@pytest.mark.parametrize("family", FAMILIES)
def test_more_components_never_fit_worse(family):
    rng = np.random.default_rng(3)
    x = rng.gamma(6, rng.choice([1, 3, 9], 8000))
    assert np.diff([fit.log_likelihood for fit in scores(x, family, 6)]).min() > -2e-4
