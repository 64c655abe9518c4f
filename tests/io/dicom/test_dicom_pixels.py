from functools import partial

import imagecodecs
import numpy as np
import pydicom
import pytest
from dicom_files import SHIPPED, at, dataset, numbered, order, save, save_enhanced
from numpy.testing import assert_array_equal
from pydicom import uid
from pydicom.encaps import encapsulate

import napari_mixtures as nm
from napari_mixtures.data.scan import LOSSY


def save_encoded(path, pixels, encode, syntax, kind="MONOCHROME2", fields=(), **how):
    data = encapsulate([bytes(encode(frame)) for frame in pixels], **how)
    return save(path, pixels, kind, syntax=syntax, PixelData=data, **dict(fields))


@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16"])
def test_htj2k_is_decoded(tmp_path, noise, syntax, dtype):
    pixels = noise(2, 33, 40, dtype=dtype) - (100 if dtype == "int16" else 0)
    encode = partial(imagecodecs.htj2k_encode, reversible=True)
    assert_array_equal(nm.read(save_encoded(tmp_path / "a", pixels, encode, syntax)).data, pixels)


@pytest.mark.parametrize(("kind", "transform"), [("RGB", False), ("YBR_RCT", True)])
def test_colour_htj2k_is_converted_once(tmp_path, noise, kind, transform):
    pixels = noise(2, 33, 40, 3, dtype="uint8")
    encode = partial(imagecodecs.htj2k_encode, reversible=True, rgb=transform)
    fields = {"PhotometricInterpretation": kind}
    path = save_encoded(tmp_path / "a", pixels, encode, uid.HTJ2KLossless, "RGB", fields)
    assert_array_equal(nm.read(path).data, pixels)


@pytest.mark.parametrize("fragments", [1, 3])
@pytest.mark.parametrize("table", [True, False])
def test_frames_are_found_however_they_are_split(tmp_path, noise, fragments, table):
    pixels, how = noise(4, 20, 30), {"fragments_per_frame": fragments, "has_bot": table}
    path = save_encoded(
        tmp_path / "a", pixels, imagecodecs.jpegls_encode, uid.JPEGLSLossless, **how
    )
    assert_array_equal(nm.read(path).data[::-1], pixels[::-1])


@pytest.mark.filterwarnings("ignore:Expected explicit VR")
def test_a_file_that_lacks_the_types_it_promises_is_read():
    path = SHIPPED / "SC_rgb_jpeg.dcm"
    assert_array_equal(nm.read(path).data, pydicom.dcmread(path).pixel_array)


@pytest.mark.parametrize(
    ("name", "lossy"),
    [
        ("examples_ybr_color", True),
        ("JPEG2000", True),
        ("examples_jpeg2k", None),
        ("CT_small", None),
    ],
)
def test_lossy_compression_is_noted(name, lossy):
    assert nm.read(SHIPPED / f"{name}.dcm").metadata.get(LOSSY) is lossy


@pytest.mark.parametrize(
    ("kind", "value", "limit", "shown"),
    [
        ("MONOCHROME2", 0, 20, [-1000, -1000, -1000, -979, 3095]),
        ("MONOCHROME1", 20, 0, [3075, 3075, 3075, 3074, -1000]),
    ],
)
def test_a_range_of_padding_is_all_nodata(tmp_path, kind, value, limit, shown):
    pixels = np.array([[0, 7, 20, 21, 4095]] * 2, np.uint16)
    fields = {"PixelPaddingValue": value, "PixelPaddingRangeLimit": limit}
    scan = nm.read(save(tmp_path / "a", pixels, kind, 12, RescaleIntercept=-1000, **fields))
    assert (np.asarray(scan.data[0]).tolist(), scan.nodata) == (shown, shown[0])


def test_signed_padding_that_is_written_as_unsigned_still_counts(tmp_path):
    header = pydicom.dcmread(save(tmp_path / "a", np.array([[-2000, -1500, -1499]] * 2, np.int16)))
    header.add_new("PixelPaddingValue", "US", 2**16 - 2000)
    header.add_new("PixelPaddingRangeLimit", "SS", -1500)
    header.save_as(tmp_path / "a")
    scan = nm.read(tmp_path / "a")
    assert_array_equal(scan.data[0] == scan.nodata, [True, True, False])


def test_padding_is_nan_where_each_frame_has_its_own_rescale(tmp_path):
    each = [at(z, PixelValueTransformation={"RescaleSlope": z}) for z in (1, 2)]
    pixels = np.array([[[2, 4]] * 2] * 2, np.uint16)
    scan = nm.read(save_enhanced(tmp_path / "a", each, pixels, PixelPaddingValue=4))
    assert_array_equal(scan.data[:, 0], [[2, np.nan], [4, np.nan]])


def test_a_modality_table_is_applied_to_signed_values(tmp_path):
    table = dataset()
    table.add_new("LUTDescriptor", "SS", [3, -1, 16])
    table.add_new("LUTData", "US", [10, 20, 50])
    pixels = np.array([[-9, -1, 0, 1, 9]] * 2, np.int16)
    scan = nm.read(save(tmp_path / "a", pixels, ModalityLUTSequence=[table]))
    assert_array_equal(scan.data[0], [10, 10, 20, 50, 50])


@pytest.mark.parametrize(
    "name", ["MR_small", "MR_small_RLE", "MR_small_jp2klossless", "image_dfl", "rtdose"]
)
@pytest.mark.parametrize(
    "claim",
    [
        {"NumberOfFrames": 200_000_000},
        {"NumberOfFrames": 100_000},
        {"NumberOfFrames": -5},
        {"Rows": 30_000, "Columns": 30_000},
    ],
)
def test_an_absurd_size_is_refused_on_opening(tmp_path, name, claim):
    header = pydicom.dcmread(SHIPPED / f"{name}.dcm")
    header.update(claim)
    header.save_as(tmp_path / "a.dcm")
    with pytest.raises(nm.ReadError, match=r"limit|truncated|claims"):
        nm.read(tmp_path / "a.dcm")


@pytest.mark.parametrize("syntax", [None, uid.DeflatedExplicitVRLittleEndian])
def test_the_header_is_not_parsed_again_for_each_frame(tmp_path, monkeypatch, syntax):
    scan = nm.read(save_enhanced(tmp_path / "a", [at(z) for z in range(30)], syntax=syntax))
    assert scan.data[0, 0, 0].compute() == 0
    monkeypatch.setattr(pydicom.filereader, "read_dataset", None)
    assert order(scan) == list(range(30))


def test_many_small_frames_share_chunks(tmp_path):
    scan = nm.read(save(tmp_path / "a", numbered(5000)))
    assert scan.data.npartitions <= 1024
    assert order(scan) == list(range(5000))
