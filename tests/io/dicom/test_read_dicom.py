import pickle

import numpy as np
import pydicom
import pytest
from dicom_files import AXIAL, SHIPPED, dataset, save, save_slices
from numpy.testing import assert_allclose, assert_array_equal
from pydicom.pixels import apply_color_lut, pixel_array
from pydicom.uid import SecondaryCaptureImageStorage

import napari_mixtures as nm
from napari_mixtures.io import can_read
from napari_mixtures.io.dicom.reader import series_files


def test_cine_has_the_spacing_of_its_tissue_region_in_mm(tmp_path, noise):
    def region(form, units, delta):
        fields = {f"PhysicalUnits{axis}Direction": units for axis in "XY"}
        return dataset(
            RegionSpatialFormat=form, PhysicalDeltaX=delta, PhysicalDeltaY=-0.03, **fields
        )

    pixels = noise(5, 8, 9, dtype="uint8")
    regions = [region(3, 4, 0.5), region(1, 3, 0.02)]
    path = save(tmp_path / "loop", pixels, SequenceOfUltrasoundRegions=regions, FrameTime=40)
    scan = nm.read(path)
    assert (scan.axes, scan.unit, scan.name, scan.frame_interval) == ("tyx", "mm", "loop", 0.04)
    assert_allclose(scan.spacing, (0.3, 0.2))
    assert_array_equal(scan.data, pixels)
    assert b"Secret" not in pickle.dumps(scan)


def test_palette_is_applied_once():
    path = SHIPPED / "examples_palette.dcm"
    header, scan = pydicom.dcmread(path), nm.read(path)
    assert (scan.axes, scan.data.dtype) == ("yxc", np.uint8)
    assert_array_equal(scan.data, apply_color_lut(header.pixel_array, header) >> 8)


def test_jpeg_cine_in_ybr_is_converted_once():
    path = SHIPPED / "examples_ybr_color.dcm"
    scan = nm.read(path)
    assert scan.axes == "tyxc"
    assert_array_equal(scan.data[7], pixel_array(path, index=7))
    assert scan.data[7, -1, 0].compute().max() < 10  # a second conversion makes black green


@pytest.mark.parametrize(
    ("name", "same"),
    [
        ("MR_small_jpeg_ls_lossless", "MR_small"),
        ("MR_small_bigendian", "MR_small"),
        ("MR_small_implicit", "MR_small"),
        ("MR_small_jp2klossless", "MR_small"),
        ("SC_rgb_jpeg_gdcm", "SC_rgb_rle"),
        ("image_dfl", "image_dfl"),
    ],
)
def test_lossless_encodings_agree(name, same):
    expected = pydicom.dcmread(SHIPPED / f"{same}.dcm").pixel_array
    assert_array_equal(nm.read(SHIPPED / f"{name}.dcm").data, expected)


@pytest.mark.parametrize("frames", [(), (2,)])
def test_monochrome1_is_inverted_within_its_bits(tmp_path, noise, frames):
    pixels = noise(*frames, 6, 7)
    scan = nm.read(save(tmp_path / "a.dcm", pixels, "MONOCHROME1", bits=12))
    assert_array_equal(scan.data, 4095 - pixels)


@pytest.mark.parametrize(("slope", "dtype"), [(1, np.int16), (0.5, np.float32)])
def test_rescale_applies_to_pixels_and_padding(tmp_path, noise, slope, dtype):
    pixels = noise(6, 7)
    fields = {"RescaleSlope": slope, "RescaleIntercept": -1024, "PixelPaddingValue": 2}
    scan = nm.read(save(tmp_path / "a.dcm", pixels, bits=12, **fields))
    assert (scan.data.dtype, scan.nodata) == (dtype, 2 * slope - 1024)
    assert_array_equal(scan.data, pixels * float(slope) - 1024)


def test_slices_come_in_position_order(tmp_path):
    save_slices(tmp_path, [6, 0, 9, 3], SliceThickness=1)
    save_slices(tmp_path, [0], "scout", ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    (tmp_path / "notes.txt").write_text("no image")
    (tmp_path / "report").write_bytes((SHIPPED / "reportsi.dcm").read_bytes())
    scan = nm.read(tmp_path)
    assert can_read(tmp_path)
    assert series_files(tmp_path) == [tmp_path / f"IM{i}" for i in range(4)]
    assert (scan.axes, scan.spacing, scan.unit) == ("zyx", (3, 0.5, 0.25), "mm")
    assert_array_equal(scan.data[:, 0, 0], [1, 3, 0, 2])
    assert_allclose(scan.affine @ [2, 2, 4, 1], [-11, -21, 6, 1])
    assert b"Secret" not in pickle.dumps(scan)


def test_repeated_positions_are_time_points(tmp_path):
    save_slices(tmp_path, [2, 0, 2, 0, 2, 0])
    scan = nm.read(tmp_path)
    assert scan.axes == "tzyx"
    assert_array_equal(scan.data[..., 0, 0], [[1, 0], [3, 2], [5, 4]])


def test_enhanced_file_is_ordered_and_scaled_frame_by_frame(tmp_path):
    shared = dataset(
        PixelMeasuresSequence=[dataset(PixelSpacing=[0.5, 0.5])],
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=AXIAL)],
    )
    per_frame = [
        dataset(
            PlanePositionSequence=[dataset(ImagePositionPatient=[0, 0, z])],
            PixelValueTransformationSequence=[dataset(RescaleSlope=z, RescaleIntercept=0)],
        )
        for z in (4, 2, 6)
    ]
    groups = {
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": per_frame,
    }
    scan = nm.read(save(tmp_path / "a.dcm", np.ones((3, 4, 5), np.uint16), **groups))
    assert (scan.axes, scan.spacing) == ("zyx", (2, 0.5, 0.5))
    assert_array_equal(scan.data[:, 0, 0], [2, 4, 6])


def test_a_converters_frames_come_in_the_order_of_their_numbers(tmp_path):
    for i in (10, 9, 1):
        made_up = {"SeriesInstanceUID": f"1.{i}", "SOPClassUID": SecondaryCaptureImageStorage}
        save(tmp_path / f"f{i}.dcm", np.full((4, 5), i, np.uint8), **made_up)
    assert_array_equal(nm.read(tmp_path).data[:, 0, 0], [1, 9, 10])
    assert not can_read(tmp_path)  # a batch takes separate series one by one


def test_two_series_need_a_choice(tmp_path):
    save_slices(tmp_path, [0, 1, 2])
    save_slices(tmp_path, [0, 1], "other", SeriesInstanceUID="1.2.4")
    with pytest.raises(ValueError, match="item="):
        nm.read(tmp_path)
    assert nm.read(tmp_path, item=1).size("z") == 2


@pytest.mark.parametrize(("depths", "cause"), [([0, 1, 3, 4], "apart"), ([0, 1, 1], "duplicated")])
def test_missing_and_duplicated_slices_are_refused(tmp_path, depths, cause):
    save_slices(tmp_path, depths)
    with pytest.raises(ValueError, match=cause):
        nm.read(tmp_path)


def test_a_truncated_slice_is_named(tmp_path):
    save_slices(tmp_path, [0, 1, 2])
    (tmp_path / "IM2").write_bytes((tmp_path / "IM2").read_bytes()[:400])
    with pytest.raises(ValueError, match="IM2"):
        nm.read(tmp_path)


def test_a_truncated_jpeg_cine_is_refused_at_once(tmp_path):
    (tmp_path / "a.dcm").write_bytes((SHIPPED / "examples_ybr_color.dcm").read_bytes()[:-5000])
    with pytest.raises(ValueError, match="truncated"):
        nm.read(tmp_path / "a.dcm")
