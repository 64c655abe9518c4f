import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import nibabel
import numpy as np
import pandas as pd
import pytest
import zarr
from experiments import discs, experiment, save, strokes

import napari_mixtures as nm

NASTY = '=<script>alert("x")</script>'


@pytest.fixture
def project(tmp_path):
    project = experiment(tmp_path, counts=(2, 3))
    project.set_objects({"class_id": 2, "shapes": False, "min_size": 5})
    for name, condition in (("a0", "control"), ("a1", NASTY)):
        project.set_columns(name, {"condition": condition, "id": "mouse 7"})
        project.set_scale(name, (0.5, 0.5), "µm")
    return project


def test_the_tables_and_the_page_say_what_the_labels_do(project, tmp_path):
    project.set_class(2, NASTY)
    exported = project.export(tmp_path / "results")
    classes, objects = pd.read_csv(exported.measurements), pd.read_csv(exported.objects)
    labels = nm.read(tmp_path / "results" / "a1_segmented.ome.zarr")
    image_rows = classes[classes["image"] == "a1"]
    assert image_rows["area_µm2"].tolist() == nm.measure(labels)["area_µm2"].tolist()
    assert image_rows["file"].tolist() == ["a1.tif"] * 2
    assert image_rows[["condition", "name"]].iloc[1].tolist() == [f"'{NASTY}"] * 2
    assert classes["objects"].dropna().tolist() == [2, 3]
    assert objects.groupby("condition", sort=False).size().tolist() == [2, 3]
    assert set(objects["image_id"]) == {"mouse 7"}
    assert nm.read(tmp_path / "results" / "a1_objects.ome.zarr").data.max().compute() == 3

    page, tags, parser = exported.report.read_text("utf-8"), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(page)
    assert ("script" in tags, tags.count("img")) == (False, 2)
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "Results by condition" in page
    assert "&lt;script&gt;" in page
    written = (path for path in exported.report.parent.rglob("*") if path.is_file())
    assert not any(tmp_path.name.encode() in path.read_bytes() for path in written)


def test_a_later_export_keeps_notes_and_drops_what_is_excluded(project, tmp_path):
    folder = tmp_path / "results"
    exported = project.export(folder)
    for path in (exported.measurements, exported.objects):
        table = pd.read_csv(path)
        table.loc[0, "note"] = "look again"
        table.to_csv(path, index=False)
    project.exclude("a1")
    project.accept("a0")
    project.set_columns("a0", {"condition": "sham", "id": None})
    project.export(folder)
    for path in (exported.measurements, exported.objects):
        table = pd.read_csv(path)
        assert table[["image", "review", "condition"]].values.tolist() == 2 * [
            ["a0", "accepted", "sham"]
        ]
        assert table["note"][0] == "look again"
    assert "image_id" not in pd.read_csv(exported.measurements)
    assert not list(folder.glob("a1*"))


def test_nothing_of_the_users_is_replaced_unasked(project, tmp_path):
    folder = tmp_path / "results"
    project.set_objects(None)
    assert project.export(folder).objects is None
    edited = zarr.open_array(folder / "a0_segmented.ome.zarr" / "0", mode="r+")
    edited[0, 0] = 2
    project.set_class(1, "Ground")
    with pytest.raises(FileExistsError, match="has been edited"):
        project.export(folder)
    assert edited[0, 0] == 2
    with pytest.raises(FileExistsError, match="no report of this project"):
        experiment(tmp_path / "other").export(folder)
    project.export(folder, overwrite=True)
    assert edited[0, 0] == 1


def test_a_nifti_volume_gets_nifti_labels_that_lie_on_it(tmp_path):
    affine = np.diag([-0.5, 0.5, 2, 1])
    volume = np.stack([discs(3, seed)[0] for seed in range(5)], axis=-1)
    nibabel.save(nibabel.Nifti1Image(volume, affine), tmp_path / "v.nii")
    project = nm.Project(tmp_path / "study.mixtures")
    scan = project.scan(project.add(tmp_path / "v.nii"))
    painted = np.zeros(volume.shape, np.uint8)
    painted[..., 2] = strokes()
    nibabel.save(nibabel.Nifti1Image(painted, affine), tmp_path / "strokes.nii")
    project.set_strokes("v", replace(nm.read(tmp_path / "strokes.nii"), unit=scan.unit))
    project.export(tmp_path / "results")
    project.set_class(1, "Ground")
    project.export(tmp_path / "results")
    written = nibabel.load(tmp_path / "results" / "v_segmented.nii.gz")
    assert np.allclose(written.affine, affine)
    assert np.mean(np.asarray(written.dataobj) == discs(3)[1][..., None]) > 0.98


def notes(exported):
    """Each image's notes on rows that have numbers, and the count of those on rows without."""
    tables = pd.concat(map(pd.read_csv, (exported.measurements, exported.objects)))
    noted = tables.dropna(subset="note")
    placed = noted.dropna(subset="pixels")
    return (placed["note"] == placed["image"] + placed["id"].astype(int).astype(str)).sum(), len(
        noted
    )


@pytest.fixture
def noted(project, tmp_path):
    """An export, in which each of the nine rows has a note that names it."""
    exported = project.export(tmp_path / "results", evaluate=False)
    for path in (exported.measurements, exported.objects):
        table = pd.read_csv(path)
        table.assign(note=table["image"] + table["id"].astype(str)).to_csv(path, index=False)
    return lambda: notes(project.export(tmp_path / "results", evaluate=False))


def test_notes_stay_with_objects_whose_outlines_change(project, noted):
    painted = strokes()
    painted[7, 12:17] = painted[21, 12:17] = 2
    project.set_strokes("a0", painted)
    project.set_settings(smoothing=4)
    assert noted() == (9, 9)


def test_notes_wait_for_their_own_image(project, noted, tmp_path):
    file = project.file("a1")
    away = file.rename(tmp_path / "away.tif")
    assert noted() == (4, 9)
    away.rename(file)
    assert noted() == (9, 9)
    assert "image_digest" not in pd.read_csv(tmp_path / "results" / "objects.csv")

    content = file.read_bytes()
    project.remove("a1")
    project.add(save(file, discs(3, seed=8)[0]))
    assert noted() == (4, 9)
    file.write_bytes(content)
    assert noted() == (9, 9)


def test_an_edited_report_is_not_replaced_unasked(project, tmp_path):
    page = project.export(tmp_path / "results", evaluate=False).report
    page.write_bytes(edited := page.read_bytes().replace(b"Methods", b"Our methods"))
    with pytest.raises(FileExistsError, match=r"report\.html has been edited"):
        project.export(page.parent, evaluate=False)
    assert page.read_bytes() == edited
    project.export(page.parent, evaluate=False, overwrite=True)
    assert page.read_bytes() != edited


def test_a_copy_removes_nothing_of_the_originals_and_a_moved_project_keeps_its_results(tmp_path):
    original = experiment(tmp_path / "lab")
    table = original.export(tmp_path / "lab" / "results", evaluate=False).measurements
    copy = nm.Project(shutil.copytree(original.path, tmp_path / "lab" / "copy.mixtures"))
    copy.remove("a2")
    with pytest.raises(FileExistsError, match="no report of this project"):
        copy.export(table.parent)
    (tmp_path / "lab").rename(tmp_path / "moved")
    results = tmp_path / "moved" / "results"
    nm.Project(tmp_path / "moved" / "study.mixtures").export(results, evaluate=False)
    nm.Project(tmp_path / "moved" / "copy.mixtures").export(results, evaluate=False, overwrite=True)
    assert (results / "a2_segmented.ome.zarr").exists()
    assert set(pd.read_csv(results / "measurements.csv")["image"]) == {"a0", "a1", "a2"}
