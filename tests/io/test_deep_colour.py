"""Colour with 16 bits a channel is analysed as the same picture in 8 bits."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from dicom_files import save as save_dicom
from numpy.testing import assert_array_equal
from pylibCZIrw import czi
from scanner_files import save_lif, save_nd2

import napari_mixtures as nm


def save_czi(path, rgb):
    with czi.create_czi(str(path)) as file:
        file.write(np.ascontiguousarray(rgb[..., ::-1]))


WRITERS = {
    "a.tif": lambda path, rgb: tifffile.imwrite(path, rgb, photometric="rgb"),
    "a.ome.tif": lambda path, rgb: tifffile.imwrite(path, rgb, photometric="rgb"),
    "a.czi": save_czi,
    "a.png": lambda path, rgb: path.write_bytes(imagecodecs.png_encode(rgb)),
    "a.lif": lambda path, rgb: save_lif(path, {"a": (rgb[..., ::-1], "YXS", {})}),
    "a.nd2": lambda path, rgb: save_nd2(path, rgb[None, None, None, ..., ::-1], names=["camera"]),
    "a.dcm": lambda path, rgb: save_dicom(path, rgb, "RGB"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_it_is_colour_also_after_an_export(tmp_path, noise, name):
    rgb = 257 * noise(10, 12, 3)
    WRITERS[name](tmp_path / name, rgb)
    scan = nm.read(tmp_path / name)
    assert (scan.axes, scan.is_colour) == ("yxc", True)
    assert_array_equal(scan.data.compute(), rgb, strict=True)
    assert nm.read(nm.write(scan, tmp_path / "out.ome.tif")).is_colour


@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "minisblack", "planarconfig": "contig"},
        {"description": "ImageJ=1.54f\nchannels=3\nmode=composite\n", "metadata": None},
    ],
)
def test_three_stains_are_no_colours(tmp_path, noise, options):
    tifffile.imwrite(tmp_path / "a.tif", noise(10, 12, 3), **options)
    assert not nm.read(tmp_path / "a.tif").is_colour


@pytest.mark.parametrize("name", ["a.tif", "a.czi"])
def test_a_stained_section_gives_the_same_objects(tmp_path, rng, name):
    rows, columns = np.indices((96, 96))
    nuclei = np.hypot(rows % 24 - 12, columns % 24 - 12) < 6
    nuclei |= (rows % 48 == 0) | (columns % 48 == 0)  # which cuts the background into pieces
    picture = rng.normal(np.where(nuclei[..., None], (80, 50, 140), (225, 180, 210)), 6)
    tables = []
    for dtype, gain in (("uint8", 1), ("uint16", 257)):
        path = tmp_path / f"{dtype}{name}"
        WRITERS[name](path, picture.clip(0, 255).astype("uint8").astype(dtype) * gain)
        objects = nm.find_objects(nm.segment(nm.read(path), classes=2))
        assert np.asarray(objects.labels)[12::24, 12::24].all()
        tables.append(objects.table)
    assert list(tables[0].columns) == list(tables[1].columns)
    assert_array_equal(tables[0]["area"], tables[1]["area"])
