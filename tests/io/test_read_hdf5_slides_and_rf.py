import json

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from scanner_files import save_ultrasonix

import napari_mixtures as nm
from napari_mixtures.io import list_items


def test_hdf5_gives_its_main_array_or_the_one_named(tmp_path, noise):
    raw, small = noise(1, 5, 20, 30, 1), noise(6, 7)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("volumes/raw", data=raw, chunks=(1, 2, 8, 8, 1), compression="gzip")
        file["volumes/raw"].attrs["element_size_um"] = [2, 0.25, 0.5]
        file.update(small=small, text="notes", times=np.arange(9000.0))
    scan = nm.read(tmp_path / "a.h5")
    assert (scan.axes, scan.spacing, scan.unit) == ("zyx", (2, 0.25, 0.5), "µm")
    assert_array_equal(scan.data, raw.squeeze())
    assert_array_equal(nm.read(tmp_path / "a.h5", item="/small").data, small)
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["labels"] = raw
    with pytest.raises(nm.ReadError, match=r"several images.*'labels'.*'volumes/raw'"):
        nm.read(tmp_path / "a.h5")


def test_hdf5_axes_by_their_labels_or_ilastiks_tags(tmp_path, noise):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file.update(labelled=noise(3, 9, 4), tagged=noise(1, 9, 8, 3, 2))
        for dimension, label in zip(file["labelled"].dims, ("time", "Y", "X"), strict=True):
            dimension.label = label
        file["tagged"].attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in "txyzc"]})
    for item, axes in {"labelled": "tyx", "tagged": "xyzc"}.items():
        scan = nm.read(tmp_path / "a.hdf5", item=item)
        assert (scan.axes, scan.metadata.get("guessed_axes")) == (axes, None)


def test_hdf5_that_would_give_zeros_or_another_files_bytes(tmp_path):
    (tmp_path / "private").write_bytes(bytes(100))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("outside", (10, 10), "u1", external=[(tmp_path / "private", 0, 100)])
        file.create_dataset("packed", (10, 10), "u1", compression=32001, allow_unknown_filter=True)
    for item, cause in {"outside": "other files", "packed": "hdf5plugin"}.items():
        with pytest.raises(nm.ReadError, match=cause):
            nm.read(tmp_path / "a.h5", item=item)


@pytest.mark.parametrize("mpp", ["0.4990", "0,4990"])
def test_a_slide_has_its_pyramid_and_scale_and_not_its_label(tmp_path, noise, mpp):
    pixels, label = noise(512, 640, 3, dtype="uint8"), noise(40, 50, 3, dtype="uint8")
    text = f"Aperio Image Library v12\n640x512|AppMag = 20|Filename = Doe, Jane|MPP = {mpp}|Top = 2"
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        common = {"description": text, "metadata": None, "photometric": "rgb"}
        file.write(pixels, tile=(240, 240), compression="lzw", **common)
        file.write(pixels[::8, ::8], **common)
        for factor in (4, 16):
            file.write(pixels[::factor, ::factor], tile=(240, 240), **common)
        file.write(label, subfiletype=1, **common)
    scan = nm.read(tmp_path / "a.svs")
    assert (scan.axes, scan.spacing, scan.unit) == ("yxc", (0.499, 0.499), "µm")
    for factor, level in zip((1, 4, 16), (scan.data, *scan.levels), strict=True):
        assert_array_equal(level, pixels[::factor, ::factor])
    assert "Doe" not in str(scan.metadata)
    assert nm.read(tmp_path / "a.svs", item=1).unit is None
    with pytest.raises(ValueError, match="end its name"):
        nm.write(scan, tmp_path / "b.svs")


@pytest.mark.parametrize("tags", [False, True])
def test_ultrasonix_rf(tmp_path, noise, tags):
    rf = noise(3, 16, 200, dtype="int16") - 100
    save_ultrasonix(tmp_path / "a.rf", rf, tags)
    scan = nm.read(tmp_path / "a.rf")
    assert (scan.axes, scan.frame_interval, scan.unit) == ("tyx", 0.05, None)
    assert (scan.metadata["sampling_mhz"], scan.metadata["transmit_mhz"]) == (40, 10)
    assert_array_equal(scan.data, rf)
    assert_array_equal(scan.data[1, 3:5, 7:], rf[1, 3:5, 7:])
    save_ultrasonix(tmp_path / "one.rf", rf[:1], tags)
    assert_array_equal(nm.read(tmp_path / "one.rf").data, rf[0], strict=True)


def test_rf_brings_its_sampling_rate_unless_one_is_given(tmp_path):
    rf = np.random.default_rng(0).normal(0, 500, (2, 32, 1200)).astype("int16")
    save_ultrasonix(tmp_path / "a.rf", rf)
    scan, probe = nm.read(tmp_path / "a.rf"), {"pitch_mm": 0.3, "band_mhz": (3, 8)}
    for given, rate in (({}, 40), ({"sampling_mhz": 20}, 20)):
        expected = nm.bmode(rf, sampling_mhz=rate, **probe)
        assert_array_equal(nm.bmode(scan, **probe, **given).data, expected.data)
    assert nm.spectral_maps(scan, **probe).scan.data.shape == nm.bmode(scan, **probe).data.shape


def test_other_ultrasonix_data_is_refused(tmp_path, noise):
    save_ultrasonix(tmp_path / "a.rf", noise(2, 16, 200), kind=512)
    with pytest.raises(nm.ReadError, match="16-bit RF"):
        nm.read(tmp_path / "a.rf")


def test_a_thumbnail_as_large_as_its_slide_is_no_second_slice(tmp_path, noise):
    pixels, thumbnail = noise(2, 64, 80, 3, dtype="uint8")
    common = {"description": "Aperio Image Library v12\n|MPP = 0.5", "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        file.write(pixels, tile=(32, 32), **common)
        file.write(thumbnail, **common)
    assert_array_equal(nm.read(tmp_path / "a.svs").data.compute(), pixels, strict=True)
    assert_array_equal(nm.read(tmp_path / "a.svs", item=1).data, thumbnail)
    assert list_items(tmp_path / "a.svs") == [None]


@pytest.mark.parametrize(
    ("resolutions", "units", "expected"),
    [
        ((2, 0.002, 0.5, 0.25), ("min", "mm", "μm", "micron"), ((2, 0.5, 0.25), "µm", 120)),
        ((0, 0, 0.5, 0.25), ("", "", "nm", "nm"), ((None, 0.5, 0.25), "nm", None)),
        ((0, 0, 0, 0), ("", "", "", ""), ((1, 1, 1), None, None)),
        ((1, 4, 2, 2), None, ((4, 2, 2), None, None)),
    ],
)
def test_ilastiks_pixel_size(tmp_path, noise, resolutions, units, expected):
    tags = [{"key": k, "resolution": size} for k, size in zip("tzyx", resolutions, strict=True)]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = noise(2, 3, 8, 9)
        file["data"].attrs["axistags"] = json.dumps({"axes": tags})
        if units:
            file["data"].attrs["axis_units"] = json.dumps(dict(zip("tzyx", units, strict=True)))
    scan = nm.read(tmp_path / "a.h5")
    assert (scan.spacing, scan.unit, scan.frame_interval) == expected


@pytest.mark.parametrize("locking", [None, True, False])
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_hdf5_that_is_open_in_h5py_is_read_and_stays_open(tmp_path, noise, mode, locking):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["raw"] = pixels = noise(8, 9)
    with h5py.File(tmp_path / "a.h5", mode, locking=locking) as file:
        dataset = file["raw"]
        assert_array_equal(nm.read(tmp_path / "a.h5").data, pixels)
        assert_array_equal(dataset, pixels)


def test_a_dataset_opens_by_any_of_its_names(tmp_path, noise):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["raw"] = noise(8, 9)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["group/raw"] = pixels = noise(8, 9)
        file.update(second=file["group/raw"], twin=file["group"], soft=h5py.SoftLink("/group/raw"))
        file["outside"] = h5py.ExternalLink(tmp_path / "other.h5", "raw")
    for item in (None, "group/raw", "second", "/twin/raw", "soft"):
        assert_array_equal(nm.read(tmp_path / "a.h5", item=item).data, pixels)
    for item, cause in {"outside": "other files", "group": "no item", "gone": "no item"}.items():
        with pytest.raises(nm.ReadError, match=cause):
            nm.read(tmp_path / "a.h5", item=item)
