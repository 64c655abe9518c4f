"""Against SimpleITK and pynrrd, and against the formats' specifications where those write less."""

import bz2
import gzip
import zlib

import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import napari_mixtures as nm
from napari_mixtures.data.grid import align_to_image

ENDINGS = [".mha", ".mhd", ".nrrd", ".nhdr"]
TO_RAS = np.array([-1, -1, 1])


def placed(pixels, vector=False):
    image = sitk.GetImageFromArray(pixels, isVector=vector)
    count = image.GetDimension()
    turn = np.eye(count)
    angles = (0.3, -0.2, 1.1) if count > 2 else (0, 0, 0.4)
    turn[:3, :3] = Rotation.from_euler("xyz", angles).as_matrix()[:count, :count]
    image.SetSpacing((0.5, 0.7, 2.0, 3.0)[:count])
    image.SetOrigin((11.0, -7.0, 4.0, 0.0)[:count])
    image.SetDirection(turn.ravel())
    return image


def assert_same_place(scan, image):
    count = len(scan.spatial_axes)
    for index in (np.zeros(count), np.array([3.0, 5, 7])[:count]):
        itk_index = np.pad(index[::-1], (0, image.GetDimension() - count))
        point = np.pad(image.TransformContinuousIndexToPhysicalPoint(itk_index.tolist()), (0, 1))[
            :3
        ]
        found = scan.affine[:3, :count] @ index + scan.affine[:3, 3]
        assert_allclose(found, point * TO_RAS, atol=1e-4)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    ("shape", "axes", "dtype"),
    [
        ((9, 11), "yx", "uint8"),
        ((9, 11, 3), "yxc", "uint8"),
        ((1, 9, 11), "yx", "int64"),
        ((4, 9, 11), "zyx", "int16"),
        ((4, 9, 11, 2), "zyxc", "float32"),
        ((3, 4, 9, 11), "tzyx", "uint32"),
    ],
)
def test_as_itk_wrote_it(tmp_path, noise, ending, compressed, shape, axes, dtype):
    pixels = noise(*shape, dtype=dtype)
    image = placed(pixels, vector="c" in axes)
    sitk.WriteImage(image, tmp_path / f"a b{ending}", compressed)
    scan = nm.read(tmp_path / f"a b{ending}")
    assert (scan.axes, scan.unit, scan.data.dtype, scan.frame_interval) == (axes, "mm", dtype, None)
    assert_array_equal(scan.data, pixels.squeeze())
    assert_array_equal(scan.data[..., 1:3, 1:], pixels.squeeze()[..., 1:3, 1:])
    assert_allclose(scan.spacing, image.GetSpacing()[: len(scan.spacing)][::-1])
    assert_same_place(scan, image)


@pytest.mark.parametrize("ending", [".mha", ".nrrd"])
@pytest.mark.parametrize("shape", [(6, 20, 24), (1, 20, 24), (20, 1, 24)])
def test_exports_lie_on_their_source(tmp_path, noise, ending, shape):
    image = placed(noise(*shape))
    sitk.WriteImage(image, tmp_path / f"in{ending}")
    scan = nm.read(tmp_path / f"in{ending}")
    through_zarr = nm.read(nm.write(scan, tmp_path / "out.zarr"))
    for number, source in enumerate((scan, through_zarr)):
        out = sitk.ReadImage(nm.write(source, tmp_path / f"{number}.nii.gz"))
        laid = sitk.Resample(out, image, interpolator=sitk.sitkNearestNeighbor)
        assert_array_equal(sitk.GetArrayFromImage(laid), sitk.GetArrayFromImage(image))


@pytest.mark.parametrize("image_ending", [".mhd", ".nrrd"])
@pytest.mark.parametrize("other", [".mha", ".nrrd", ".nii.gz"])
def test_a_mask_is_laid_by_its_place(tmp_path, noise, image_ending, other):
    pixels = noise(6, 20, 24)
    image = placed(pixels)
    mask = sitk.DICOMOrient(image > 100, "SRA")
    sitk.WriteImage(image, tmp_path / f"image{image_ending}")
    sitk.WriteImage(mask, tmp_path / f"mask{other}")
    scan = nm.read(tmp_path / f"image{image_ending}")
    assert_array_equal(align_to_image(nm.read(tmp_path / f"mask{other}"), scan).array, pixels > 100)
    mask.SetOrigin(np.add(mask.GetOrigin(), 3).tolist())
    sitk.WriteImage(mask, tmp_path / f"moved{other}")
    with pytest.raises(ValueError, match="same grid"):
        align_to_image(nm.read(tmp_path / f"moved{other}"), scan)


@pytest.mark.parametrize("space", ["right-anterior-superior", "LAS", "LPS", "scanner-xyz"])
@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2", "ascii"])
def test_nrrd_spaces_and_encodings(tmp_path, noise, space, encoding):
    pixels, path = noise(4, 9, 11, dtype=">i2"), str(tmp_path / "a.nrrd")
    header = {"space": space, "space origin": [1, 2, 3], "kinds": ["domain"] * 3}
    header["space directions"] = [[0, 0.5, 0], [-0.7, 0, 0], [0, 0, 2]]
    nrrd.write(path, pixels, header | {"encoding": "raw"}, index_order="C")
    image = sitk.ReadImage(path)
    nrrd.write(path, pixels, header | {"encoding": encoding}, index_order="C")
    scan = nm.read(path)
    assert_array_equal(scan.data, pixels)
    assert_same_place(scan, image)


NONE = [np.nan] * 3
STEPS = np.diag([1.0, 2, 3]).tolist()
SEQUENCE = {"axis 0 index type": "numeric", "axis 0 index values": "2 2.5 4"}


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ({}, {"axes": "tzyx", "unit": None, "affine": None}),
        (
            {"spacings": [1, 2, 3, 40], "units": ["um", "um", "um", "ms"]},
            {"axes": "tzyx", "spacing": (3, 2, 1), "unit": "µm", "frame_interval": 0.04},
        ),
        (
            {"space directions": [NONE, *STEPS], "kinds": ["RGB-color", *["space"] * 3]},
            {"axes": "zyxc", "channel_names": ("red", "green", "blue")},
        ),
        (
            {"space directions": [*STEPS, NONE], "space units": ["microns"] * 3},
            {"axes": "czyx", "spacing": (3, 2, 1), "unit": "µm"},
        ),
        (
            {"space directions": [NONE, *STEPS], "units": ["s", "", "", ""], **SEQUENCE},
            {"axes": "zyxt", "frame_times": (0, 0.5, 2)},
        ),
    ],
)
def test_nrrd_axes(tmp_path, noise, header, expected):
    pixels = noise(2, 5, 6, 3)
    nrrd.write(str(tmp_path / "a.nrrd"), pixels, header, index_order="C")
    scan = nm.read(tmp_path / "a.nrrd")
    assert {name: getattr(scan, name) for name in expected} == expected
    assert_array_equal(scan.data, pixels)


MHD = "ObjectType = Image\nNDims = 3\nDimSize = 11 9 4\nElementType = MET_USHORT\n"
NHDR = "NRRD0005\ntype: ushort\ndimension: 3\nsizes: 11 9 4\nendian: big\n"
BIG = "ElementByteOrderMSB = True\n"
LIST = "LIST\ns1.raw\ns2.raw\ns3.raw\ns4.raw"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.mhd", f"{MHD}{BIG}ElementDataFile = {LIST}"),
        ("a.mhd", f"{MHD}{BIG}ElementDataFile = s%d.raw 1 4 1"),
        ("a.mhd", f"{MHD}{BIG}HeaderSize = 5\nElementDataFile = all.raw"),
        ("a.mhd", f"{MHD}{BIG}HeaderSize = -1\nElementDataFile = all.raw"),
        ("a.nhdr", f"{NHDR}encoding: raw\ndata file: {LIST}"),
        ("a.nhdr", f"{NHDR}encoding: raw\ndatafile: s%d.raw 1 4 1"),
        ("a.nhdr", f"{NHDR}encoding: raw\nline skip: 1\nbyte skip: 2\ndata file: all.raw"),
        ("a.nhdr", f"{NHDR}encoding: raw\nbyte skip: -1\ndata file: ./all.raw"),
        ("a.nhdr", f"{NHDR}encoding: gzip\nbyte skip: 5\ndata file: all.gz"),
    ],
)
def test_data_in_other_files(tmp_path, noise, name, text):
    pixels = noise(4, 9, 11, dtype=">u2")
    for number, plane in enumerate(pixels, start=1):
        plane.tofile(tmp_path / f"s{number}.raw")
    whole = b"ab\ncd" + pixels.tobytes()
    (tmp_path / "all.raw").write_bytes(whole)
    (tmp_path / "all.gz").write_bytes(gzip.compress(whole[:99]) + gzip.compress(whole[99:]))
    (tmp_path / name).write_text(text + "\n")
    assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / name)), pixels)
    scan = nm.read(tmp_path / name)
    assert_array_equal(scan.data, pixels)
    assert scan.unit is None


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ("gone.raw", "gone.raw is missing"),
        ("../private.raw", "outside its folder"),
        ("short.raw", "truncated"),
        ("LIST\nshort.raw\nshort.raw\nshort.raw", "3 data files"),
    ],
)
def test_bad_data_files(tmp_path, named, cause):
    (folder := tmp_path / "scan").mkdir()
    (tmp_path / "private.raw").write_bytes(bytes(2000))
    (folder / "short.raw").write_bytes(bytes(200))
    (folder / "a.mhd").write_text(f"{MHD}ElementDataFile = {named}\n")
    with pytest.raises(nm.ReadError, match=cause):
        nm.read(folder / "a.mhd")


def test_a_tracked_sweep_is_frames(tmp_path, noise):
    image = sitk.GetImageFromArray(noise(3, 9, 11))
    for number, time in enumerate((10, 10.1, 10.4)):
        image.SetMetaData(f"Seq_Frame{number:04}_Timestamp", str(time))
    sitk.WriteImage(image, tmp_path / "a.mha")
    scan = nm.read(tmp_path / "a.mha")
    assert (scan.axes, scan.unit) == ("tyx", None)
    assert_allclose(scan.times, (0, 0.1, 0.4))


def test_a_compressed_volume_is_read_in_any_order_and_checked(tmp_path, noise, monkeypatch):
    monkeypatch.setattr("napari_mixtures.io.deflated.SEEK_BYTES", 1000)
    monkeypatch.setattr("napari_mixtures.io.deflated.READ_BYTES", 300)
    pixels = noise(20, 30, 40)
    pixels[5:12] = 0
    head = MHD.replace("11 9 4", "40 30 20") + "CompressedData = True\nElementDataFile = LOCAL\n"
    packed = bytearray(zlib.compress(pixels.tobytes(), 1))
    (tmp_path / "a.mha").write_bytes(head.encode() + packed)
    scan = nm.read(tmp_path / "a.mha")
    for z in (13, 2, 19, 7, 0, 19):
        assert_array_equal(scan.data[z, 3:17, 5:], pixels[z, 3:17, 5:])
    packed[-1] ^= 1
    (tmp_path / "b.mha").write_bytes(head.encode() + packed)
    with pytest.raises(nm.ReadError, match="damaged"):
        nm.read(tmp_path / "b.mha").data.compute()


STAMPS = {f"Seq_Frame{i:04}_Timestamp": str(time) for i, time in enumerate((10, 10.1, 10.4))}


@pytest.mark.parametrize("step", [1, 0.2])
@pytest.mark.parametrize(
    ("shape", "axes", "kinds"),
    [
        ((3, 9, 11), "tyx", "domain domain list"),
        ((3, 9, 11), "tyx", "domain domain time"),
        ((3, 9, 11, 3), "tyxc", "vector domain domain list"),
        ((3, 9, 11, 3), "tyxc", "RGB-color domain domain list"),
        ((3, 4, 9, 11), "tzyx", "domain domain domain list"),
    ],
)
def test_a_tracked_sweep_in_nrrd_is_frames(tmp_path, noise, shape, axes, kinds, step):
    pixels, spatial = noise(*shape, dtype="uint8"), kinds.count("domain")
    rows = iter(step * np.eye(spatial))
    directions = [next(rows) if k == "domain" else [np.nan] * spatial for k in kinds.split()]
    header = {"kinds": kinds.split(), "space dimension": spatial, "space directions": directions}
    nrrd.write(str(tmp_path / "a.igs.nrrd"), pixels, header | STAMPS, index_order="C")
    scan = nm.read(tmp_path / "a.igs.nrrd")
    assert (scan.axes, scan.spacing) == (axes, (step,) * spatial)
    assert (scan.unit, scan.is_colour) == (None if step == 1 else "mm", "c" in axes)
    assert_allclose(scan.times, (0, 0.1, 0.4))
    assert_array_equal(scan.data, pixels)


def test_a_list_without_times_is_guessed_to_be_channels(tmp_path, noise):
    header = {"kinds": ["domain", "domain", "list"]}
    nrrd.write(str(tmp_path / "a.nrrd"), noise(5, 9, 11), header, index_order="C")
    scan = nm.read(tmp_path / "a.nrrd")
    assert (scan.axes, scan.metadata["guessed_axes"]) == ("cyx", True)


@pytest.mark.parametrize("skip", [7, -1])
@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("bzip2", bz2.compress)])
def test_a_byte_skip_counts_decompressed_bytes(tmp_path, noise, encoding, pack, skip):
    pixels, path = noise(4, 9, 11, dtype=">u2"), tmp_path / "a.nrrd"
    header = f"{NHDR}encoding: {encoding}\nbyte skip: {skip}\n\n".encode()
    path.write_bytes(header + pack(b"a start" + pixels.tobytes()))
    assert_array_equal(nm.read(path).data, pixels)
    if skip < 0:
        assert_array_equal(nrrd.read(str(path), index_order="C")[0], pixels)
    path.write_bytes(header + pack(pixels.tobytes()[:-2]))
    with pytest.raises(nm.ReadError, match="truncated"):
        nm.read(path).data.compute()


def test_the_spellings_that_nrrd_allows(tmp_path, noise):
    pixels = noise(4, 9, 11, dtype=">u2")
    header = (
        "NRRD0005\r\n# a comment\r\nType: UShort\r\ndimension: 3\r\nsizes: 11 9 4\r\n"
        "Endian: BIG\r\nencoding: RAW\r\nspace: Left-Posterior-Superior\r\n"
        "space directions: (0, 0.5, 0)  ( -0.7,0,0 ) (0,  0, 2)\r\nspace origin: (1, 2, 3)\r\n"
        "type:=biopsy\r\nnote:=first: a\r\nnote:=second\r\n\r\n"
    )
    (tmp_path / "a.nrrd").write_bytes(header.encode() + pixels.tobytes())
    scan, image = nm.read(tmp_path / "a.nrrd"), sitk.ReadImage(tmp_path / "a.nrrd")
    assert_array_equal(scan.data, sitk.GetArrayFromImage(image))
    assert_same_place(scan, image)
