"""Every image of a folder is added or named, and a sheet's rows go to the right images."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from experiments import discs, save
from PIL import Image
from scanner_files import save_lif_with_tile_scan

import napari_mixtures as nm


@pytest.fixture
def project(tmp_path):
    return nm.Project(tmp_path / "study.mixtures")


def test_every_scene_and_series_is_added_or_named(project, tmp_path):
    (folder := tmp_path / "in").mkdir()
    lif = save_lif_with_tile_scan(folder / "plate.lif", [discs(count)[0] for count in (1, 2, 3)])
    with tifffile.TiffWriter(folder / "two.tif") as file:
        file.write(discs()[0]), file.write(discs()[0][:50, :40])
    names, skipped = project.add_all(folder)
    assert names == ["plate_0", "plate_2", "plate_3", "two_0", "two_1"]
    assert list(skipped) == [lif]
    assert skipped[lif].startswith("image 1: ")
    assert project.add_all(folder).names == names


def test_masks_beside_an_image_are_offered_as_its_labels(project, tmp_path):
    (folder := tmp_path / "in").mkdir()
    image, labels = discs()
    for name, pixels in {
        "a": image,
        "a_mask": labels,
        "a_cp_masks": labels,
        "b_mask": image,
    }.items():
        Image.fromarray(pixels).save(folder / f"{name}.png")
    names, skipped = project.add_all(folder)
    assert names == ["a", "b_mask"]
    assert project.labels_beside("a") == sorted(skipped) == sorted(folder.glob("a_*"))


@pytest.fixture
def sheet(project, tmp_path):
    project.add(save(tmp_path / "mon" / "a1.tif", discs()[0]))

    def read(text):
        (tmp_path / "sheet.csv").write_bytes(text.encode())
        return project.read_columns(tmp_path / "sheet.csv")

    return read


@pytest.mark.parametrize("order", [1, -1])
def test_a_row_about_another_folders_file_is_passed_over(project, sheet, order):
    assert sheet("file,day\n" + "".join(["mon/a1.tif,Monday\n", "tue/a1.tif,Tuesday\n"][::order]))
    assert project.columns("a1") == {"day": "Monday"}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a1.tif,x\na1,y", "both 'x' and 'y'"),
        ('a1.tif,"x\nb.tif,y\n', "quote that is not closed"),
        ("tue/a1.tif,x", "other folders"),
        ("a1.tif,0,5", "more cells"),
    ],
)
def test_a_sheet_that_cannot_be_trusted_is_refused(project, sheet, rows, cause):
    with pytest.raises(ValueError, match=cause):
        sheet(f"file,day\n{rows}")
    assert project.columns("a1") == {}


def test_whole_paths_numbers_and_odd_cells_reach_the_results(project, sheet, tmp_path):
    other = save(tmp_path / "again" / "mon" / "a1.tif", discs(4)[0])
    project.add(other, columns={"condition": "old"})
    rows = f'{project.file("a1")},sham,-6.5,"a\rb"\nD:\\lab\\again\\mon\\a1.tif,treated,007,\n'
    assert sheet("File,Condition,log dose,note\n" + rows) == ["a1", "mon_a1"]
    assert project.columns("a1") == {"Condition": "sham", "log dose": -6.5, "note": "a\rb"}
    for _ in range(2):
        exported = project.export(tmp_path / "results", evaluate=False)
    table = pd.read_csv(exported.measurements).groupby("image").first()
    assert (table["log dose"].tolist(), table["note"]["a1"]) == ([-6.5, 7], "a\rb")
    assert np.array_equal(table.filter(regex="(?i)^condition$"), [["sham"], ["treated"]])
    page = exported.report.read_text("utf-8")
    assert "<th>sham</th>" in page and "<th>treated</th>" in page


def test_other_axes_keep_the_scale_and_can_be_given_by_adding_again(project, tmp_path):
    path = save(tmp_path / "film.tif", np.stack([discs()[0]] * 6))
    project.set_scale(project.add(path), (2, 0.5, 0.25), "µm")
    scan = project.scan(project.add(path, axes="tyx"))
    assert (scan.axes, scan.spacing, scan.unit) == ("tyx", (0.5, 0.25), "µm")
