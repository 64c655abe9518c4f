import numpy as np
import pytest
from dicom_files import SHIPPED, at, numbered, order, region, save, save_each, save_enhanced
from numpy.testing import assert_allclose
from scipy.signal import find_peaks

import napari_mixtures as nm
from napari_mixtures.data.scan import SCALE_DOUBT
from napari_mixtures.io import can_read
from napari_mixtures.samples import shipped


def still(folder, **fields):
    return nm.read(save(folder / "a.dcm", numbered(1)[0], **fields))


def assert_unscaled(scan, doubt):
    assert (scan.unit, scan.spacing[-2:], scan.affine) == (None, (1, 1), None)
    assert scan.known_step("z") is None
    assert doubt in scan.metadata[SCALE_DOUBT]


@pytest.mark.parametrize("name", ["examples_ybr_color.dcm", "examples_palette.dcm"])
def test_a_resized_or_cropped_picture_has_no_scale(name):
    assert_unscaled(nm.read(SHIPPED / name), "resized or cropped")


@pytest.mark.parametrize(
    "regions",
    [
        [region(0.02, (0, 0, 7, 3))],
        [region(0.02, (0, 0, 5, 5))],
        [region(0.02, (0, 0, 11, 7)), region(0.02, (1, 1, 3, 2))],
        [region(0.02, (0, 0, 5, 2)), region(0.5, (0, 3, 5, 7), form=3)],
    ],
)
def test_one_region_that_overruns_discredits_every_scale(tmp_path, regions):
    scan = still(tmp_path, SequenceOfUltrasoundRegions=regions, PixelSpacing=[0.2, 0.2])
    assert_unscaled(scan, "resized or cropped")


@pytest.mark.parametrize(
    "regions",
    [[region(0.02, (0, 0, 6, 4))], [region(0.02, (0, 0, 2, 3)), region(0.020001, (3, 0, 5, 3))]],
)
def test_regions_that_end_at_the_edge_or_agree_give_the_scale(tmp_path, regions):
    scan = still(tmp_path, SequenceOfUltrasoundRegions=regions)
    assert (scan.spacing, scan.unit, scan.metadata.get("scale_doubt")) == ((0.2, 0.2), "mm", None)


def test_regions_of_two_scales_give_none(tmp_path):
    regions = [region(0.02, (0, 0, 3, 3)), region(0.01, (4, 0, 5, 3))]
    assert_unscaled(still(tmp_path, SequenceOfUltrasoundRegions=regions), "0.1 to 0.2 mm")


def test_a_still_at_another_zoom_is_kept_and_has_its_own_scale_alone(tmp_path):
    each = [{"SequenceOfUltrasoundRegions": [region(cm)]} for cm in (0.02, 0.02, 0.01, 0.02)]
    scan = nm.read(save_each(tmp_path, each))
    assert order(scan) == [0, 1, 2, 3]
    assert_unscaled(scan, "different scales")
    assert not can_read(tmp_path)
    assert nm.read(tmp_path / "IM2").spacing == (0.1, 0.1)


@pytest.mark.parametrize(("odd", "doubt"), [([1, 1], "different scales"), (None, "Only some")])
def test_a_slice_at_another_zoom_is_kept(tmp_path, odd, doubt):
    each = [{"z": 0}, {"z": 1}, {"z": 2}, {"z": 3, "PixelSpacing": odd}]
    scan = nm.read(save_each(tmp_path, each))
    assert order(scan) == [0, 1, 2, 3]
    assert_unscaled(scan, doubt)


def test_an_enhanced_frame_at_another_zoom_is_kept(tmp_path):
    each = [at(0), at(1), at(2, PixelMeasures={"PixelSpacing": [1, 1]}), at(3)]
    scan = nm.read(save_enhanced(tmp_path / "a.dcm", each))
    assert order(scan) == [0, 1, 2, 3]
    assert_unscaled(scan, "different scales")


@pytest.mark.parametrize(
    ("fields", "size"),
    [
        ({}, 0.3),
        ({"EstimatedRadiographicMagnificationFactor": 1.5}, 0.2),
        ({"EstimatedRadiographicMagnificationFactor": 1.5, "PixelSpacing": [0.3, 0.3]}, 0.2),
        ({"EstimatedRadiographicMagnificationFactor": 1.5, "PixelSpacing": [0.22, 0.22]}, 0.22),
        ({"DistanceSourceToDetector": 1200, "DistanceSourceToPatient": 1000}, 0.25),
    ],
)
def test_a_detectors_pixel_is_corrected_for_magnification_once(tmp_path, fields, size):
    assert_allclose(still(tmp_path, ImagerPixelSpacing=[0.3, 0.3], **fields).spacing, (size, size))


def test_the_heart_sample_agrees_with_the_ruler_in_its_pixels():
    heart = shipped.heart()
    marks = find_peaks(heart.data[0, 55:180, 298].mean(axis=-1), height=45, distance=30)[0]
    assert (len(marks), heart.unit) == (3, "mm")
    assert_allclose(np.diff(marks) * heart.step("y"), 50, rtol=0.02)
    assert SCALE_DOUBT not in heart.metadata


def test_the_doppler_sample_claims_no_scale():
    assert shipped.doppler().unit is None
