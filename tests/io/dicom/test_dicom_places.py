import gzip
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import (
    SHIPPED,
    at,
    dataset,
    groups,
    numbered,
    order,
    save,
    save_each,
    save_enhanced,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import napari_mixtures as nm
from napari_mixtures.data.grid import align_to_image

MOSAICS = Path(nibabel.__file__).parent / "nicom" / "tests" / "data"
RAS = np.array([-1, -1, 1])


def save_oblique(folder, pixels, turn, stride):
    row, column, _ = turn.as_matrix().T
    for i, plane in enumerate(pixels):
        save(
            folder / f"IM{len(pixels) - i}",
            plane,
            ImageOrientationPatient=np.round([*row, *column], 8).tolist(),
            ImagePositionPatient=np.round(i * np.array(stride) + (10, -20, 30), 6).tolist(),
            PixelSpacing=[0.5, 0.8],
            SliceThickness=1.5,
        )
    return [str(folder / f"IM{len(pixels) - i}") for i in range(len(pixels))]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("count", [1, 5])
def test_every_voxel_lies_where_simpleitk_has_it(tmp_path, noise, seed, count):
    turn = Rotation.random(random_state=seed)
    files = save_oblique(tmp_path, noise(count, 6, 7), turn, turn.apply([0, 0, 2]))
    scan, theirs = nm.read(tmp_path), sitk.ReadImage(files if count > 1 else files[0])
    assert_array_equal(scan.data, sitk.GetArrayFromImage(theirs).squeeze())
    z, y, x = count - 1, 5, 6
    ours = scan.affine @ ([z, y, x, 1] if count > 1 else [y, x, 0, 1])
    assert_allclose(ours[:3] * RAS, theirs.TransformIndexToPhysicalPoint((x, y, z)), atol=1e-4)


def test_a_tilted_gantry_shears_the_grid_and_shrinks_the_voxel(tmp_path, noise):
    tilt = Rotation.from_euler("x", 20, degrees=True)
    files = save_oblique(tmp_path, noise(5, 6, 7), tilt, [0, 0, 2])
    scan = nm.read(tmp_path)
    assert_allclose(scan.spacing, (2, 0.5, 0.8))
    assert_allclose(scan.pixel_size("zyx"), 2 * np.cos(np.radians(20)) * 0.5 * 0.8)
    for z, file in enumerate(files):
        theirs = sitk.ReadImage(file).TransformIndexToPhysicalPoint((6, 5, 0))
        assert_allclose((scan.affine @ [z, 5, 6, 1])[:3] * RAS, theirs, atol=1e-4)


@pytest.mark.parametrize(("count", "degrees"), [(1, 0), (1, 35), (5, 0), (5, 20)])
def test_a_mask_with_its_rows_reversed_is_laid_on_the_series(tmp_path, noise, count, degrees):
    pixels, tilt = noise(count, 6, 7), Rotation.from_euler("x", degrees, degrees=True)
    (tmp_path / "series").mkdir()
    save_oblique(tmp_path / "series", pixels, tilt, [0, 0, 2])
    row, column, normal = tilt.as_matrix().T
    # As from dcm2niix, columns come first, and rows run from the last to the first.
    edges = [0.8 * row, -0.5 * column, [0, 0, 2] if count > 1 else 1.5 * normal]
    corner = (10, -20, 30) + 5 * 0.5 * column
    affine = nibabel.affines.from_matvec(np.transpose(edges * RAS), corner * RAS)
    nibabel.save(nibabel.Nifti1Image(pixels.T[:, ::-1], affine), tmp_path / "mask.nii")
    laid = align_to_image(nm.read(tmp_path / "mask.nii"), nm.read(tmp_path / "series"))
    assert_array_equal(laid.array, pixels.squeeze())


@pytest.mark.parametrize(
    ("each", "step", "slices"),
    [
        ([{"SliceThickness": 5}] * 3, None, [0, 1, 2]),
        ([{"Modality": "CT"}] * 3, None, [0, 1, 2]),
        ([{"SliceThickness": 5, "SpacingBetweenSlices": 2}] * 3, 2, [0, 1, 2]),
        ([{"SliceThickness": 5, "SliceLocation": z} for z in (3, 0, 6)], 3, [1, 0, 2]),
        ([{"ImagePositionPatient": [x, 0, 0]} for x in (8, 0, 4)], 4, [1, 2, 0]),
    ],
)
def test_neither_a_slice_step_nor_an_orientation_is_guessed(tmp_path, each, step, slices):
    scan = nm.read(save_each(tmp_path, each))
    assert (scan.axes, scan.spacing, scan.affine) == ("zyx", (step, 0.5, 0.25), None)
    assert (scan.pixel_size("yx"), scan.pixel_size("zyx")) == (0.125, step and step * 0.125)
    assert order(scan) == slices


def test_slices_whose_step_drifts_are_refused(tmp_path):
    depths = np.cumsum([1.0] * 6 + [1.2] * 6).round(3)
    with pytest.raises(nm.ReadError, match=r"from 1 to 1\.2 mm apart"):
        nm.read(save_each(tmp_path, [{"z": z} for z in depths]))


@pytest.mark.parametrize("depths", [(0, 1, 2), (0, 0, 0)])
def test_a_frame_that_is_shifted_sideways_is_refused(tmp_path, depths):
    each = [{"z": z} for z in depths]
    each[1]["ImagePositionPatient"] = [13, 20, depths[1]]
    with pytest.raises(nm.ReadError, match="sideways"):
        nm.read(save_each(tmp_path, each))


def test_rounded_positions_of_one_slice_are_one_place(tmp_path):
    scan = nm.read(save_each(tmp_path, [{"z": z} for z in (0, 2, 0.004, 2.004)]))
    assert order(scan) == [[0, 1], [2, 3]]


def mosaic(folder, name="siemens_dwi_0"):
    path = folder / f"{name}.dcm"
    header = pydicom.dcmread(gzip.open(MOSAICS / f"{name}.dcm.gz"))  # noqa: SIM115
    tiles = np.arange(49, dtype=np.uint16).reshape(7, 7)
    header.PixelData = np.kron(tiles, np.ones((128, 128), np.uint16)).tobytes()
    header.save_as(path)
    return path, header


def test_a_siemens_mosaic_is_a_volume(tmp_path):
    scan = nm.read(mosaic(tmp_path)[0])
    assert (scan.axes, scan.data.shape) == ("zyx", (48, 128, 128))
    assert order(scan) == list(range(48))
    assert_allclose(scan.spacing, (3, 1.796875, 1.796875))
    # Where dcm2niix 1.0.20260724 puts the same voxel
    assert_allclose(scan.affine[:3, 3], [115, 135.0285, -78.7105], atol=1e-3)


def test_mosaics_of_two_weightings_are_channels(tmp_path):
    mosaic(tmp_path), mosaic(tmp_path, "siemens_dwi_1000")
    scan = nm.read(tmp_path)
    assert (scan.axes, scan.channel_names) == ("czyx", ("b 0", "b 1000"))


def test_a_mosaic_without_its_private_fields_has_no_place_or_is_refused(tmp_path):
    path, header = mosaic(tmp_path)
    del header[0x29, 0x1010]
    header.save_as(path)
    scan = nm.read(path)
    assert (scan.data.shape, scan.spacing[0], scan.affine) == ((48, 128, 128), 3, None)
    header.remove_private_tags()
    header.save_as(path)
    with pytest.raises(nm.ReadError, match="Siemens mosaic"):
        nm.read(path)


def test_an_enhanced_ultrasound_volume_has_its_times_data_types_and_planes(tmp_path):
    each = [
        groups(
            PlanePositionVolume={"ImagePositionVolume": [0, 0, z]},
            TemporalPosition={"TemporalPositionTimeOffset": t},
            ImageDataType={"DataType": kind},
        )
        for t in (0.05, 0)
        for z in (0, 0.7, 1.4)
        for kind in ("FLOW_VELOCITY", "TISSUE_INTENSITY")
    ]
    shared = groups(
        PixelMeasures={"PixelSpacing": [0.5, 0.25]},
        PlaneOrientationVolume={"ImageOrientationVolume": [1, 0, 0, 0, 1, 0]},
    )
    kind = {"SOPClassUID": pydicom.uid.EnhancedUSVolumeStorage, "Modality": "US"}
    scan = nm.read(save_enhanced(tmp_path / "a.dcm", each, shared=shared, **kind))
    assert (scan.axes, scan.spacing, scan.frame_interval) == ("tczyx", (0.7, 0.5, 0.25), 0.05)
    assert scan.channel_names == ("Tissue intensity", "Flow velocity")
    assert order(scan) == [[[7, 9, 11], [6, 8, 10]], [[1, 3, 5], [0, 2, 4]]]


def test_planes_of_one_file_that_are_not_parallel_are_no_stack(tmp_path):
    across = at(0, PlaneOrientation={"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]})
    path = save_enhanced(tmp_path / "a.dcm", [at(0), across, at(1)])
    with pytest.raises(nm.ReadError, match="not parallel"):
        nm.read(path)
    assert order(nm.read(path, item=0)) == [0, 2]


def test_gated_spect_has_its_time_slots(tmp_path):
    detector = dataset(ImagePositionPatient=[1, 2, 3], ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    fields = {"SliceVector": [1, 2, 3] * 2, "TimeSlotVector": [1, 1, 1, 2, 2, 2], "Modality": "NM"}
    fields |= {"SpacingBetweenSlices": 4, "PixelSpacing": [4, 4]}
    path = save(tmp_path / "a.dcm", numbered(6), DetectorInformationSequence=[detector], **fields)
    scan = nm.read(path)
    assert (scan.axes, order(scan)) == ("tzyx", [[0, 1, 2], [3, 4, 5]])
    assert_allclose(scan.affine @ [2, 0, 0, 1], [-1, -2, 11, 1])


def test_a_dose_grid_lies_where_simpleitk_has_it():
    scan, theirs = nm.read(SHIPPED / "rtdose.dcm"), sitk.ReadImage(SHIPPED / "rtdose.dcm")
    corner = theirs.TransformIndexToPhysicalPoint((9, 8, 14))
    assert_allclose((scan.affine @ [14, 8, 9, 1])[:3] * RAS, corner, atol=1e-4)
