"""The plan that an unsupervised fit resolves from the options and the image."""

from dataclasses import replace

import numpy as np
import pytest
from phantoms import noisy, nuclei, regions
from skimage import data

import napari_mixtures as nm
from napari_mixtures.segmentation.automatic import api, background

TRUTH = regions((64, 64))
GREY = noisy(TRUTH)
CASES = {
    "atlas": (GREY, {"priors": [0.1 + (k == TRUTH) for k in (1, 2, 3)]}),
    "empty": (np.random.default_rng(0).normal(size=(96, 96)), {"classes": 2}),
    "features": (GREY, {"features": "averaged"}),
    "independent": (GREY, {"smoothing": 0}),
    "contextual": (GREY, {"spatial": "contextual"}),
    "levels": (GREY, {}),
    "clusters": (np.dstack([noisy(TRUTH, seed=seed) for seed in range(3)]), {}),
    "continuum": (np.random.default_rng(0).normal(data.coffee()[::4, ::4], 25), {}),
}


@pytest.mark.parametrize("fitter", api.FITTERS)
def test_a_fitter_keeps_the_planned_classes_channels_and_features(fitter, monkeypatch):
    plans, fit = [], api.FITTERS[fitter]
    monkeypatch.setitem(api.FITTERS, fitter, lambda plan: plans.append(plan) or fit(plan))
    image, options = CASES[fitter]
    model = nm.fit(image, **options)
    (plan,) = plans
    assert model.classes == plan.template.classes
    assert model.channels.used == plan.template.channels.used
    assert model.features == plan.template.features


def test_a_benchmark_can_vary_a_tuned_value(monkeypatch):
    image = nuclei(size=150, haze=60)[0]
    radius = nm.fit(image, classes=2).features.radius
    monkeypatch.setattr(background, "TUNING", replace(background.TUNING, radius_factor=3))
    assert nm.fit(image, classes=2).features.radius == pytest.approx(1.5 * radius, rel=0.15)
