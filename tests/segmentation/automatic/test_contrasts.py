"""A second contrast adds to the first, and a thin tissue's level comes from its pure pixels."""

import dask.array as da
import numpy as np
import pytest
from phantoms import agreement
from scipy import ndimage
from skimage import measure

import napari_mixtures as nm

T1, FLAIR = (35, 110, 160), (50, 180, 165)


def tissue_fractions(shares=(0.15, 0.5), thickness=2):
    """(3, 16, 64, 64): folded tissues, in voxels that are `thickness` times as deep as the grid."""
    noise = np.random.default_rng(0).normal(size=(16 * thickness, 128, 128))
    field = ndimage.gaussian_filter(noise, 5)
    fine = np.digitize(field, np.quantile(field, shares))
    return np.stack([measure.block_reduce(fine == k, (thickness, 2, 2), np.mean) for k in range(3)])


@pytest.fixture(scope="module")
def brain():
    """FLAIR and T1, the true labels, and lesions in white matter that T1 shows as grey matter."""
    rng, fractions = np.random.default_rng(1), tissue_fractions()
    depth = ndimage.distance_transform_edt(fractions[2] == 1)
    spots = ndimage.gaussian_filter(rng.normal(size=depth.shape), 1.5) * (depth > 2)
    lesions = spots > np.quantile(spots, 0.985)
    t1 = np.tensordot(T1, fractions, 1) - 45 * lesions + rng.normal(0, 7, depth.shape)
    flair = np.tensordot(FLAIR, fractions, 1) + 130 * lesions + rng.normal(0, 15, depth.shape)
    scan = nm.Scan(np.stack([flair, t1]), "czyx", channel_names=("FLAIR", "T1"))
    return scan, 1 + fractions.argmax(axis=0), lesions


@pytest.fixture(scope="module")
def result(brain):
    return nm.segment(brain[0])


def test_lesions_stay_in_the_tissue_around_them(brain, result):
    scan, truth, lesions = brain
    alone = nm.segment(scan.data[1])
    assert np.mean(alone.labels[lesions] == 3) < 0.4
    assert np.mean(result.labels[lesions] == 3) > 0.95
    assert result.fractions[2][lesions].mean() > 0.9
    assert agreement(result.labels, truth) > agreement(alone.labels, truth) + 0.005
    assert result.model.channels.names == ("T1", "FLAIR")
    assert not result.poor_fit


def test_fractions_are_as_good_as_those_of_one_contrast(brain, result):
    truth, normal = tissue_fractions(), ~brain[2]
    both, alone = (
        np.abs(found.fractions - truth)[:, normal].mean()
        for found in (result, nm.segment(brain[0].data[1]))
    )
    assert both < 1.05 * alone


def test_the_model_is_saved_and_applied_lazily_and_with_other_gains(brain, result, tmp_path):
    result.model.save(tmp_path / "model.json")
    model, data = nm.load_model(tmp_path / "model.json"), brain[0].data
    eager = nm.segment(data, model, axes="czyx")
    lazy = nm.segment(da.from_array(data, (1, 5, 30, 41)), model, axes="czyx")
    np.testing.assert_array_equal(lazy.labels, eager.labels)
    np.testing.assert_array_equal(lazy.fractions, eager.fractions)
    assert agreement(eager.labels, result.labels) > 0.999
    dimmed = nm.segment(0.7 * data, model, axes="czyx", adapt=True)
    assert agreement(dimmed.labels, result.labels) > 0.97


def test_an_unrelated_second_channel_changes_nothing(brain, rng):
    t1 = brain[0].data[1]
    unrelated = ndimage.gaussian_filter(rng.normal(size=t1.shape), 1)
    both = nm.segment(np.stack([t1, unrelated]), axes="czyx")
    assert agreement(both.labels, nm.segment(t1).labels) > 0.99


@pytest.mark.parametrize("grey", [75, 125, 140])
def test_a_thin_tissue_in_thick_slices_gets_its_pure_level(rng, grey):
    fractions = tissue_fractions((0.3, 0.55), thickness=7)
    image = np.tensordot((35, grey, 170), fractions, 1) + rng.normal(0, 5, fractions.shape[1:])
    model = nm.fit(image)
    level = model.density.components.means[model.positions.index(1), 0] + model.channels.offset[0]
    assert level == pytest.approx(grey, abs=5)  # The histogram alone is out by up to 17.


@pytest.mark.parametrize(("unit", "is_left_out"), [("mm", True), ("µm", False)])
def test_one_stripped_contrast_masks_the_others(brain, unit, is_left_out):
    y, x = np.ogrid[-32:32, -32:32]
    inside = np.broadcast_to(np.hypot(y, x) < 26, (6, 64, 64))
    flair, t1 = brain[0].data[:, :6]
    scan = nm.Scan(np.stack([flair, t1 * inside]), "czyx", spacing=(2, 1, 1), unit=unit)
    np.testing.assert_array_equal(nm.segment(scan).labels > 0, inside | (not is_left_out))
