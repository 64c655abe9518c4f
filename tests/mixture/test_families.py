import numpy as np
import pytest
from scipy import stats

import napari_mixtures as nm
from napari_mixtures.mixture.families import FAMILIES

SCIPY = {
    "gaussian": lambda p: stats.norm(p["mean"][0], np.sqrt(p["covariance"][0, 0])),
    "student_t": lambda p: stats.t(p["dof"], p["location"][0], np.sqrt(p["scatter"][0, 0])),
    "gamma": lambda p: stats.gamma(p["shape"], scale=p["scale"]),
    "rayleigh": lambda p: stats.rayleigh(scale=p["sigma"]),
    "nakagami": lambda p: stats.nakagami(p["m"], scale=np.sqrt(p["omega"])),
    "rice": lambda p: stats.rice(p["nu"] / p["sigma"], scale=p["sigma"]),
}


def component_parameters(mixture):
    return [{n: v[k] for n, v in mixture.params_.items()} for k in range(mixture.n_components)]


@pytest.mark.parametrize("family", FAMILIES)
def test_densities_agree_with_scipy(family, rng):
    x = np.r_[rng.gamma(4, 2, 400), rng.gamma(30, 2, 600)]
    mixture = nm.Mixture(2, family=family).fit(x)
    theirs = [SCIPY[family](p) for p in component_parameters(mixture)]
    joint = np.array(
        [w * component.pdf(x) for w, component in zip(mixture.weights_, theirs, strict=True)]
    )
    np.testing.assert_allclose(mixture.score_samples(x), np.log(joint.sum(axis=0)), rtol=1e-9)
    np.testing.assert_allclose(mixture.predict_proba(x), (joint / joint.sum(0)).T, atol=1e-9)
    components = mixture.density_.components
    np.testing.assert_allclose(
        components.cdf(x), [component.cdf(x) for component in theirs], atol=1e-9
    )
    np.testing.assert_allclose(mixture.means_[:, 0], [component.mean() for component in theirs])
    single = components.log_density(x[None].astype(np.float32))
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, [component.logpdf(x) for component in theirs], rtol=1e-4)
    if family != "student_t":
        np.testing.assert_allclose(
            mixture.covariances_.ravel(), [component.var() for component in theirs]
        )


@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_multivariate_densities_agree_with_scipy(family, rng):
    x = rng.standard_t(5, (700, 3)) @ rng.normal(size=(3, 3)) + 9 * rng.integers(2, size=(700, 1))
    mixture = nm.Mixture(2, family=family).fit(x)
    law = stats.multivariate_normal if family == "gaussian" else stats.multivariate_t
    pdfs = [law(*p.values()).pdf(x) for p in component_parameters(mixture)]
    np.testing.assert_allclose(mixture.score_samples(x), np.log(mixture.weights_ @ pdfs))


@pytest.mark.parametrize(
    ("family", "law", "fixed"),
    [
        ("gamma", stats.gamma(2.5, scale=7), {"floc": 0}),
        ("rayleigh", stats.rayleigh(scale=7), {"floc": 0}),
        ("nakagami", stats.nakagami(1.7, scale=7), {"floc": 0}),
        ("student_t", stats.t(4, 3, 2), {}),
    ],
)
def test_one_component_is_scipys_likeliest(family, law, fixed, rng):
    x = law.rvs(3000, random_state=rng)
    theirs = law.dist(*law.dist.fit(x, **fixed))
    mixture = nm.Mixture(1, family=family).fit(x)
    np.testing.assert_allclose(mixture.score_samples(x), theirs.logpdf(x), atol=2e-3, rtol=1e-3)
