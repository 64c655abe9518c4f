import re
from dataclasses import replace
from html.parser import HTMLParser

import nibabel
import numpy as np
import pandas as pd
import pytest
import zarr
from experiments import discs, experiment, strokes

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
    own = classes[classes["image"] == "a1"]
    assert own["area_µm2"].tolist() == nm.measure(labels)["area_µm2"].tolist()
    assert own["file"].tolist() == [str(project.file("a1"))] * 2
    assert own[["condition", "name"]].iloc[1].tolist() == [f"'{NASTY}"] * 2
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
    assert str(tmp_path) not in page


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
