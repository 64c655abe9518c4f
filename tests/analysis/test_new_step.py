"""The step that docs/architecture.md adds in one file works in Python, a folder and a project."""

import re
from pathlib import Path

import pandas as pd
from experiments import experiment
from typer.testing import CliRunner

import napari_mixtures as nm
from napari_mixtures.analysis.steps import STEPS
from napari_mixtures.cli import app

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_a_new_step_reaches_every_interface(tmp_path, monkeypatch):
    names = {}
    exec(re.search(r"## Add a step.*?```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)[1], names)
    monkeypatch.setitem(STEPS, "spacing", names["SpacingStep"])
    project = experiment(tmp_path, counts=(4,))
    project.set_objects({})
    project.set_step("spacing", {"rank": 3})
    project.recipe.save(recipe := tmp_path / "recipe.json")

    table = nm.analyse(project.scan("a0"), nm.load_recipe(recipe)).tables["spacing"]
    assert table["distance"].round().tolist() == [48] * 4
    project.export(tmp_path / "project", evaluate=False)
    line = ["segment", project.file("a0"), "-o", tmp_path / "folder", "--recipe", recipe]
    assert CliRunner().invoke(app, list(map(str, line))).exit_code == 0
    for folder in ("project", "folder"):
        written = pd.read_csv(tmp_path / folder / "spacing.csv")
        pd.testing.assert_frame_equal(written[table.columns], table)
