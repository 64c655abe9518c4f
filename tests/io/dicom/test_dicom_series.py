import pickle

import pytest
from dicom_files import at, dataset, numbered, order, save, save_each, save_enhanced
from pydicom import uid

import napari_mixtures as nm
from napari_mixtures.io import can_read
from napari_mixtures.io.dicom.reader import series_files


def test_one_enhanced_file_a_volume_is_a_time_lapse(tmp_path):
    for i, second in enumerate((4, 0, 2)):
        when = {"FrameAcquisitionDateTime": f"2020010112000{second}"}
        each = [at(z, FrameContent=when) for z in (0, 3)]
        save_enhanced(tmp_path / f"{i}.dcm", each, numbered(2) + 10 * i, InstanceNumber=i)
    scan = nm.read(tmp_path)
    assert (scan.axes, scan.spacing, scan.frame_interval) == ("tzyx", (3, 0.5, 0.25), 2)
    assert order(scan) == [[10, 11], [20, 21], [0, 1]]
    assert can_read(tmp_path)
    assert len(series_files(tmp_path)) == 3


def test_enhanced_files_are_joined_only_if_they_form_a_grid(tmp_path):
    save_enhanced(tmp_path / "a.dcm", [at(0), at(1)])
    save_enhanced(tmp_path / "b.dcm", [at(2), at(3)])
    assert nm.read(tmp_path).data.shape == (4, 4, 6)
    save_enhanced(tmp_path / "b.dcm", [at(20), at(21), at(22)])
    assert not can_read(tmp_path)
    assert series_files(tmp_path, item=0) == [tmp_path / "b.dcm"]


def test_cines_of_one_series_stay_apart(tmp_path):
    for name in "ab":
        save(tmp_path / name, numbered(3), FrameTime=40)
    assert not can_read(tmp_path)
    with pytest.raises(nm.ReadError, match="item="):
        nm.read(tmp_path)


@pytest.mark.parametrize("alike", [1, 3])
@pytest.mark.parametrize(
    ("odd", "kind"),
    [
        ({"SeriesInstanceUID": "1.9"}, "different series"),
        ({"PatientID": "SecretOther"}, "different patients"),
        ({"PatientName": "Secret^Other"}, "different patients"),
        ({"shape": (5, 6)}, "different sizes"),
    ],
)
def test_unrelated_stills_are_no_stack_and_none_is_dropped(tmp_path, alike, odd, kind):
    with pytest.raises(nm.ReadError, match=kind) as refusal:
        nm.read(save_each(tmp_path, [{}] * alike + [odd], Modality="US"))
    assert "Secret" not in str(refusal.value)
    assert not can_read(tmp_path)


@pytest.mark.parametrize(
    "odd",
    [
        {"shape": (5, 6)},
        {"PatientID": "Other"},
        {"ImageOrientationPatient": [1, 0, 0, 0, 0.995, 0.1]},
    ],
)
def test_an_odd_last_slice_is_not_taken_for_a_scout(tmp_path, odd):
    with pytest.raises(nm.ReadError, match="item="):
        nm.read(save_each(tmp_path, [{"z": 0}, {"z": 1}, {"z": 2, **odd}]))


def test_a_screenshot_beside_stills_is_passed_over(tmp_path):
    shot = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "shape": (8, 8)}
    assert series_files(save_each(tmp_path, [{}, {}, shot])) == [tmp_path / "IM0", tmp_path / "IM1"]


def test_spectroscopy_among_slices_is_passed_over(tmp_path):
    spectrum = dataset(SOPClassUID=uid.MRSpectroscopyStorage, SOPInstanceUID="1.2.9")
    spectrum.update({"Rows": 1, "Columns": 1, "SpectroscopyData": bytes(64)})
    spectrum.save_as(tmp_path / "A", implicit_vr=True, enforce_file_format=True)
    assert order(nm.read(save_each(tmp_path, [{"z": 0}, {"z": 1}]))) == [0, 1]
    assert tmp_path / "A" not in series_files(tmp_path)
    with pytest.raises(nm.ReadError, match="spectroscopy"):
        nm.read(tmp_path / "A")


@pytest.mark.parametrize(
    "fields",
    [
        {"TotalPixelMatrixRows": 8, "TotalPixelMatrixColumns": 12},
        {"SOPClassUID": uid.VLWholeSlideMicroscopyImageStorage},
        {"DimensionOrganizationType": "TILED_FULL"},
    ],
)
def test_a_tiled_slide_is_refused_by_name(tmp_path, fields):
    with pytest.raises(nm.ReadError, match="tiled whole-slide"):
        nm.read(save(tmp_path / "a.dcm", numbered(4), **fields))


def test_a_scan_keeps_no_name_date_or_identifier(tmp_path):
    fields = {"SeriesInstanceUID": "1.2.77777777", "AcquisitionDate": "19871231"}
    fields |= {"SeriesDescription": "Secret", "AcquisitionTime": "120000"}
    each = [{"z": 0, "ImageType": ["ORIGINAL", "PRIMARY", part, "SECRET"]} for part in "MP"]
    scan = nm.read(save_each(tmp_path, each, **fields))
    kept = pickle.dumps(scan)
    assert not any(text in kept for text in (b"Secret", b"SECRET", b"77777777", b"19871231"))
    assert order(pickle.loads(kept)) == [0, 1]
