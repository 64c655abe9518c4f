"""Nuclei, brains and landscapes, whose classes are not one Gaussian each."""

import dask.array as da
import numpy as np
import pytest
from phantoms import agreement, dice, noisy, nuclei, regions
from scipy import ndimage
from skimage import data, filters, measure

import napari_mixtures as nm


def brain(noise=4, means=(35, 105, 150), fluid=0.12, size=80):
    """Folded tissues in voxels twice as wide as the anatomy's, and each one's share of them."""
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(size,) * 3), 3)
    fine = np.digitize(field, np.quantile(field, [fluid, 0.6]))
    true_fractions = np.stack([measure.block_reduce(fine == k, 2, np.mean) for k in range(3)])
    return np.random.default_rng(1).normal(
        np.tensordot(means, true_fractions, 1), noise
    ), true_fractions


def soft_dice(ours, truth):
    return np.mean(2 * np.minimum(ours, truth).sum((1, 2, 3)) / (ours + truth).sum((1, 2, 3)))


@pytest.mark.parametrize("haze", [0, 60])
def test_nuclei_of_many_brightnesses_beat_lis_threshold(haze):
    image, inside = nuclei(haze=haze)
    result, blurred = nm.segment(image, classes="auto"), ndimage.gaussian_filter(image, 1)
    assert len(result.classes) == 2
    assert result.decisions["features"].value == "contrast"
    assert bool(result.model.features.share) == bool(haze)
    peer = dice(blurred > filters.threshold_li(blurred), inside)
    assert dice(result.labels == 2, inside) > max(peer - 0.005, 0.9)


def test_a_third_class_of_nuclei_is_a_grade_of_them_and_not_of_the_background():
    image, inside = nuclei()
    assert dice(nm.segment(image).labels > 1, inside) > 0.9


def test_a_large_region_is_not_subtracted_as_background():
    image, inside = nuclei(spread=0.1)
    inside[:150, :150] = True
    image[:150, :150] = np.random.default_rng(0).normal(80, 3, (150, 150))
    assert dice(nm.segment(image, classes=2).labels == 2, inside) > 0.97


def test_a_picture_is_not_flattened():
    assert {
        nm.fit(image).features.name for image in (data.camera(), data.moon(), data.brick())
    } == {"values"}


def test_flattened_is_the_same_in_any_chunks():
    image = nuclei(haze=60, size=540)[0]
    lazy = nm.segment(da.from_array(image, (130, 250)), classes=2)
    assert lazy.model.features.name == "contrast"
    eager = nm.segment(image, classes=2)
    for name in ("posteriors", "fractions"):
        np.testing.assert_array_equal(lazy.maps[name], eager.maps[name])


@pytest.mark.parametrize(("noise", "least"), [(3, 0.96), (9, 0.91)])
def test_fractions_are_each_tissues_share_of_a_voxel(noise, least):
    image, true_fractions = brain(noise)
    result = nm.segment(nm.Scan(image, "zyx", (2, 2, 2), "mm"))
    assert result.decisions["partial_volume"].value
    assert soft_dice(result.fractions, true_fractions) > max(
        least, soft_dice(result.posteriors, true_fractions)
    )
    np.testing.assert_allclose(result.fractions.sum(axis=0), 1, atol=1e-5)
    volumes = nm.measure(result)["fractional_volume_mm3"]
    np.testing.assert_allclose(volumes, 8 * true_fractions.sum(axis=(1, 2, 3)), rtol=0.04)


def test_fractions_follow_a_merge_and_a_saved_model(tmp_path):
    image = brain(size=50)[0]
    result = nm.segment(image)
    result.model.merged([1, 3]).save(tmp_path / "model.json")
    merged = nm.segment(image, nm.load_model(tmp_path / "model.json")).fractions
    np.testing.assert_allclose(merged[0], result.fractions[[0, 2]].sum(axis=0), atol=1e-5)


def test_sharp_classes_get_partial_volumes_only_on_request():
    image = noisy(regions())
    result = nm.segment(image)
    assert len(result.model.owners) == 3
    assert result.fractions is result.posteriors
    assert nm.fit(image, partial_volume=True).has_blends
    assert not nm.fit(brain(size=50)[0], partial_volume=False).has_blends


def test_a_little_fluid_still_gets_its_class(rng):
    image, true_fractions = brain(3, (30, 80, 110), fluid=0.02)
    texture = ndimage.gaussian_filter(rng.normal(size=image.shape), 1.5)
    labels = nm.segment(image + 7 * true_fractions[1] * texture / texture.std()).labels
    assert agreement(labels, 1 + true_fractions.argmax(axis=0)) > 0.85


def test_a_second_contrast_with_lesions_does_not_hurt(rng):
    t1, true_fractions = brain(8)
    flair = np.tensordot((50, 180, 170), true_fractions, 1) + rng.normal(0, 15, t1.shape)
    lesions = ndimage.gaussian_filter(rng.normal(size=t1.shape), 2)
    flair += 200 * true_fractions[2] * (lesions > np.quantile(lesions, 0.9))
    truth = 1 + true_fractions.argmax(axis=0)
    alone, both = nm.segment(t1), nm.segment(np.stack([3 * flair, t1]), axes="czyx")
    assert agreement(both.labels, truth) >= agreement(alone.labels, truth) - 0.005


def test_fields_and_roads_are_not_noise(rng):
    seeds = rng.random((200, 200)) > 0.004
    fields = ndimage.distance_transform_edt(seeds, return_distances=False, return_indices=True)
    roughness = rng.lognormal(1.2, 0.8, seeds.shape)[tuple(fields)]
    grain = ndimage.gaussian_filter(rng.normal(size=(5, 200, 200)), (0, 0.8, 0.8)) * 2.8 * roughness
    land = rng.choice([60, 100], seeds.shape)[tuple(fields)] + grain
    roads = np.zeros(seeds.shape, bool)
    roads[20::40] = roads[:, 20::40] = True
    labels = nm.segment(np.where(roads, 160 + grain / 3, land), axes="cyx").labels
    assert dice(labels == 3, roads) > 0.9


def test_a_fit_says_when_it_is_unsure(rng):
    assert not nm.segment(noisy(regions())).unsure
    for shape in [(96, 96), (96, 96, 3)]:
        assert "hardly differ" in nm.segment(rng.normal(size=shape)).unsure
