"""CZI is written by ZEISS's library. No library writes LIF or ND2."""

import sys

import liffile
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pylibCZIrw import czi
from scanner_files import save_lif, save_nd2

import napari_mixtures as nm
from napari_mixtures.data.scan import arrange


def save_czi(path, scenes, **about):
    """Each scene is (t, c, z, y, x, samples). They overlap, as positions on a slide may."""
    with czi.create_czi(str(path), compression_options="zstd0:") as file:
        for number, pixels in enumerate(scenes):
            for index in np.ndindex(pixels.shape[:3]):
                plane = dict(zip("TCZ", index, strict=True))
                file.write(pixels[index], (3 * number - 50, -20), plane, scene=number)
        file.write_metadata(**about)
    return path


def test_czi_scenes(tmp_path, noise):
    scenes = [noise(2, 2, 3, 9, 11, 1), noise(3, 2, 2, 12, 8, 1)]
    about = {"scale_x": 1e-7, "scale_y": 2e-7, "scale_z": 1e-6}
    path = save_czi(tmp_path / "a.czi", scenes, channel_names={0: "DAPI", 1: "GFP"}, **about)
    with pytest.raises(nm.ReadError, match=r"several images.*0 \(9 x 11\), 1 \(12 x 8\)"):
        nm.read(path)
    for item, pixels in zip((0, "1"), scenes, strict=True):
        scan = nm.read(path, item=item)
        assert (scan.axes, scan.spacing, scan.unit) == ("tczyx", (1, 0.2, 0.1), "µm")
        assert scan.channel_names == ("DAPI", "GFP")
        assert_array_equal(scan.data, pixels[..., 0])
    with pytest.raises(nm.ReadError, match="no item 2"):
        nm.read(path, item=2)


def test_a_part_of_a_czi_experiment(tmp_path, noise):
    pixels = noise(2, 9, 11, 1)
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for z, plane in enumerate(pixels, start=4):
            file.write(plane, plane={"T": 7, "Z": z})
    assert_array_equal(nm.read(tmp_path / "a.czi").data.compute(), pixels[..., 0], strict=True)


def test_czi_in_colour_and_without_a_scale(tmp_path, noise):
    blue_first = noise(1, 1, 1, 9, 11, 3, dtype="uint8")
    scan = nm.read(save_czi(tmp_path / "a.czi", [blue_first]))
    assert (scan.axes, scan.unit, scan.is_colour) == ("yxc", None, True)
    assert_array_equal(scan.data, blue_first[0, 0, 0, ..., ::-1])


def test_a_czi_mosaic_is_stitched_and_has_a_pyramid(tmp_path, noise, monkeypatch):
    monkeypatch.setattr("napari_mixtures.io.vendors.zeiss.COARSEST", 40)
    monkeypatch.setattr("napari_mixtures.io.vendors.zeiss.TILE", 16)
    monkeypatch.setattr("napari_mixtures.io.lazy_files.CHUNK_BYTES", 1)
    coarse = noise(18, 29)
    pixels = np.kron(coarse, np.ones((4, 4), "uint16"))[:71, :115]
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for y, x in np.ndindex(2, 2):
            tile = pixels[32 * y : 32 * y + 40, 56 * x : 56 * x + 60]
            file.write(np.ascontiguousarray(tile[..., None]), (56 * x, 32 * y))
    scan = nm.read(tmp_path / "a.czi")
    assert_array_equal(scan.data, pixels)
    assert [level.shape for level in scan.levels] == [(35, 57), (17, 28)]
    assert_array_equal(scan.levels[1], coarse[:17, :28])


def test_czi_channels_of_different_depths(tmp_path):
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for channel, dtype in enumerate(("uint8", "uint16")):
            file.write(np.full((9, 11, 1), 250 * (channel + 1), dtype), plane={"C": channel})
    assert nm.read(tmp_path / "a.czi").data[:, 0, 0].compute().tolist() == [250, 500]


MICRONS = {"X": (2.5e-7, "m"), "Y": (5e-7, "m"), "Z": (-2e-6, "m"), "T": (1.5, "s")}


def test_lif_scenes(tmp_path, noise):
    stack, colour, spectrum = noise(2, 4, 2, 9, 11), noise(9, 11, 3, dtype="u1"), noise(5, 9, 11)
    images = {
        "stack": (stack, "TZCYX", MICRONS),
        "colour": (colour, "YXS", {}),
        "spectrum": (spectrum, "LYX", MICRONS),
        "section": (spectrum[0], "ZX", MICRONS),
        "tiles": (spectrum, "MYX", MICRONS),
    }
    save_lif(path := tmp_path / "a.lif", images)
    scan = nm.read(path, item=0)
    assert (scan.axes, scan.spacing, scan.unit) == ("tczyx", (2, 0.5, 0.25), "µm")
    assert (scan.frame_interval, scan.channel_names) == (1.5, ("Green", "Red"))
    assert_array_equal(scan.data, stack.swapaxes(1, 2))
    for item, axes, unit, pixels in [
        (1, "yxc", None, colour[..., ::-1]),
        ("spectrum", "cyx", "µm", spectrum),
        (3, "zx", "µm", spectrum[0]),
    ]:
        scan = nm.read(path, item=item)
        assert (scan.axes, scan.unit) == (axes, unit)
        assert_array_equal(scan.data, pixels)
    with pytest.raises(nm.ReadError, match="5 unmerged tiles"):
        nm.read(path, item=4)


def test_nd2_positions(tmp_path, noise):
    pixels = noise(3, 2, 4, 9, 12, 2)
    save_nd2(path := tmp_path / "a.nd2", pixels, times=[5, 6, 9])
    with pytest.raises(nm.ReadError, match=r"0 \(well 0\), 1 \(well 1\)"):
        nm.read(path)
    scan = nm.read(path, item=1)
    assert (scan.axes, scan.spacing, scan.unit) == ("tczyx", (2, 0.5, 0.5), "µm")
    assert (scan.channel_names, scan.frame_times) == (("DAPI", "GFP"), (0, 1, 4))
    assert_array_equal(scan.data, np.moveaxis(pixels[:, 1], -1, 1))


def test_nd2_in_colour_and_never_calibrated(tmp_path, noise):
    blue_first = noise(1, 1, 1, 9, 12, 3, dtype="uint8")
    save_nd2(tmp_path / "a.nd2", blue_first, pixel_um=None, names=["Brightfield"])
    scan = nm.read(tmp_path / "a.nd2")
    assert (scan.axes, scan.unit, scan.is_colour) == ("yxc", None, True)
    assert_array_equal(scan.data, blue_first[0, 0, 0, ..., ::-1])


def test_an_nd2_that_was_stopped_early_gains_no_blank_frames(tmp_path, noise):
    pixels = noise(5, 2, 3, 9, 12, 1)
    save_nd2(tmp_path / "a.nd2", pixels, names=["DAPI"], taken=16)
    for position, count in enumerate((3, 2)):
        scan = nm.read(tmp_path / "a.nd2", item=position)
        assert_array_equal(scan.data, pixels[:count, position, ..., 0])


@pytest.mark.parametrize(
    ("ending", "library", "module"),
    [
        (".czi", "pylibCZIrw", "vendors.zeiss"),
        (".lif", "liffile", "vendors.leica"),
        (".nd2", "nd2", "vendors.nikon"),
        (".mp4", "av", "video"),
    ],
)
def test_without_the_extra_the_error_names_it(tmp_path, monkeypatch, ending, library, module):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"napari_mixtures.io.{module}", raising=False)
    (tmp_path / f"a{ending}").write_bytes(bytes(100))
    with pytest.raises(nm.ReadError, match=r'pip install "napari-mixtures\[formats\]"'):
        nm.read(tmp_path / f"a{ending}")


@pytest.mark.parametrize("dims", ["TCX", "CTX", "YCX", "ZCX", "TYCX", "ZYCX"])
def test_lif_with_channels_that_alternate_line_by_line(tmp_path, noise, dims):
    pixels = noise(*map({"T": 50, "Z": 4, "Y": 9, "C": 2, "X": 11}.get, dims))
    save_lif(path := tmp_path / "a.lif", {"line": (pixels, dims, MICRONS)})
    scan = nm.read(path)
    assert sorted(scan.axes) == sorted(dims.lower())
    assert (scan.known_step("x"), scan.channel_names) == (0.25, ("Green", "Red"))
    assert scan.frame_interval == (1.5 if "T" in dims else None)
    with liffile.LifFile(path) as file:
        assert_array_equal(arrange(scan.data, scan.axes, dims.lower()), file.images[0].asarray())
