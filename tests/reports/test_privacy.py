"""What is passed on shows no text that a scanner burnt in, and names no folder."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
from experiments import discs
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from typer.testing import CliRunner

import napari_mixtures as nm
from napari_mixtures.cli import app
from napari_mixtures.reports.pictures import scanned_field


def screen(background=0, font_size=11, quality=None):
    """A sector of speckle with a dark cyst, a banner and a block of text; and its mask."""
    y, x = np.mgrid[:300, :400]
    sector = (np.hypot(y - 30, x - 230) < 250) & (y - 40 > 1.3 * abs(x - 230))
    speckle = ndimage.gaussian_filter(np.random.default_rng(0).rayleigh(70, sector.shape), 0.7)
    speckle[np.hypot(y - 180, x - 230) < 30] = 0
    picture = Image.fromarray(np.where(sector, speckle, background).astype(np.uint8))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(font_size)
    pen.rectangle((0, 0, 400, 24), fill=90)
    pen.text((6, 4), "DOE, JANE  1957-03-14  ID 884213  GENERAL HOSPITAL", 255, font)
    pen.multiline_text((4, 40), "DOE JANE\nMRN 884213\n14 MAR 1957\nWARD B", 255, font, spacing=1)
    if quality:
        picture.save(file := io.BytesIO(), "JPEG", quality=quality)
        picture = Image.open(file)
    return np.array(picture), sector


def save_dicom(path, pixels):
    header = pydicom.Dataset()
    header.SOPClassUID = pydicom.uid.UltrasoundImageStorage
    header.set_pixel_data(pixels, "MONOCHROME2", 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("quality", [None, 90])
@pytest.mark.parametrize("font_size", [8, 11, 16])
@pytest.mark.parametrize("background", [0, 30])
def test_the_field_is_the_sector_with_its_cyst(background, font_size, quality):
    picture, sector = screen(background, font_size, quality)
    field = scanned_field(picture[..., None])
    assert not (field & ~ndimage.binary_dilation(sector, iterations=12)).any()
    assert field[sector].mean() > 0.97


@pytest.mark.parametrize("name", ["scan.dcm", "scan.png"])
def test_a_projects_report_shows_the_field_alone(tmp_path, name):
    picture, sector = screen()
    path = tmp_path / name
    save_dicom(path, picture) if name.endswith("dcm") else Image.fromarray(picture).save(path)
    project = nm.Project(tmp_path / "study.mixtures")
    project.add(path)
    project.set_settings(classes=2)
    page = project.export(tmp_path / "results").report.read_text("utf-8")
    (jpeg,) = re.findall(r'data:image/jpeg;base64,([^"]+)', page)
    shown = np.array(Image.open(io.BytesIO(base64.b64decode(jpeg))).convert("L"))
    assert shown[~ndimage.binary_dilation(sector, iterations=20)].max() < 10
    assert shown[sector].mean() > 50


def test_an_export_has_a_dicoms_pixels_only_when_asked_and_names_no_folder_above(tmp_path):
    path = save_dicom(tmp_path / "Jane Doe" / "scans" / "a.dcm", screen()[0])
    for options, first in (([], "labels"), (["--image"], "image")):
        output = tmp_path / first
        line = ["segment", str(path), "-o", str(output), "--classes", "2", *options]
        assert CliRunner().invoke(app, line).exit_code == 0
        assert nm.read_record(output / "a_segmented.ome.zarr")["map"] == first
        assert set(pd.read_csv(output / "measurements.csv")["file"]) == {"a.dcm"}
        assert not any(b"Jane" in f.read_bytes() for f in output.rglob("*") if f.is_file())
    result = nm.segment(nm.read(path), classes=2)
    assert nm.read_record(nm.write(result, tmp_path / "python.zarr"))["map"] == "labels"


def test_stacks_with_no_slice_step_are_not_reported_as_areas(tmp_path):
    stack = np.stack([discs(3, seed)[0] for seed in range(8)])
    nm.write(nm.Scan(stack, "zyx", (None, 0.5, 0.5), "µm"), tmp_path / "a.ome.tif")
    project = nm.Project(tmp_path / "study.mixtures")
    project.add(tmp_path / "a.ome.tif")
    project.set_settings(classes=2)
    project.set_objects({"shapes": False})
    page = Path(project.export(tmp_path / "results").report).read_text("utf-8")
    assert "Median object volume (voxels)" in page
    assert not re.search("[µm]m²", page)
