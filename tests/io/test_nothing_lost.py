"""No input is replaced, no stale map stays, and nothing of the user's goes."""

from dataclasses import replace

import dask
import dask.array as da
import h5py
import nibabel
import numpy as np
import pytest
import tifffile
import yaozarrs
import zarr
from numpy.testing import assert_array_equal

import napari_mixtures as nm
from napari_mixtures.data.tissue_class import TissueClass
from napari_mixtures.io.contents import read_maps
from napari_mixtures.io.writing.api import write_maps
from napari_mixtures.io.writing.maps import Map, record_of

ENDINGS = [".zarr", ".ome.tif", ".nii.gz"]
IMAGE = np.random.default_rng(0).normal([40] * 16 + [90] * 16, 8, (5, 24, 32)).astype("uint16")
STROKES = np.zeros(IMAGE.shape, "uint8")
STROKES[2, 4:20, 3], STROKES[2, 4:20, 28] = 2, 7
CLASSES = [TissueClass(2, '<b>é &amp; "壁"\n', "#102030"), TissueClass(7, "=SUM(A1)", "#ffee00")]


@pytest.fixture(scope="module")
def result():
    return nm.segment(IMAGE, classes=2)


def contents(path):
    return {file: file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file()}


def assert_refused(data, path):
    before = contents(path.parent)
    with pytest.raises(FileExistsError, match="an input"):
        nm.write(data, path, overwrite=True)
    assert contents(path.parent) == before


def delayed(function, *arguments):
    return da.from_delayed(dask.delayed(function)(*arguments), IMAGE.shape, IMAGE.dtype)


class Wrapper:
    """As xarray has them around a stored array."""

    def __init__(self, array):
        self._array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __getitem__(self, key):
        return self._array[key]


def composed(path):
    """A reader that holds the name only in pieces."""
    folder, name = str(path.parent), path.name[::-1]
    return delayed(
        lambda: np.asarray(nm.read(f"{folder}/{name[::-1]}").data).reshape(IMAGE.shape) + 1
    )


def in_memory(path):
    scan = nm.read(path)
    return replace(scan, data=np.asarray(scan.data)[:, 2:] + 1)


def save(path, pixels):
    if path.suffix == ".zarr":
        zarr.create_array(path, data=pixels, chunks=(1, 24, 32))
    elif path.suffix == ".tif":
        tifffile.imwrite(path, pixels, photometric="minisblack")
    else:
        nibabel.save(nibabel.Nifti1Image(pixels, np.eye(4)), path)
    return path


OPENED = {
    "from_zarr.zarr": lambda p: da.from_zarr(str(p)),
    "inline.zarr": lambda p: da.from_zarr(p, inline_array=True)[:, 2:] + 1,
    "component.zarr": lambda p: da.from_zarr(str(p.parent), component=p.name)[:, 2:],
    "store.zarr": lambda p: da.from_zarr(zarr.storage.LocalStore(p))[:, 2:],
    "fsspec.zarr": lambda p: zarr.open(zarr.storage.FsspecStore.from_url(p.as_uri()), mode="r"),
    "open.zarr": zarr.open,
    "loaded.zarr": lambda p: zarr.open(p)[:],
    "persisted.zarr": lambda p: da.from_zarr(p).persist(),
    "optimized.zarr": lambda p: dask.optimize(da.from_zarr(p)[:, 2:] + 1)[0],
    "wrapped.zarr": lambda p: da.from_array(Wrapper(zarr.open(p)), name=False)[:, 2:],
    "composed.zarr": composed,
    "aszarr.tif": lambda p: da.from_zarr(zarr.open(tifffile.imread(p, aszarr=True)))[:, 2:],
    "memmap.tif": tifffile.memmap,
    "plane.tif": lambda p: np.array(tifffile.memmap(p)[2]),
    "cropped.tif": lambda p: tifffile.memmap(p)[:, 2:],
    "dask_memmap.tif": lambda p: da.from_array(tifffile.memmap(p)),
    "imread.tif": lambda p: tifffile.imread(p).T.astype(float),
    "delayed.tif": lambda p: delayed(tifffile.imread, p)[:, 2:],
    "captured.tif": lambda p: da.zeros(IMAGE.shape).map_blocks(lambda _: tifffile.imread(p)),
    "composed.tif": composed,
    "read.tif": in_memory,
    "proxy.nii": lambda p: nibabel.load(p).dataobj,
    "lazy_proxy.nii.gz": lambda p: da.from_array(nibabel.load(p).dataobj, name=False)[:, 2:],
    "fdata.nii.gz": lambda p: nibabel.load(p).get_fdata(),
}


@pytest.mark.parametrize("name", OPENED)
def test_an_input_is_never_replaced_however_it_was_opened(tmp_path, result, name):
    path = save(tmp_path / name, IMAGE)
    opened = OPENED[name](path)
    assert_refused(nm.segment(opened, result.model), path)
    assert_refused(opened, path)


@pytest.mark.parametrize("opened", ["array", "h5py"])
def test_nor_is_a_folder_that_holds_an_input(tmp_path, opened):
    path = nm.write(np.ones((4, 4)), tmp_path / "out.zarr")
    np.save(path / "raw.npy", IMAGE)
    with h5py.File(path / "raw.h5", "w") as file:
        file.create_dataset("raw", data=IMAGE, chunks=True)
    with h5py.File(path / "raw.h5") as file:
        assert_refused(file["raw"] if opened == "h5py" else np.load(path / "raw.npy", "r"), path)


@pytest.mark.parametrize("ending", ENDINGS)
def test_nor_is_our_own_export_of_an_input(tmp_path, result, ending):
    path = nm.write(IMAGE, tmp_path / f"in{ending}")
    for opened in (composed(path), in_memory(path), IMAGE):
        assert_refused(nm.segment(opened, classes=2), path)
    labels = Map("strokes", nm.read(path).with_labels(np.ones((4, 4, 4), "uint8")), CLASSES)
    with pytest.raises(FileExistsError, match="an input"):
        write_maps([labels], path, record_of(None, None), overwrite=True)


@pytest.mark.parametrize("image", [IMAGE, da.from_array(IMAGE)], ids=["eager", "lazy"])
@pytest.mark.parametrize("name", ["a.zarr", "a.tif"])
def test_nor_are_masks_and_strokes(tmp_path, result, image, name):
    path = save(tmp_path / name, STROKES)
    assert_refused(nm.segment(image, scribbles=nm.read(path)), path)
    path = save(tmp_path / f"mask_{name}", 255 * (IMAGE > 35).astype("uint8"))
    for mask in (nm.read(path), np.asarray(nm.read(path).data) > 0):
        assert_refused(nm.segment(image, result.model, mask=mask), path)
    path = nm.write(result, tmp_path / f"labels_{name}", with_image=False)
    assert_refused(nm.segment(image, mask=nm.read(path), classes=3), path)


def test_nor_is_another_file_of_an_ome_tiff(tmp_path):
    planes = "".join(
        f'<TiffData FirstZ="{i}" IFD="0"><UUID FileName="{i}.tif">u{i}</UUID></TiffData>'
        for i in range(2)
    )
    for i in range(2):
        xml = (
            f'<?xml version="1.0"?><OME UUID="u{i}"><Image><Pixels DimensionOrder="XYZCT" '
            f'Type="uint16" SizeX="32" SizeY="24" SizeZ="2" SizeC="1" SizeT="1">{planes}'
            "</Pixels></Image></OME>"
        )
        tifffile.imwrite(tmp_path / f"{i}.tif", IMAGE[i], description=xml, metadata=None)
    assert_refused(nm.read(tmp_path / "0.tif"), tmp_path / "1.tif")


@pytest.mark.parametrize("name", ["out.zarr", "out.tif", "out.nii"])
def test_what_is_no_input_is_replaced_when_asked(tmp_path, name):
    source = save(tmp_path / "in.zarr", IMAGE)
    for i, image in enumerate([IMAGE, nm.read(source), da.from_zarr(source) + 0]):
        path = save(tmp_path / f"{i}{name}", IMAGE + 1)
        nm.write(nm.segment(image, classes=2, mask=IMAGE > 35), path, overwrite=True)
    for classes, image in enumerate([IMAGE, composed(source), IMAGE], start=2):
        again = nm.segment(image, classes=classes, mask=IMAGE > 35)
        nm.write(again, path, maps=["corrected", "image"], overwrite=True)
        assert nm.read_record(path)["settings"]["classes"] == classes


@pytest.mark.parametrize("ending", [".tif", ".ome.tif", ".nii.gz"])
def test_a_rerun_removes_our_stale_maps_and_nothing_else(tmp_path, result, ending):
    path = nm.write(result, tmp_path / f"out{ending}", maps=["uncertainty", "detail", "image"])
    nm.write(result, tmp_path / f"out_labels{ending}")
    nm.write(result, tmp_path / f"out_2{ending}", maps=["detail"])
    (tmp_path / f"out_detail{ending}").rename(tmp_path / f"out_kept{ending}")
    (tmp_path / f"out_posteriors{ending}").write_text("mine")
    nm.write(nm.segment(nm.read(tmp_path / f"out_image{ending}")), path, overwrite=True)
    names = ["", "_2", "_2_detail", "_image", "_kept", "_labels", "_posteriors"]
    assert sorted(tmp_path.iterdir()) == sorted(tmp_path / f"out{n}{ending}" for n in names)


def test_a_rerun_keeps_what_the_user_put_in_our_zarr(tmp_path, result):
    path = nm.write(result, tmp_path / "out.zarr", maps=["uncertainty"])
    strokes = Map("strokes", nm.read(path).with_labels(STROKES), CLASSES)
    write_maps([strokes], path, record_of(None, None), overwrite=True)
    nm.write(STROKES, path / "maps" / "mine.zarr")
    zarr.create_array(path / "tables" / "cells", data=np.arange(5))
    zarr.open(path).attrs["notes"] = "good"
    for folder in (path, path / "labels" / "classes"):
        (folder / "notes.txt").write_text("mine")
    theirs = ["labels/strokes", "maps/mine.zarr", "tables", "notes.txt", "labels/classes/notes.txt"]
    before = [contents(path / name) for name in theirs]
    nm.write(nm.segment(IMAGE, classes=3), path, overwrite=True)
    assert [contents(path / name) for name in theirs] == before
    assert zarr.open(path).attrs["notes"] == "good"
    assert zarr.open(path / "labels").attrs["ome"]["labels"] == ["classes", "strokes"]
    yaozarrs.validate_zarr_store(path)
    maps = read_maps(path)
    assert [map_.name for map_ in maps] == ["image", "mine.zarr", "classes", "strokes"]
    assert len(maps[2].classes) == 3


def test_the_users_labels_are_not_replaced_by_ours_of_that_name(tmp_path, result):
    path = nm.write(IMAGE + 1, tmp_path / "out.zarr")
    zarr.create_array(path / "labels" / "classes", data=STROKES)
    with pytest.raises(FileExistsError, match="not part of the earlier output"):
        nm.write(result, path, overwrite=True)
    assert_array_equal(zarr.open(path / "labels" / "classes"), STROKES)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(("dtype", "last"), [("uint8", 7), ("int64", 70_000)])
def test_strokes_keep_names_and_colours_and_are_saved_again(tmp_path, ending, dtype, last):
    classes = [CLASSES[0], replace(CLASSES[1], id=last)]
    strokes = Map("strokes", nm.Scan(np.where(STROKES == 7, last, STROKES.astype(dtype))), classes)
    path, record = tmp_path / f"a{ending}", record_of(None, None)
    for name in ("", "Wall"):
        strokes = replace(strokes, classes=[replace(classes[0], name=name), *strokes.classes[1:]])
        write_maps([strokes], path, record, overwrite=True)
        (back,), record = read_maps(path), nm.read_record(path)
        assert back.classes == strokes.classes
        painted = np.asarray(back.scan.data).copy()
        assert painted.max() == last
        strokes = replace(back, scan=replace(back.scan, data=painted))
    write_maps([replace(strokes, classes=classes)], path, record, overwrite=True)
    assert read_maps(path)[0].classes == classes


def test_labels_go_back_into_their_zarr_while_its_image_is_open(tmp_path, result):
    path = nm.write(result, tmp_path / "out.zarr")
    image, labels = read_maps(path)
    edited = Map(labels.name, replace(labels.scan, data=STROKES), CLASSES)
    write_maps([edited], path, record_of(None, None), overwrite=True)
    assert_array_equal(image.scan.data, IMAGE)
    _, back = read_maps(path)
    assert_array_equal(back.scan.data, STROKES)
    assert back.classes == CLASSES
    yaozarrs.validate_zarr_store(path)
