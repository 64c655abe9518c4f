"""One experiment gives the same tables in Python, a folder, a project and the docks."""

import numpy as np
import pandas as pd
import pytest
from dock_controls import press
from typer.testing import CliRunner

import napari_mixtures as nm
from napari_mixtures.cli import app
from napari_mixtures.samples.experiment import field
from napari_mixtures.samples.markers import write_marker_images
from napari_mixtures.widgets.launch import plugin_dock

NAMES = ("a", "b")
NAMING = ["file", "output", "image", "review"]


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def rows_of(folder, table, name):
    rows = pd.read_csv(folder / f"{table}.csv", float_precision="round_trip")
    rows = rows[rows["output"].str.startswith(f"{name}_")]
    return rows.drop(columns=NAMING, errors="ignore").reset_index(drop=True)


def assert_same(found, expected):
    found, expected = (
        table.replace("", np.nan).astype({"objects": float} if "objects" in table else {})
        for table in (found, expected)
    )
    # A table of several images also has the others' columns, such as those of partial volumes.
    found = found.loc[:, found.columns.isin(expected.columns) | found.notna().any()]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-12)


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    """Two fields of touching nuclei with a second stain, and strokes for the first."""
    folder, rng = tmp_path_factory.mktemp("experiment"), np.random.default_rng(1)
    for name in NAMES[::-1]:
        image, nuclei = (array[:160, :200] for array in field(rng, 90, 9, 1))
        stains = np.stack([image, rng.poisson(30 + 2 * nuclei).astype(image.dtype)])
        scan = nm.Scan(stains, "cyx", (0.5, 0.5), "µm", channel_names=("DAPI", "GFP"))
        nm.write(scan, folder / "images" / f"{name}.ome.tif")
    strokes = np.zeros(nuclei.shape, np.uint8)
    strokes[::20] = 1 + (nuclei[::20] > 0)
    return folder, strokes


@pytest.mark.parametrize("channels", [None, [0]])
def test_with_nothing_typed_in_every_interface_gives_the_same_objects(
    experiment, tmp_path, channels, viewer, open_dock, finish, qtbot
):
    images = experiment[0] / "images"
    picked = ["--channels", "0"] if channels else []
    command("segment", images, "-o", tmp_path / "folder", "--objects", "all", *picked)
    project = nm.Project(tmp_path / "study.mixtures")
    project.add_all(images)
    project.set_settings(channels=channels)
    project.set_objects({})
    command("run", project.path, "-o", tmp_path / "project", "--no-evaluate")

    agreed = set()
    for name in NAMES:
        scan = nm.read(images / f"{name}.ome.tif")
        # A project gives all its images one number of classes, where a folder lets each choose.
        by_project = nm.analyse(scan, project.recipe)
        tables = nm.analyse(scan, nm.Recipe(classes={"channels": channels}, objects={})).tables
        segmented = nm.segment(scan, classes="auto", channels=channels)
        objects = nm.find_objects(segmented)
        assert len(objects.table) > 10
        assert_same(objects.table, tables["objects"])
        classes = nm.measure(segmented, objects=objects).filter(tables["measurements"].columns)
        assert_same(classes, tables["measurements"].iloc[:, :-3])
        for table in tables:
            assert_same(rows_of(tmp_path / "folder", table, name), tables[table])
            assert_same(rows_of(tmp_path / "project", table, name), by_project.tables[table])
            if len(by_project.classes) == len(segmented.classes):
                assert_same(by_project.tables[table], tables[table])
                agreed.add(name)
    assert agreed

    viewer.open(images / "b.ome.tif", plugin="napari-mixtures")
    segment, measure = open_dock("Segment"), open_dock("Measure")
    press(segment, "Segment")
    finish(segment)
    measure.what.value = "objects"
    press(measure, "Find objects")
    finish(measure)
    assert measure.objects.question.native.isVisibleTo(measure.native)
    if channels:
        measure.objects.channel.value = channels[0]
        qtbot.waitUntil(
            lambda: bool(measure.result.current) and not segment.runner.busy, timeout=120_000
        )
    assert_same(measure.result.current.table, tables["objects"])
    classes = segment.result.current.measurements()
    assert_same(classes, tables["measurements"][classes.columns])
    measure.what.value, measure.count.value = "classes", True
    press(measure, "Measure")
    finish(measure)
    assert_same(measure.result.current.table, tables["measurements"])

    if channels:  # The Project dock's export reads no setting itself, so once is enough.
        return
    dock = open_dock("Project")
    dock.ask_folder = lambda title: tmp_path / "dock"
    dock.open_project(project.path)
    dock.tabs.setCurrentIndex(dock.tabs.count() - 1)
    press(dock, "Export…")
    qtbot.waitUntil(lambda: not dock.busy, timeout=120_000)
    for table, expected in by_project.tables.items():
        assert_same(rows_of(tmp_path / "dock", table, "b"), expected)


def test_a_painted_projects_recipe_gives_its_numbers_anywhere(experiment, tmp_path):
    folder, strokes = experiment
    project = nm.Project(tmp_path / "study.mixtures")
    project.add_all(folder / "images")
    project.set_strokes("a", strokes)
    project.set_class(2, "Nuclei")
    project.set_objects({"min_size": 30})
    project.recipe.save(tmp_path / "recipe.json")
    recipe = nm.load_recipe(tmp_path / "recipe.json")
    segment = ["segment", folder / "images", "-o"]
    command(*segment, tmp_path / "recipe", "--recipe", tmp_path / "recipe.json")
    by_model = ["--model", project.path / "model.json", "--objects", "all", "--min-size", "30"]
    command(*segment, tmp_path / "model", *by_model)
    command("run", project.path, "-o", tmp_path / "project", "--no-evaluate", "--objects", "all")

    for table, expected in nm.analyse(nm.read(project.file("b")), recipe).tables.items():
        for output in ("recipe", "model", "project"):
            assert_same(rows_of(tmp_path / output, table, "b"), expected)
    painted = nm.analyse(project.scan("a"), recipe, project.annotations("a")).tables["objects"]
    assert_same(rows_of(tmp_path / "project", "objects", "a"), painted)

    # Accepting changes no number, whatever becomes of the model.
    project.accept("a")
    project.set_strokes("b", strokes[::-1])
    project.export(tmp_path / "project", evaluate=False)
    assert_same(rows_of(tmp_path / "project", "objects", "a"), painted)


def test_numbered_objects_keep_their_ids_in_a_folder_and_a_project(experiment, tmp_path):
    image = experiment[0] / "images" / "a.ome.tif"
    scan, numbered = nm.read(image), np.zeros((160, 200), np.uint16)
    numbered[10:30, 10:30], numbered[10:30, 30:45], numbered[90:93, 50:52] = 1, 7, 300
    nm.write(scan.with_labels(numbered), tmp_path / "a_masks.ome.tif")
    masks = tmp_path / "{name}_masks.ome.tif"
    command("segment", image, "-o", tmp_path / "folder", "--objects", "all", "--labels", masks)
    project = nm.Project(tmp_path / "study.mixtures")
    project.add(image)
    project.set_objects({})
    project.run()
    project.accept("a", numbered)
    project.export(tmp_path / "project")

    expected = nm.find_objects(numbered, image=scan).table.drop(columns="class_id")
    assert expected["id"].tolist() == [1, 7, 300]
    for folder in (tmp_path / "folder", tmp_path / "project"):
        assert_same(rows_of(folder, "objects", "a").drop(columns="class_id"), expected)
        np.testing.assert_array_equal(nm.read(folder / "a_objects.ome.zarr").data, numbered)
        counted = rows_of(folder, "measurements", "a").dropna(subset="objects")
        assert counted[["objects", "pixels"]].to_numpy().tolist() == [[3, 706]]
        assert counted["share"].item() == pytest.approx(706 / numbered.size)


def test_the_marker_tutorial_recovers_its_answer_in_every_interface(
    tmp_path, viewer, open_dock, finish, qtbot, monkeypatch
):
    for count in ("WELLS", "FIELDS"):
        monkeypatch.setattr(f"napari_mixtures.samples.markers.{count}", 1)
    images = write_marker_images(tmp_path)
    answer = pd.read_csv(tmp_path / "answer.csv", index_col="image").loc[["A1_1", "B1_1"]]
    project = nm.Project(tmp_path / "study.mixtures")
    project.add_all(images)
    project.set_settings(channels=[0])
    project.set_objects({})
    dock = open_dock("Project")
    dock.open_project(project.path)
    panels = dock.measuring.later.panels

    def settle():
        qtbot.waitUntil(lambda: not dock.busy and dock.measured is not None, timeout=120_000)

    settle()
    panels["cells"].turned_on.value, panels["cells"].cytoplasm.value = True, 2
    panels["spots"].turned_on.value = panels["object_classes"].turned_on.value = True
    settle()
    panels["object_classes"].column.value = "nucleus_intensity_mean-Marker"
    settle()
    project.export(tmp_path / "project", evaluate=False)
    cells = pd.read_csv(tmp_path / "project" / "cells.csv")
    found = cells.assign(cells=1, positive=cells["object_class"] == "positive").groupby("image")
    counts = ["cells", "positive", "spots"]
    np.testing.assert_allclose(found[counts].sum(), answer[counts], atol=1, rtol=0.02)
    dock.close_project()

    project.recipe.save(recipe := tmp_path / "recipe.json")
    file = project.file("B1_1")
    command("segment", file, "-o", tmp_path / "folder", "--recipe", recipe)
    viewer.open(file, plugin="napari-mixtures")
    measure = open_dock("Measure")
    measure.ask_path = lambda *_: recipe
    press(measure, "Load recipe…")
    segment = plugin_dock(viewer, "Segment")
    press(segment, "Segment")
    finish(segment)
    qtbot.wait(50)
    press(measure, "Find objects")
    finish(measure)
    for table, expected in nm.analyse(nm.read(file), nm.load_recipe(recipe)).tables.items():
        assert_same(measure.result.current.analysis.tables[table], expected)
        assert_same(rows_of(tmp_path / "folder", table, "B1_1"), expected)
        by_project = rows_of(tmp_path / "project", table, "B1_1").drop(columns="condition")
        assert_same(by_project, expected)


def test_a_folder_counts_in_regions_as_python_does(experiment, tmp_path):
    scan = nm.read(image := experiment[0] / "images" / "a.ome.tif")
    regions = (np.indices(scan.label_shape)[1] // 80).astype(np.uint8)
    nm.write(scan.with_labels(regions), painted := tmp_path / "regions.ome.tif")
    steps = {"objects": {"shapes": False}, "regions": {"names": ["tumour", "stroma"]}}
    recipe = nm.Recipe(classes={"classes": 2, "channels": [0]}, **steps)
    recipe.save(saved := tmp_path / "recipe.json")
    command("segment", image, "-o", tmp_path / "folder", "--recipe", saved, "--regions", painted)
    for table, expected in nm.analyse(scan, recipe, nm.Annotations(regions=regions)).tables.items():
        assert_same(rows_of(tmp_path / "folder", table, "a"), expected)
