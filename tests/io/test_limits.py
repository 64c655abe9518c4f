"""A header that claims too much is refused before anything of that size is made."""

import gzip
import json
import struct
import tracemalloc
import zlib

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io
import tifffile
import zarr
from PIL import Image

import napari_mixtures as nm

PLANE = np.zeros((8, 8), "uint8")


def described(text):
    return lambda path: tifffile.imwrite(path, PLANE, description=text, metadata=None)


def ome(planes):
    return described(
        '<?xml version="1.0"?><OME><Image><Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="8" '
        f'SizeY="8" SizeZ="{planes}" SizeC="1" SizeT="1"><TiffData/></Pixels></Image></OME>'
    )


def wide_tiff(path, side):
    tifffile.imwrite(path, PLANE, compression="zlib", metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages.first.tags[name].overwrite(side, dtype="I")


def nifti(path, shape):
    header = nibabel.Nifti2Header()
    header.set_data_shape(shape)
    header["vox_offset"] = 544
    path.write_bytes(gzip.compress(header.binaryblock + bytes(100)))


def png(path):
    Image.fromarray(PLANE).save(path)
    whole = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 10**5, 10**5) + whole[24:29]
    path.write_bytes(whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:])


def npy(path):
    with path.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (2 * 10**8, 8, 8)}
        np.lib.format.write_array_header_1_0(file, header)


def cells(path):
    scipy.io.savemat(path, {"a": np.full((3, 5), 1, object)})
    sizes = (struct.pack("<ii", *shape) for shape in [(3, 5), (2 * 10**4, 10**4)])
    path.write_bytes(path.read_bytes().replace(*sizes, 1))


def blank(shape, chunks):
    return lambda path: zarr.create_array(path, shape=shape, chunks=chunks, dtype="uint8")


def empty_hdf5(path, dtype, chunks):
    with h5py.File(path, "w") as file:
        file.create_dataset("raw", HUGE, dtype, chunks=chunks)


def listing(header, count=0):
    return lambda path: path.write_text(header + "\n" + "a\n" * count)


HUGE = (4000, 60000, 60000)
MHD = "DimSize = 8 8 16000000\nElementType = MET_UCHAR\nElementDataFile = "
NHDR = "NRRD0005\ntype: uchar\ndimension: 3\nsizes: 8 8 16000000\nencoding: raw\ndata file: "
FILES = {
    "pattern.mhd": listing(MHD + "s%d.raw 1 16000000 1"),
    "list.mhd": listing(MHD + "LIST", 16 * 10**6),
    "pattern.nhdr": listing(NHDR + "s%d.raw 1 16000000 1"),
    "list.nhdr": listing(NHDR + "LIST", 16 * 10**6),
    "endless.mhd": listing("NDims = 3", 16 * 10**6),
    "doubles.h5": lambda path: empty_hdf5(path, "float64", None),
    "imagej.tif": described("ImageJ=1.54f\nimages=200000000\nslices=200000000\n"),
    "short_imagej.tif": described("ImageJ=1.54f\nimages=10000000\nslices=10000000\n"),
    "ome.tif": ome(2 * 10**8),
    "short_ome.tif": ome(10**6),
    "shaped.tif": described(json.dumps({"shape": [2 * 10**8, 8, 8], "truncated": True})),
    "short_shaped.tif": described(json.dumps({"shape": [10**7, 8, 8], "truncated": True})),
    "wide.tif": lambda path: wide_tiff(path, 10**6),
    "one_strip.tif": lambda path: wide_tiff(path, 10**5),
    "planes.nii.gz": lambda path: nifti(path, (8, 8, 2 * 10**8)),
    "short.nii.gz": lambda path: nifti(path, (9000, 9000, 9000)),
    "wide.png": png,
    "planes.npy": npy,
    "cells.mat": cells,
    "wide.zarr": blank((10**6, 10**6), (256, 256)),
    "planes.zarr": blank((2 * 10**8, 8, 8), (1, 8, 8)),
    "one_chunk.zarr": blank((10**5, 10**5), (10**5, 10**5)),
}


@pytest.mark.parametrize("name", FILES)
def test_an_absurd_header_is_refused_in_little_memory(tmp_path, name):
    FILES[name](tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(nm.ReadError, match=r"the limit is|truncated|incomplete"):
            nm.read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_pillows_own_limit_does_not_refuse_a_large_mask(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    Image.fromarray(PLANE).save(tmp_path / "a.png")
    np.testing.assert_array_equal(nm.read(tmp_path / "a.png").data, PLANE)


@pytest.mark.parametrize("name", ["a.h5", "a.zarr"])
def test_a_plane_of_an_empty_scan_of_14_teravoxels_takes_little_memory(tmp_path, name):
    if name == "a.h5":
        empty_hdf5(tmp_path / name, "uint8", (1, 256, 256))
    else:
        blank(HUGE, (1, 256, 256))(tmp_path / name)
    tracemalloc.start()
    try:
        assert not nm.read(tmp_path / name).data[2000, :8, :8].compute().any()
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()
