"""Every separate image of a file is listed, by an item that `read` takes."""

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
import zarr
from numpy.testing import assert_array_equal
from pylibCZIrw import czi
from scanner_files import save_lif_with_tile_scan, save_nd2

import napari_mixtures as nm
from napari_mixtures.io import list_items


def assert_holds(path, images):
    assert list_items(path) == list(images)
    for item, pixels in images.items():
        assert_array_equal(nm.read(path, item=item).data, pixels)


def test_a_file_with_one_image(tmp_path, noise):
    np.save(tmp_path / "a.npy", pixels := noise(8, 9))
    assert_holds(tmp_path / "a.npy", {None: pixels})
    with pytest.raises(nm.ReadError, match="no such file"):
        list_items(tmp_path / "b.npy")


def test_a_scene_that_cannot_be_read_is_listed_too(tmp_path, noise):
    images = noise(3, 8, 9)
    path = save_lif_with_tile_scan(tmp_path / "a.lif", images)
    assert list_items(path) == [0, 1, 2, 3]
    assert_array_equal([nm.read(path, item=item).data for item in (0, 2, 3)], images)
    with pytest.raises(nm.ReadError, match="unmerged tiles"):
        nm.read(path, item=1)


@pytest.mark.parametrize("items", [[None], [0, 1]])
def test_czi_scenes_and_nd2_positions(tmp_path, noise, items):
    images = noise(len(items), 9, 12)
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for scene, pixels in enumerate(images):
            file.write(pixels[..., None], (20 * scene, 0), scene=scene)
    save_nd2(tmp_path / "a.nd2", images[None, :, None, ..., None], names=["DAPI"])
    for name in ("a.czi", "a.nd2"):
        assert_holds(tmp_path / name, dict(zip(items, images, strict=True)))


@pytest.mark.parametrize("options", [{"ome": True}, {"shaped": True}, {"shaped": False}])
def test_tiff_series_without_their_thumbnail(tmp_path, noise, options):
    first, second = noise(16, 18), noise(11, 7)
    with tifffile.TiffWriter(tmp_path / "a.tif", **options) as file:
        file.write(first)
        file.write(second)
        file.write(noise(5, 5), subfiletype=1)
    assert_holds(tmp_path / "a.tif", {0: first, 1: second})


def test_appended_tiff_pages_are_one_stack(tmp_path, noise):
    stack, other = noise(6, 8, 9), noise(11, 7)
    for plane in stack:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    assert_holds(tmp_path / "a.tif", {None: stack})
    tifffile.imwrite(tmp_path / "a.tif", other, append=True)
    assert_holds(tmp_path / "a.tif", {None: stack, 6: other})


def test_arrays_unless_one_dwarfs_the_others(tmp_path, noise):
    large, similar, small = noise(20, 30), noise(20, 29), noise(3, 3)
    for arrays, expected in [
        ({"raw": large, "matrix": small}, {None: large}),
        ({"raw": large, "other": similar}, {"raw": large, "other": similar}),
    ]:
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.update(arrays)
        scipy.io.savemat(tmp_path / "a.mat", arrays)
        assert_holds(tmp_path / "a.h5", expected)
        assert_holds(tmp_path / "a.mat", expected)


def test_the_fields_of_a_plate(tmp_path, noise):
    fields = {name: noise(8, 9) for name in ("A/1/0", "A/1/1", "B/2/0")}
    plate = zarr.create_group(path := tmp_path / "plate.zarr", zarr_format=2)
    plate.attrs["plate"] = {"wells": [{"path": "A/1"}, {"path": "B/2"}]}
    plate.create_group("A/1").attrs["well"] = {"images": [{"path": "0"}, {"path": "1"}]}
    plate.create_group("B/2").attrs["well"] = {"images": [{"path": "0"}]}
    for name, pixels in fields.items():
        field = plate.create_group(name)
        field.attrs["multiscales"] = [{"axes": ["y", "x"], "datasets": [{"path": "0"}]}]
        field.create_array("0", data=pixels)
    assert_holds(path, fields)
    assert_array_equal(nm.read(path, item="B/2").data, fields["B/2/0"])
    for well in (None, "A/1"):
        with pytest.raises(nm.ReadError, match=r"item= from 'A/1/0'.*'A/1/1'"):
            nm.read(path, item=well)
