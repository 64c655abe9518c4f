"""Segment, Measure and Project give the numbers of `analyse` for a stained image."""

import numpy as np
import pandas as pd
from dock_controls import press, visible_controls
from slides import SHIFTED, densities, photographed

import napari_mixtures as nm
from napari_mixtures.widgets.layers.strokes import set_names
from napari_mixtures.widgets.scripts import with_layer_names

TRUTH = densities()
SLIDE = photographed(TRUTH, SHIFTED["H&E"], 240)


def run_script(script, viewer):
    names = {"viewer": viewer}
    exec(with_layer_names(script, viewer), names)
    return names["result"]


def test_segment_and_measure(viewer, open_dock, finish):
    viewer.add_image(SLIDE[..., 0], name="grey")
    dock = open_dock("Segment")
    assert "Stains" not in visible_controls(dock)
    dock.picker.image.value = viewer.add_image(SLIDE, name="slide")
    visible_controls(dock)["Stains"].value = "H&E"
    press(dock, "Segment")
    finish(dock)
    expected = nm.analyse(SLIDE, nm.Recipe(stains="H&E", objects={}))
    for result in (dock.result.current.result, run_script(dock.result.current.script, viewer)):
        np.testing.assert_array_equal(result.labels, expected.labels)
    assert dock.work_on_image()[1].steps["stains"].stains == "H&E"

    measure = open_dock("Measure")
    measure.what.value = "objects"
    press(measure, "Find objects")
    finish(measure)
    measured = measure.result.current
    for table in (measured.table, run_script(measured.script, viewer).tables["objects"]):
        pd.testing.assert_frame_equal(table, expected.tables["objects"])

    visible_controls(dock)["Classes in"].value = (1,)
    assert dock.result.current is None
    press(dock, "Segment")
    finish(dock)
    assert dock.result.current.result.model.channels.names == ("eosin",)


def test_nuclei_are_counted_in_a_painted_tumour(viewer, open_dock, finish, tmp_path):
    dock, measure = open_dock("Segment"), open_dock("Measure")
    viewer.add_image(SLIDE, name="slide")  # after the docks, which then choose it by themselves
    visible_controls(dock)["Stains"].value = "H&E"
    press(dock, "Segment")
    finish(dock)
    press(dock, "Accept")
    finish(dock)
    tissue = viewer.layers["slide accepted"]
    tissue.data = (1 + (np.indices(SLIDE.shape[:2])[1] > SLIDE.shape[1] // 2)).astype(np.uint8)
    set_names(tissue, {1: "Tumour", 2: "Stroma"})
    assert measure.source.value == tissue

    measure.what.value = "objects"
    measure.later.panels["regions"].turned_on.value = True
    measure.regions.value = tissue
    press(measure, "Find objects")
    finish(measure)
    regions = measure.result.current.analysis.tables["regions"]
    assert regions["region"].tolist() == ["Tumour", "Stroma"]

    measure.ask_path = lambda *_: tmp_path / "recipe.json"
    press(measure, "Save recipe…")
    finish(measure)
    recipe = nm.load_recipe(tmp_path / "recipe.json")
    assert list(recipe.steps["objects"].class_id) == [2]  # No image picks its own background.
    repeated = nm.analyse(SLIDE, recipe, nm.Annotations(regions=tissue.data))
    pd.testing.assert_frame_equal(repeated.tables["regions"], regions)


def test_strokes_see_the_stains_of_a_recipe(viewer, open_dock, finish):
    viewer.add_image(SLIDE, name="slide")
    dock = open_dock("Segment")
    dock.use_recipe(nm.Recipe(stains={"stains": SHIFTED["H&E"], "names": ["H", "E"]}), "recipe")
    strokes = (1 + (TRUTH[..., 0] > 0)) * (np.indices(TRUTH.shape[:2])[0] % 10 == 0)
    dock.painting.strokes.value = viewer.add_labels(strokes.astype(np.uint8))
    press(dock, "Segment")
    finish(dock)
    segmented = dock.result.current
    assert segmented.result.model.channels.names == ("H", "E")
    scripted = run_script(segmented.script, viewer)
    np.testing.assert_array_equal(scripted.labels, segmented.result.labels)


def test_project(viewer, open_dock, qtbot, tmp_path):
    nm.write(nm.Scan(SLIDE), path := tmp_path / "slide.ome.tif")
    project = nm.Project(tmp_path / "study.mixtures")
    project.add(path)
    project.set_objects({})
    dock = open_dock("Project")
    dock.open_project(project.path)
    qtbot.waitUntil(lambda: not dock.busy, timeout=120_000)
    dock.tabs.setCurrentIndex(1)
    for control, value in (("Stains", "H&E"), ("Classes in", (0, 1)), ("Classes in", None)):
        visible_controls(dock)[control].value = value
        qtbot.waitUntil(lambda: not dock.busy, timeout=120_000)
        assert project.settings.get("channels") == ([0, 1] if value == (0, 1) else None)
    expected = nm.analyse(nm.read(path), nm.Recipe(stains="H&E", objects={})).tables["objects"]
    pd.testing.assert_frame_equal(dock.measured.tables["objects"], expected, check_dtype=False)
    visible_controls(dock)["Stains"].value = None
    qtbot.waitUntil(lambda: not dock.busy, timeout=120_000)
    assert "stains" not in project.steps
