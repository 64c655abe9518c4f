"""A project of format version 1, with its export, as release 7310926 wrote them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from experiments import discs, save, strokes
from PIL import Image

import napari_mixtures as nm

RELEASED = Path(__file__).parents[1] / "released" / "project-version-1"


@pytest.fixture
def study(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "study")


def test_it_opens_whole(study):
    project = nm.Project(study / "study.mixtures")
    assert (project.names, project.missing(), project.changed()) == (
        ["a0", "a1", "a2", "a3"],
        [],
        [],
    )
    assert np.array_equal(project.strokes("a0"), strokes())
    assert project.mask("a1").sum() == 40 * 64
    assert np.array_equal(project.reference("a1"), discs(3)[1])
    assert (project.scan("a1").spacing, project.scan("a1").unit) == ((0.5, 0.5), "µm")
    assert project.columns("a1") == {"condition": "treated", "dose": 0.5}
    assert (project.labels("a2")[:24, :24] == 1).all()
    assert [(c.name, c.colour) for c in project.classes][1] == ("Nuclei", "#ff0000")
    assert project.settings == {"smoothing": 2}
    plain = {"split": False, "fill_holes": False, "min_size": 0}
    assert project.objects == {**plain, "class_id": [2], "shapes": False}
    contours = nm.load_contours(study / "contours-version-1.json")
    assert nm.Contours.from_json(project.contours("a3")) == contours
    assert contours["lumen"][0].tolist() == [[10, 20], [20, 30], [30, 20], [20, 10]]
    labels = nm.segment(discs(4, 7)[0], project.model).labels
    assert np.array_equal(labels, Image.open(study / "model-labels.png"))

    project.set_class(1, "Floor")  # This writes the present version.
    assert nm.Project(project.path).objects == project.objects
    save(project.file("a0"), discs(5)[0])
    assert project.changed() == ["a0"]


def test_its_export_is_brought_up_to_date_with_its_counts_and_the_users_cells(study):
    before = {}
    for path in (study / "results").glob("*.csv"):
        table = before[path] = pd.read_csv(path)
        table.assign(note=table.index).to_csv(path, index=False)
    page = (study / "results" / "report.html").read_bytes()
    nm.Project(study / "study.mixtures").export(study / "results", evaluate=False)
    for path, old in before.items():
        new, same = pd.read_csv(path), ["image", "review", "condition", "id"]
        pd.testing.assert_frame_equal(new[same], old[same])
        assert new["note"].tolist() == old.index.tolist()
        np.testing.assert_allclose(new["pixels"], old["pixels"], rtol=0.03)
    assert (study / "results" / "report_old1.html").read_bytes() == page
