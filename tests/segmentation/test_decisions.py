from inspect import signature

import numpy as np
import pytest
from phantoms import agreement, disc, noisy, regions, textured

import napari_mixtures as nm
from napari_mixtures.features import FEATURES

TRUTH = regions((128, 128))
DIMMED = noisy(TRUTH, noise=4) * np.linspace(0.6, 1.4, 128)


def test_each_choice_has_its_evidence_and_a_keyword_that_overrides_it():
    image = DIMMED * disc(128, 62)
    found = nm.segment(image).decisions
    assert (found["padding"].value, found["illumination"].value) == ([0], True)
    assert {decision.keyword for decision in found.values()} <= set(
        signature(nm.segment).parameters
    )
    assert all(decision.evidence.endswith(".") for decision in found.values())
    asked = nm.segment(image, padding=None, illumination=False, family="student_t").decisions
    values = [asked[name].value for name in ("padding", "illumination", "family")]
    assert values == [None, False, "student_t"]


def test_a_result_has_its_own_images_decisions_and_the_models():
    model = nm.fit(DIMMED * disc(128, 62))
    decisions = nm.segment(noisy(TRUTH, noise=4), model).decisions
    assert (decisions["padding"].value, decisions["illumination"].value) == (None, False)
    assert decisions["family"] == model.decisions["family"]


def test_despeckle_labels_as_segment_does_and_keeps_the_light():
    image = noisy(regions((128, 128), size=14), noise=12) * np.linspace(0.6, 1.4, 128)
    model = nm.fit(image, illumination=True)
    clean = nm.despeckle(image, model)
    np.testing.assert_array_equal(clean.labels, nm.segment(image, model).labels)
    np.testing.assert_allclose(clean.filtered.mean(axis=0), image.mean(axis=0), rtol=0.06)


def test_channels_can_be_chosen(rng):
    image = np.dstack([noisy(regions((128, 128), seed=5)), noisy(TRUTH), noisy(TRUTH, seed=1)])
    result = nm.segment(image, channels=[1, 2])
    assert result.decisions["channels"].value == [1, 2]
    assert agreement(result.labels, TRUTH) > 0.97


@pytest.mark.parametrize(
    ("name", "painted"),
    [
        (name, painted)
        for name, kind in FEATURES.items()
        for painted in sorted({True, kind.needs_strokes})
        if name != "deep"  # which tests/features/test_deep.py covers
    ],
)
def test_every_kind_of_features_fits_saves_and_is_the_same_in_tiles(
    tmp_path, monkeypatch, name, painted
):
    image, _, strokes = textured()
    model = nm.fit(image, features=name, classes=2, scribbles=strokes if painted else None)
    model.save(tmp_path / "model.json")
    whole = nm.segment(image, model)
    assert whole.decisions["features"].value == name
    monkeypatch.setattr("napari_mixtures.prepare.source.TILE_SIDE", 20)
    tiled = nm.segment(image, nm.load_model(tmp_path / "model.json"))
    np.testing.assert_array_equal(tiled.posteriors, whole.posteriors)
