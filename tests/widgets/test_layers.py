"""What `from_layers` carries, and what saving writes back."""

from dataclasses import replace

import numpy as np
import pytest
from napari.layers import Image

import napari_mixtures as nm
from napari_mixtures.widgets.layers.scans import layer_data

PLUGIN = "napari-mixtures"
STACK = np.random.default_rng(0).integers(100, size=(3, 8, 10), dtype="uint16")


def layers_of(scan):
    return [Image(data, **about) for data, about, _ in layer_data(scan)]


def test_all_of_a_scans_geometry_comes_back():
    affine = np.array([[0, 0.5, 0, 7], [0.25, 0, 0, 8], [0, 0, 1, 9], [0, 0, 0, 1]])
    timing = {"frame_interval": 0.2, "frame_times": (0, 0.1, 0.4), "pullback_mm": (0, 1, 4)}
    scan = nm.Scan(STACK, "tyx", unit="mm", affine=affine, nodata=7, metadata={"a": 1}, **timing)
    (layer,) = layers_of(scan)
    for _ in range(2):
        again = nm.from_layers(layer)
        for name in ("axes", "spacing", "unit", "nodata", "metadata", *timing):
            assert getattr(again, name) == getattr(scan, name)
        np.testing.assert_array_equal(again.affine, affine)
        layer.rotate = 30


def test_a_tilted_voxel_is_the_determinant():
    sheared = np.array([[2, 0, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    (read,) = layers_of(nm.Scan(STACK, "zyx", unit="mm", affine=sheared))
    for layer in (read, Image(STACK, affine=sheared, units="mm", visible=False)):
        assert nm.from_layers(layer).pixel_size("zyx") == pytest.approx(2)


def test_a_step_is_unknown_until_it_is_given():
    (layer,) = layers_of(nm.Scan(STACK, "zyx", (None, 0.5, 0.5), "mm"))
    assert nm.from_layers(layer).spacing == (None, 0.5, 0.5)
    layer.scale = 2 * layer.scale
    assert nm.from_layers(layer).spacing == (None, 1, 1)
    layer.scale, layer.units = (0.5, 0.5, 0.5), "mm"
    assert nm.from_layers(layer).spacing == (None, 0.5, 0.5)
    layer.scale = (3, 0.5, 0.5)
    assert nm.from_layers(layer).spacing == (3, 0.5, 0.5)


def test_frames_that_are_called_slices_have_no_step():
    place = {"scale": (0.1, 0.5, 0.5)}
    for layer in (
        *layers_of(nm.Scan(STACK, "tyx", (0.5, 0.5), "mm", frame_interval=0.1)),
        Image(STACK, units=("s", "mm", "mm"), **place),
        Image(STACK, units=("pixel", "mm", "mm"), **place),
        Image(STACK, units="mm", axis_labels=tuple("tyx"), **place),
    ):
        scan = nm.from_layers(layer, axes="zyx")
        assert (scan.spacing, scan.unit) == ((None, 0.5, 0.5), "mm")


def test_mixed_units_are_converted_and_seconds_are_time():
    scan = nm.from_layers(
        Image(STACK, scale=(1, 200, 200), translate=(2, 0, 5), units=("µm", "nm", "nm"))
    )
    assert (scan.spacing, scan.origin, scan.unit) == ((1000, 200, 200), (2000, 0, 5), "nm")
    scan = nm.from_layers(Image(STACK, scale=(40, 1, 1), units=("ms", "µm", "µm")))
    assert (scan.axes, scan.frame_interval, scan.spacing, scan.unit) == ("tyx", 0.04, (1, 1), "µm")
    assert nm.from_layers(Image(STACK, units=("mm", "mm", "min"))).axes == "yxt"


def test_channels_have_their_files_names_and_order(viewer, open_dock):
    scan = nm.Scan(STACK[:2], "cyx", channel_names=("DAPI", "GFP"), name="cells")
    dapi, gfp = layers_of(scan)
    assert dapi.name == "cells DAPI"
    assert nm.from_layers(gfp, dapi).channel_names == ("GFP", "DAPI")
    assert nm.from_layers(gfp).channel_names == ("GFP",)

    first, second = map(viewer.add_layer, layers_of(replace(scan, channel_names=())))
    picker = open_dock("Segment").picker
    assert picker.image.value == second
    picker.channels.value = picker.channels.choices
    picked = picker.picked().scan
    assert picked.channel_names == nm.from_layers(first).channel_names == ()
    np.testing.assert_array_equal(picked.data, np.moveaxis(scan.data, 0, -1))


def test_a_crop_does_not_keep_its_sources_affine():
    (layer,) = layers_of(nm.Scan(STACK, "zyx", unit="mm", affine=np.diag([3, 2, 1, 1]), nodata=7))
    layer.data = STACK[:, 2:]
    scan = nm.from_layers(layer)
    assert (scan.affine, scan.spacing, scan.nodata) == (None, (3, 2, 1), 7)


@pytest.mark.parametrize("ending", [".zarr", ".ome.tif", ".nii.gz"])
def test_saving_writes_the_geometry_back(viewer, tmp_path, ending):
    timing = {"frame_interval": 0.2, "frame_times": (0, 0.1, 0.4), "pullback_mm": (0, 1, 4)}
    scan = nm.Scan(np.stack([STACK] * 2, 1), "tzyx", (None, 0.5, 0.25), "mm", **timing)
    image = viewer.add_layer(*layers_of(replace(scan, channel_names=("DAPI",))))
    viewer._new_labels()
    for name, layer in (("image", image), ("labels", viewer.layers[-1])):
        layer.save(str(tmp_path / f"{name}{ending}"), PLUGIN)
        again = nm.from_layers(*viewer.open(tmp_path / f"{name}{ending}", plugin=PLUGIN))
        for field in ("axes", "spacing", "unit", *timing):
            assert getattr(again, field) == getattr(scan, field)
        assert again.channel_names == ("DAPI",) * (name == "image")
        viewer.layers.pop()
