from itertools import permutations

import dask.array as da
import numpy as np
import pytest
from nibabel import orientations
from scipy.spatial.transform import Rotation

import napari_mixtures as nm
from napari_mixtures.data.grid import align_to_image
from napari_mixtures.data.scan import LOSSY, as_scan

AFFINE = np.eye(4)
AFFINE[:3, :3] = Rotation.from_euler("xy", [20, 10], degrees=True).as_matrix() * [0.5, 0.8, 2]
AFFINE[:3, 3] = [10, -20, 5]


def volume(shape=(6, 6, 6), affine=AFFINE, unit="mm"):
    return nm.Scan(np.arange(np.prod(shape)).reshape(shape), "xyz", unit=unit, affine=affine)


@pytest.mark.parametrize("order", permutations(range(3)))
@pytest.mark.parametrize("shape", [(6, 6, 6), (4, 5, 6), (5, 4, 1)])
def test_any_reorientation_by_nibabel_is_undone(rng, order, shape):
    image, turn = volume(shape), np.c_[order, rng.choice([-1, 1], 3)]
    data = da.from_array(orientations.apply_orientation(image.data, turn))
    turned = nm.Scan(data, "xyz", unit="mm", affine=AFFINE @ orientations.inv_ornt_aff(turn, shape))
    np.testing.assert_array_equal(align_to_image(turned, image).array, image.data)


def test_a_flipped_mask_and_flipped_strokes_mark_the_same_half(rng):
    image = nm.Scan(rng.normal(size=(24, 24, 4)), "xyz", unit="mm", affine=AFFINE)
    marks = np.zeros((24, 24, 4), np.uint8)
    marks[:3], marks[3:6] = 1, 2
    flip = np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = 23
    flipped = nm.Scan(marks[::-1], "xyz", unit="mm", affine=AFFINE @ flip)
    np.testing.assert_array_equal(nm.segment(image, mask=flipped).labels > 0, marks > 0)
    np.testing.assert_array_equal(nm.segment(image, scribbles=flipped).labels[:6], marks[:6])


@pytest.mark.parametrize("change", [np.diag([1, 1, 1.2, 1]), np.eye(4) + np.eye(4, k=3) / 2])
def test_another_grid_is_refused_with_both_geometries(change):
    with pytest.raises(ValueError, match=r"mask \(shape.*affine.*image's \(shape.*affine"):
        nm.segment(volume(), mask=volume(affine=AFFINE @ change))


def test_units_are_converted():
    microns = volume(affine=np.diag([1e3, 1e3, 1e3, 1]) @ AFFINE, unit="µm")
    assert align_to_image(microns, volume()).axes == "xyz"


def test_without_affines_axes_go_by_name_and_spacings_must_agree():
    stack = nm.Scan(volume().data.T, "zyx", (2, 0.8, 0.5), "mm")
    np.testing.assert_array_equal(align_to_image(volume(), stack).array, stack.data)
    np.testing.assert_array_equal(
        align_to_image(volume(), nm.Scan(volume().data)).array, volume().data
    )
    with pytest.raises(ValueError, match="same grid"):
        align_to_image(volume(), as_scan(stack, spacing=(2, 1.6, 1)))


def test_frames_that_are_stored_as_slices_lie_on_frames():
    laid = align_to_image(volume(), as_scan(volume(), "xyt"))
    assert laid.axes == "xyt"
    np.testing.assert_array_equal(laid.array, volume().data)


def test_nan_masked_clear_and_ringing_pixels_are_outside(rng):
    image, inside = rng.normal(100, 9, (32, 32)), np.indices((32, 32))[0] < 20
    ringing = np.abs(255 * inside - rng.integers(9, size=inside.shape)).astype(np.uint8)
    masks = [
        np.where(inside, 1, np.nan),
        np.ma.masked_array(np.ones(inside.shape), ~inside),
        da.ma.masked_array(np.ones(inside.shape), ~inside),
        nm.Scan(np.dstack([image] * 3 + [inside])),
        nm.Scan(ringing, metadata={LOSSY: True}),
    ]
    for mask in masks:
        np.testing.assert_array_equal(nm.segment(image, mask=mask).labels > 0, inside)
    with pytest.raises(ValueError, match="JPEG"):
        nm.segment(image, scribbles=masks[-1])


def test_strokes_that_a_file_has_scaled_are_whole_numbers(rng):
    strokes = np.full((32, 32), np.nan)
    strokes[4], strokes[20] = 1.00002, 1.99997
    assert nm.fit(rng.normal(size=(32, 32)), scribbles=strokes).ids.tolist() == [1, 2]


def test_our_nifti_labels_lie_on_the_bare_square_array_that_they_came_from(rng, tmp_path):
    result = nm.segment(image := rng.normal(size=(20, 20)))
    laid = align_to_image(nm.read(nm.write(result, tmp_path / "labels.nii")), nm.Scan(image))
    np.testing.assert_array_equal(laid.array, result.labels)
