"""Labels lie where their geometry says, and no size is made up."""

import dask.array as da
import nibabel
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from components import find_components
from scipy import ndimage
from scipy.spatial.distance import directed_hausdorff, pdist

import napari_mixtures as nm
from napari_mixtures.measurement.summary import class_summary

AFFINE = np.array([[0, 0, 0.5, -7], [0, -0.8, 0, 11], [3, 0, 0, 2], [0, 0, 0, 1]])
TILT = np.radians(20)
TILTED = np.array(
    [[0, 0, 0.5, 0], [0, 0.8 * np.cos(TILT), 0, 0], [3, 0.8 * np.sin(TILT), 0, 0], [0, 0, 0, 1]]
)
LABELS = np.zeros((8, 8, 8), np.uint8)
LABELS[:2, 1:4, :3], LABELS[5:, 5:7, 4:] = 1, 2


def volume(data, affine=AFFINE):
    return nm.Scan(data, "zyx", unit="mm", affine=affine)


def reoriented(data, orientation):
    """The same volume in the world, as nibabel stores it in another order."""
    turned = nibabel.Nifti1Image(data, AFFINE).as_reoriented(np.array(orientation))
    return volume(np.asarray(turned.dataobj), turned.affine)


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
@pytest.mark.parametrize("orientation", [[[0, 1], [1, 1], [2, -1]], [[2, -1], [0, 1], [1, -1]]])
def test_flipped_and_permuted_labels_measure_the_same_pixels(rng, orientation, wrap):
    image, turned = volume(wrap(rng.random(LABELS.shape))), reoriented(LABELS, orientation)
    turned = turned.with_labels(wrap(turned.data))
    pd.testing.assert_frame_equal(nm.measure(turned, image), nm.measure(LABELS, image))
    found, expected = (find_components(labels, [1, 2], image) for labels in (turned, LABELS))
    np.testing.assert_array_equal(found.labels, expected.labels)
    pd.testing.assert_frame_equal(found.table, expected.table)
    for options in ({}, {"spacing": (1, 2, 3), "unit": "µm"}, {"axes": "tyx"}):
        scores = nm.agreement(volume(LABELS), turned, **options)
        assert set(scores["dice"].dropna()) == {1}


def test_a_segmentation_is_laid_on_a_second_image_and_serves_as_a_reference(rng):
    values = rng.normal(10.0 * LABELS, 0.5)
    result = nm.segment(volume(values), smoothing=0)
    turned = reoriented(values, [[2, -1], [0, 1], [1, -1]])
    np.testing.assert_allclose(nm.measure(result, turned)["mean"], [0, 10, 20], atol=0.5)
    truth = reoriented(LABELS + 1, [[1, -1], [0, 1], [2, 1]])
    assert nm.agreement(truth, result)["dice"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("call", [nm.measure, nm.agreement, lambda a, b: find_components(a, 1, b)])
def test_another_grid_is_refused_with_both_geometries(call):
    moved = AFFINE + np.outer([1, 0, 0, 0], [0, 0, 0, 2])
    with pytest.raises(ValueError, match=r"-5\.0.*-7\.0|-7\.0.*-5\.0"):
        call(volume(LABELS), volume(LABELS, moved))


def test_a_plain_array_and_a_scan_pair_by_position():
    assert nm.agreement(LABELS, nm.Scan(LABELS, "xyz"))["dice"].tolist() == [1, 1]


def test_one_frames_labels_serve_every_frame():
    film = nm.Scan(np.arange(3.0)[:, None, None] * np.ones((8, 8)), "tyx")
    assert nm.measure(LABELS[0], film)["mean"].tolist() == [0, 1, 2]


def test_a_stack_with_no_slice_step_has_areas_and_nothing_along_z_in_mm(rng):
    stack = nm.Scan(LABELS, "zyx", (None, 0.5, 0.5), "mm", origin=(9, 0, 0))
    assert nm.measure(stack).iloc[:, 2:].to_dict("list") == {
        "pixels": [18, 24],
        "share": [18 / 42, 24 / 42],
        "area_mm2": [4.5, 6],
    }
    slices = nm.measure(stack, per_slice=True)
    assert list(slices) == ["slice", "id", "name", "pixels", "share", "area_mm2"]
    assert find_components(stack, [1, 2], min_size=5).table.iloc[:, :6].to_dict("records") == [
        {"id": 1, "pixels": 24, "area_mm2": 6}
        | {"centre_z_pixels": 6, "centre_y_mm": 2.75, "centre_x_mm": 2.75}
    ]
    scores = nm.agreement(stack, np.roll(LABELS, 1, axis=1))
    assert scores["hausdorff_pixels"].tolist() == [1, 1]
    assert not scores.columns.str.contains("mm").any()
    result = nm.segment(stack.with_labels(rng.normal(10.0 * LABELS, 0.5)), smoothing=0)
    assert class_summary(result)["area_mm2"].tolist() == pytest.approx([117.5, 4.5, 6])
    assert nm.measure(stack, spacing=(2, 0.5, 0.5))["volume_mm3"].tolist() == [9, 12]


def test_a_lone_slice_needs_no_step():
    picture = nm.Scan(LABELS[:1], "zyx", (None, 0.5, 0.5), "mm")
    assert nm.agreement(picture, np.roll(LABELS[:1], 1, 1))["hausdorff_mm"].tolist() == [0.5]


@pytest.mark.parametrize(
    ("spacing", "unit"), [((None,) * 3, "mm"), ((None, 1, 1), None), ((2, None, None), "mm")]
)
def test_without_a_scale_sizes_are_counts_of_pixels(spacing, unit):
    assert nm.measure(nm.Scan(LABELS, "zyx", spacing, unit))["volume"].tolist() == [18, 24]


def test_a_tilted_gantry_gives_true_volumes_and_distances(rng):
    scan, voxel = volume(LABELS, TILTED), abs(np.linalg.det(TILTED))
    np.testing.assert_allclose(nm.measure(scan)["volume_mm3"], [18 * voxel, 24 * voxel])
    slices = nm.measure(scan, per_slice=True)
    np.testing.assert_allclose(slices["depth_mm"], slices["slice"] * 3 * np.cos(TILT))
    result = nm.segment(volume(rng.normal(10.0 * LABELS, 0.5), TILTED), smoothing=0)
    assert class_summary(result)["volume_mm3"].sum() == pytest.approx(512 * voxel)

    def world(indices):
        return nibabel.affines.apply_affine(TILTED, indices)

    centres = find_components(scan, [1, 2]).table.filter(like="centre")
    truth = world(ndimage.center_of_mass(LABELS > 0, LABELS, [1, 2]))
    assert pdist(centres) == pytest.approx(pdist(truth))
    a, b = (world(np.argwhere(label == LABELS)) for label in (1, 2))
    furthest = max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0])
    assert nm.agreement(scan, scan, pairs={1: 2})["hausdorff_mm"].item() == pytest.approx(furthest)


def test_volumes_are_simpleitks():
    image = sitk.GetImageFromArray(LABELS)
    image.SetSpacing((0.5, 0.8, 3))
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(image)
    expected = [shapes.GetPhysicalSize(label) for label in (1, 2)]
    np.testing.assert_allclose(nm.measure(volume(LABELS))["volume_mm3"], expected)


def test_frames_have_their_own_times_and_distances():
    times, distances = (0, 0.1, 0.5), (np.nan, 0, 2)
    film = nm.Scan(np.ones((3, 4, 4)), "tyx", frame_times=times, pullback_mm=distances)
    for table in (nm.measure(film), find_components(film, 1).table, nm.agreement(film, film)):
        np.testing.assert_array_equal(table[["time_s", "distance_mm"]].T, [times, distances])


@pytest.mark.parametrize("gap", [np.nan, -2e-5])
@pytest.mark.parametrize("wrap", [np.asarray, da.from_array, lambda data: nm.Scan(data, "zyx")])
def test_scaled_labels_are_rounded_and_nan_is_no_label(wrap, gap):
    scaled = wrap(np.where(LABELS, LABELS * np.array([1.00002, 0.99998] * 4), gap))
    assert nm.measure(scaled)["pixels"].tolist() == [18, 24]
    assert find_components(scaled, 2).table["pixels"].tolist() == [24]
    assert nm.agreement(LABELS, scaled)["dice"].tolist() == [1, 1]


def test_what_a_file_calls_channels_can_be_frames_in_both_sets_of_labels():
    misnamed = nm.Scan(LABELS, "cyx")
    scores = nm.agreement(misnamed, misnamed, axes="tyx").dropna()
    assert scores["frame"].tolist() == [0, 1, 5, 6, 7]
