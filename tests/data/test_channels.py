"""Images on one grid are joined as channels, wherever their files put the axes."""

import dask.array as da
import nibabel
import numpy as np
import pytest

import napari_mixtures as nm

AFFINE = np.diag([1.0, 2, 3, 1])
T1, FLAIR = np.random.default_rng(0).integers(0, 99, (2, 4, 5, 6), dtype=np.int16)


def test_a_reoriented_file_is_joined_at_the_same_places(tmp_path):
    nibabel.save(nibabel.Nifti1Image(T1, AFFINE), tmp_path / "s1_T1.nii")
    turned = nibabel.Nifti1Image(FLAIR, AFFINE).as_reoriented(np.array([[1, -1], [2, 1], [0, -1]]))
    nibabel.save(turned, tmp_path / "s1_FLAIR.nii")
    scan = nm.join_channels(nm.read(tmp_path / "s1_T1.nii"), nm.read(tmp_path / "s1_FLAIR.nii"))
    assert isinstance(scan.data, da.Array)
    assert (scan.channel_names, scan.spacing, scan.unit) == (("T1", "FLAIR"), (1, 2, 3), "mm")
    np.testing.assert_array_equal(scan.data, np.stack([T1, FLAIR], -1))


def test_only_a_channel_s_own_missing_values_are_missing():
    scan = nm.join_channels(nm.Scan(T1, nodata=7), np.where(FLAIR == 9, np.nan, FLAIR))
    np.testing.assert_array_equal(np.isnan(scan.data), np.stack([T1 == 7, FLAIR == 9], -1))
    assert scan.nodata is None and not scan.channel_names


def test_an_image_may_bring_several_channels():
    pair = nm.Scan(np.stack([T1, FLAIR]), "czyx", channel_names=("a", "b"))
    scan = nm.join_channels(pair, T1 + 1)
    assert (scan.axes, scan.channel_names) == ("czyx", ("a", "b", "channel 2"))
    np.testing.assert_array_equal(scan.data, [T1, FLAIR, T1 + 1])


def test_another_grid_and_wrong_names_are_refused():
    shifted = AFFINE + np.eye(4, k=3)
    with pytest.raises(ValueError, match="grid of the image 'FLAIR'"):
        nm.join_channels(nm.Scan(T1, affine=AFFINE), nm.Scan(FLAIR, affine=shifted, name="FLAIR"))
    with pytest.raises(ValueError, match="each of 2 channels"):
        nm.join_channels(T1, FLAIR, names=["T1"])
