import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import napari_mixtures as nm


def save(path, pixels, version):
    axes = [{"name": "time", "type": "time", "unit": "millisecond"}]
    axes += [{"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    datasets = [
        {
            "path": str(step),
            "coordinateTransformations": [
                {"type": "scale", "scale": [1, 1, 0.5 * step, 0.25 * step]},
                {"type": "translation", "translation": [0, 0, 3, 4]},
            ],
        }
        for step in (1, 2)
    ]
    overall = [{"type": "scale", "scale": [500, 1, 2, 2]}]
    ome = {
        "multiscales": [{"axes": axes, "datasets": datasets, "coordinateTransformations": overall}],
        "omero": {"channels": [{"label": "DNA"}, {}]},
    }
    group = zarr.create_group(path, zarr_format=2 if version == "0.4" else 3)
    group.attrs.update(ome if version == "0.4" else {"ome": {"version": version, **ome}})
    for step in (1, 2):
        group.create_array(str(step), data=pixels[..., ::step, ::step], chunks=(1, 1, 8, 8))
    group.create_group("labels")
    return path


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr(tmp_path, noise, version):
    pixels = noise(2, 2, 16, 12)
    scan = nm.read(save(tmp_path / "a.ome.zarr", pixels, version))
    assert (scan.axes, scan.spacing, scan.origin, scan.unit) == ("tcyx", (1, 0.5), (6, 8), "µm")
    assert (scan.frame_interval, scan.channel_names, scan.name) == (0.5, ("DNA", "Channel 2"), "a")
    assert_array_equal(scan.data, pixels)
    assert_array_equal(*scan.levels, pixels[..., ::2, ::2])


def changed(path, change):
    group = zarr.open_group(path)
    ome = group.attrs["ome"]
    change(ome, ome["multiscales"][0])
    group.attrs["ome"] = ome
    return path


def test_a_newer_version_is_refused_by_name(tmp_path, noise):
    path = save(tmp_path / "a.zarr", noise(2, 2, 8, 8), "0.6")
    with pytest.raises(nm.ReadError, match=r"OME-Zarr 0\.6.*item='1'"):
        nm.read(path)
    assert nm.read(path, item="1").unit is None


@pytest.mark.parametrize(
    "transforms",
    [[], [{"type": "scale", "path": "scales"}], [{"type": "affine", "affine": [[2]]}]],
)
def test_a_unit_without_a_plain_scale_is_no_size(tmp_path, noise, transforms):
    def change(ome, multiscale):
        multiscale["datasets"][0]["coordinateTransformations"] = transforms

    scan = nm.read(changed(save(tmp_path / "a.zarr", noise(2, 2, 8, 8), "0.5"), change))
    assert (scan.spacing, scan.unit, scan.frame_interval) == ((1, 1), None, None)


def test_a_missing_level_is_no_blank_image(tmp_path, noise):
    path = save(tmp_path / "a.zarr", noise(1, 2, 8, 8), "0.5")
    scan = nm.read(path)
    shutil.rmtree(path / "1")
    with pytest.raises(ValueError, match="incomplete"):
        nm.read(path)
    with pytest.raises(ValueError, match=r"a\.zarr"):
        scan.data.compute()


def test_a_damaged_chunk_is_reported_when_it_is_read(tmp_path, noise):
    zarr.create_array(tmp_path / "a.zarr", data=noise(2, 8, 9), chunks=(1, 8, 9))
    (tmp_path / "a.zarr/c/1/0/0").write_bytes(b"short")
    scan = nm.read(tmp_path / "a.zarr")
    assert scan.data[0].compute().any()
    with pytest.raises(nm.ReadError, match=r"a\.zarr.*damaged"):
        scan.data[1].compute()


def test_a_group_of_plain_arrays(tmp_path, noise):
    group = zarr.create_group(tmp_path / "group")
    group.create_array("loop", data=noise(5, 8, 9), dimension_names=["time", "y", "x"])
    assert nm.read(tmp_path / "group").axes == "tyx"
    group.create_array("stack", data=noise(5, 8, 9))
    with pytest.raises(ValueError, match=r"'loop'.*'stack'"):
        nm.read(tmp_path / "group")
    assert nm.read(tmp_path / "group", item="stack").axes == "zyx"


def test_a_huge_array_gives_a_small_graph(tmp_path):
    shape = (51200, 1024, 1024)
    zarr.create_array(tmp_path / "a.zarr", shape=shape, chunks=(1, 256, 256), dtype="uint16")
    data = nm.read(tmp_path / "a.zarr").data
    assert data.chunksize == (1, 1024, 1024)
    assert_array_equal(data[40000, :2, :2], np.zeros((2, 2)))


@pytest.mark.parametrize(("version", "separator"), [("0.1", "."), ("0.2", "/"), ("0.3", "/")])
def test_early_versions_do_not_state_their_separator(tmp_path, noise, version, separator):
    pixels, path = noise(1, 2, 3, 16, 12), tmp_path / "a.zarr"
    group = zarr.create_group(path, zarr_format=2)
    group.attrs["multiscales"] = [{"version": version, "datasets": [{"path": "0"}]}]
    encoding = {"name": "v2", "separator": separator}
    group.create_array("0", data=pixels, chunks=(1, 1, 1, 8, 8), chunk_key_encoding=encoding)
    about = json.loads((path / "0/.zarray").read_text())
    del about["dimension_separator"]
    (path / "0/.zarray").write_text(json.dumps(about))
    assert_array_equal(nm.read(path).data, pixels)
    assert_array_equal(pickle.loads(pickle.dumps(nm.read(path, item="0").data)), pixels)


@pytest.mark.parametrize("level", ["0", "1"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"")])
def test_a_partial_copy_of_our_own_is_refused(tmp_path, noise, level, damage):
    pixels = noise(3, 40, 300)
    pixels[1] = 0  # which needs no file
    path = nm.write(nm.Scan(pixels, "cyx"), tmp_path / "a.zarr")
    assert_array_equal(nm.read(path).data, pixels)
    damage(path / level / "c/2/0/0")
    (path / level / "c/2/0/.DS_Store").write_text("no chunk")
    with pytest.raises(nm.ReadError, match=f"level '{level}' lacks 1 of its chunk files"):
        nm.read(path)
    assert not nm.read(path / level).data[1].any()


def test_our_own_may_be_rechunked_by_another_program(tmp_path, noise):
    path = nm.write(nm.Scan(pixels := noise(3, 40, 50), "cyx"), tmp_path / "a.zarr")
    attributes = dict(zarr.open_array(path / "0").attrs)
    zarr.create_array(
        path / "0", data=pixels, chunks=pixels.shape, attributes=attributes, overwrite=True
    )
    assert_array_equal(nm.read(path).data, pixels)
