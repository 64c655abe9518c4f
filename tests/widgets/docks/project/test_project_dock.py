import errno
import os
import threading

import numpy as np
import pandas as pd
import pytest
from dock_controls import buttons, press, unfold
from experiments import discs, experiment, save, strokes
from qtpy.QtCore import QLockFile
from qtpy.QtWidgets import QFileDialog, QInputDialog

import napari_mixtures as nm
from napari_mixtures.project import entry
from napari_mixtures.widgets.docks.project.shown_image import project_of


@pytest.fixture
def dock(open_dock):
    dock = open_dock("Project")
    dock.confirm = lambda *question: True
    return dock


@pytest.fixture
def settle(dock, qtbot):
    def settle():
        qtbot.waitUntil(lambda: not dock.busy, timeout=120_000)
        assert "went wrong" not in dock.status.value

    return settle


def test_from_a_folder_to_counts_with_strokes_a_review_and_a_report(dock, viewer, settle, tmp_path):
    for group, count in (("control", 2), ("treated", 4)):
        save(tmp_path / "plate" / group / f"{group}.tif", discs(count, count)[0])
    dock.segmenting.live.value = False
    dock.open_project(tmp_path / "study.mixtures", create=True)
    dock.listing.add([tmp_path / "plate"])
    settle()
    assert project_of(viewer.layers["control"])[1] == "control"
    layer = viewer.layers["control strokes"]
    layer.data_setitem(np.nonzero(strokes() == 1), 1)
    dock.segmenting.live.value = True
    settle()
    assert np.mean(viewer.layers["control labels"].data == discs(2)[1]) > 0.9
    layer.data_setitem(np.nonzero(strokes() == 2), 2)
    dock.measuring.count.value = True
    settle()
    dock.segmenting.brush.renamed.emit(2, "Nuclei")
    settle()
    assert dock.measuring.summary.value.endswith("Counted: Nuclei.")
    assert np.mean(viewer.layers["control labels"].data == discs(2)[1]) > 0.9
    assert dock.project.review().set_index("image")["state"]["treated"] == "not run"

    press(dock, "Run all")
    settle()
    assert dock.images.rows.names == dock.project.review()["image"].tolist()
    dock.images.select("treated")
    settle()
    assert viewer.layers["treated objects"].data.max() == 4
    press(dock, "Edit by hand")
    settle()
    viewer.layers["treated accepted"].fill((14, 14), 1)
    dock.report.export(tmp_path / "results")
    settle()
    table = pd.read_csv(tmp_path / "results" / "measurements.csv").dropna(subset="objects")
    assert table[["condition", "review", "name", "objects"]].values.tolist() == [
        ["control", "unreviewed", "Nuclei", 2],
        ["treated", "accepted", "Nuclei", 3],
    ]


def test_no_stroke_is_lost(dock, viewer, settle, tmp_path, monkeypatch):
    project = experiment(tmp_path, counts=(2, 3))
    project.set_settings(seed=7)
    dock.segmenting.live.value = False
    dock.open_project(project.path)
    settle()
    layer = viewer.layers["a0 strokes"]
    assert np.array_equal(layer.data, strokes())
    layer.paint((40, 40), 1)
    settle()
    assert project.strokes("a0")[40, 40] == 1
    layer.undo()
    settle()
    assert project.strokes("a0")[40, 40] == 0

    theirs = strokes()
    theirs[60, 60] = 2
    project.set_strokes("a0", theirs)  # from Python, behind the dock's back
    layer.paint((50, 30), 1)
    dock.step(1)
    assert project.strokes("a0")[[60, 50], [60, 30]].tolist() == [2, 1]
    settle()

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        viewer.layers["a1 strokes"].paint((5, 5), 2)
        with pytest.raises(OSError, match="the disk is full"):
            dock.step(1)
        assert "NOT saved" in dock.unsaved.value
    viewer.layers["a1 strokes"].paint((30, 5), 1)
    dock.segmenting.panel.smoothing.value = 2
    viewer.layers.clear()
    assert project.strokes("a1")[[5, 30], 5].tolist() == [2, 1]
    assert dock.unsaved.value == ""
    assert project.settings == {"seed": 7, "smoothing": 2}


def test_one_napari_at_a_time_and_a_missing_image_is_found(dock, viewer, settle, tmp_path):
    project = experiment(tmp_path, counts=(2,))
    (tmp_path / "images").rename(tmp_path / "moved")
    other = QLockFile(str(project.path / "napari.lock"))
    assert other.tryLock(0)
    with pytest.raises(ValueError, match="open in another napari"):
        dock.open_project(project.path)
    other.unlock()

    dock.segmenting.live.value = False
    dock.open_project(project.path)
    settle()
    assert "a0.tif is missing" in dock.status.value
    dock.listing.find_missing(tmp_path)
    settle()
    dock.listing.scale.open_button.native.click()
    dock.listing.scale.width.value = "0.25"
    dock.listing.scale.apply()
    settle()
    assert nm.Project(project.path).scan("a0").spacing == (0.25, 0.25)
    assert viewer.layers["a0 strokes"].scale.tolist() == [0.25, 0.25]

    assert not other.tryLock(0)
    viewer.window.remove_dock_widget(dock.native)
    assert other.tryLock(0)
    other.unlock()


def test_a_dim_image_and_every_outline_can_be_seen(dock, viewer, settle, tmp_path):
    image = discs(gain=0.3)[0].astype(np.uint8)
    project = nm.Project(tmp_path / "study.mixtures")
    project.set_strokes(project.add(save(tmp_path / "dim.tif", image)), strokes())
    project.set_objects({"class_id": 2})
    dock.open_project(project.path)
    settle()
    assert viewer.layers["dim"].contrast_limits == [image.min(), image.max()]
    for dtype in (np.uint8, np.uint16, np.int32):
        colours = viewer.layers["dim objects"].colormap.map(np.arange(200, dtype=dtype))
        assert colours[0, 3] == 0
        assert (colours[1:, 3] == 1).all() and (colours[1:, :3].max(axis=1) == 1).all()


def open_tab(dock, title):
    titles = [dock.tabs.tabText(index) for index in range(dock.tabs.count())]
    dock.tabs.setCurrentIndex(titles.index(title))


def test_paging_keeps_how_the_layers_are_shown(dock, viewer, settle, tmp_path):
    dock.open_project(experiment(tmp_path).path)
    settle()
    assert viewer.layers["a0 labels"].colormap.map(np.uint8([1, 2]))[:, 3].tolist() == [0, 1]
    viewer.layers["a0"].contrast_limits, viewer.layers["a0"].colormap = (60, 90), "green"
    viewer.layers["a0 labels"].visible, viewer.layers["a0 strokes"].opacity = False, 0.5
    for name in ("a1", "a2"):
        press(dock, "▶")
        settle()
        image = viewer.layers[name]
        assert (image.contrast_limits, image.colormap.name) == ([60, 90], "green")
        assert not viewer.layers[f"{name} labels"].visible
        assert viewer.layers[f"{name} strokes"].opacity == 0.5


def test_another_programs_strokes_are_drawn(dock, viewer, settle, tmp_path):
    project = experiment(tmp_path, counts=(2,))
    dock.segmenting.live.value = False
    dock.open_project(project.path)
    settle()
    project.set_strokes("a0", strokes() + np.pad([[2]], (60, 3)))
    layer, drawn = viewer.layers["a0 strokes"], []
    layer.events.set_data.connect(lambda: drawn.append(layer.data[60, 60]))
    layer.paint((50, 30), 1)
    settle()
    assert drawn[-1] == 2


def test_a_changed_image_is_shown_and_waits_for_confirm(
    dock, viewer, settle, tmp_path, monkeypatch
):
    project = experiment(tmp_path, counts=(2,))
    save(project.file("a0"), discs(4, 5)[0])
    threads, fingerprint = set(), entry.fingerprint

    def noted(*arguments):
        threads.add(threading.current_thread())
        return fingerprint(*arguments)

    monkeypatch.setattr(entry, "fingerprint", noted)
    viewer.show()
    dock.open_project(project.path)
    settle()
    assert "has changed" in dock.changed_notice.line.value
    np.testing.assert_array_equal(viewer.layers["a0"].data, discs(4, 5)[0])
    assert not viewer.layers["a0 strokes"].editable
    assert "a0 labels" not in viewer.layers
    press(dock, "Confirm")
    settle()
    assert not buttons(dock, "Confirm")
    assert np.mean(viewer.layers["a0 labels"].data == discs(4)[1]) > 0.9
    open_tab(dock, "Review")
    press(dock, "Accept")
    settle()
    assert threads and threading.main_thread() not in threads
    assert project.review()["state"].tolist() == ["accepted"]


def test_masks_beside_the_images_are_offered_as_full_labels(dock, settle, tmp_path, monkeypatch):
    project = experiment(tmp_path, counts=(2, 3))
    for name, count in (("a0", 2), ("a1", 3)):
        save(tmp_path / "images" / f"{name}_mask.tif", 255 * (discs(count)[1] - 1))
    dock.segmenting.live.value = False
    dock.open_project(project.path)
    settle()
    open_tab(dock, "Images")
    assert "a0_mask.tif" in dock.listing.beside.value
    monkeypatch.setattr(QInputDialog, "getItem", lambda *_: ("2: Class 2", True))
    press(dock, "Use as full labels…")
    settle()
    np.testing.assert_array_equal(project.reference("a1"), 2 * (discs(3)[1] == 2))
    assert not buttons(dock, "Use as full labels…")


def test_what_works_on_one_image_works_in_a_project(dock, viewer, settle, tmp_path):
    project = experiment(tmp_path, counts=(2, 3), painted=0)
    project.set_settings(classes=2)
    project.set_objects({})
    dock.open_project(project.path)
    settle()
    state = lambda: dock.images.rows.index(0, 1).data()  # noqa: E731
    assert state() == "Unreviewed\n2 objects"
    press(dock, "Where next?")
    settle()
    assert "doubt" in dock.status.value
    press(dock, "Correct")
    settle()
    viewer.layers["a0 strokes"].data_setitem(
        np.nonzero(np.pad(np.ones((3, 9)), ((55, 6), (5, 50)))), 1
    )
    settle()
    assert project.strokes("a0").any()
    dock.segmenting.panel.shared.value = True
    settle()
    assert state().startswith("Doubt")

    open_tab(dock, "Measure")
    project.set_points("a0", split_at=[(14, 10)])
    dock.step(0)
    settle()
    viewer.layers["a0 split points"].add([(14, 18)])
    settle()
    assert viewer.layers["a0 objects"].data.max() == 3
    dock.measuring.view.range.setRegion((120, 1000))
    press(dock, "Keep range")
    settle()
    assert viewer.layers["a0 objects"].data.max() == 1
    press(dock, "Keep all")
    for _ in range(2):
        press(dock, "▶")
        settle()
    assert len(viewer.layers["a0 split points"].data) == 2
    assert project.run().set_index("image")["objects"].to_dict() == {"a0": 3, "a1": 3}


def test_classes_are_merged_for_all_images(dock, viewer, settle, tmp_path):
    project = experiment(tmp_path, counts=(2,), painted=0)
    project.set_settings(classes=3)
    dock.open_project(project.path)
    settle()
    table = dock.segmenting.classes.table
    table.setSelectionMode(table.SelectionMode.MultiSelection)
    table.selectRow(0)
    table.selectRow(1)
    press(dock, "Merge")
    settle()
    assert np.unique(viewer.layers["a0 labels"].data).tolist() == [1, 3]
    press(dock, "Start over")
    settle()
    assert table.rowCount() == 3


@pytest.mark.parametrize("has_file", [True, False])
def test_the_work_on_one_image_is_applied_to_a_folder(
    dock, viewer, settle, open_dock, finish, qtbot, tmp_path, monkeypatch, has_file
):
    for number in (0, 1):
        save(tmp_path / "plate" / f"b{number}.tif", discs(2 + 2 * number, number)[0])
    if has_file:
        viewer.open(tmp_path / "plate" / "b0.tif", plugin="napari-mixtures")
    else:
        viewer.add_image(discs(2, 7)[0], name="unsaved")
    segment, measure = open_dock("Segment"), open_dock("Measure")
    measure.scale.open_button.native.click()
    measure.scale.width.value = "0.5"
    measure.scale.apply_button.native.click()
    press(segment, "Paint")
    for label in (1, 2):
        segment.painting.layer.data_setitem(np.nonzero(strokes() == label), label)
    qtbot.waitUntil(lambda: bool(segment.result.current), timeout=120_000)
    segment.classes.table.item(1, 0).setText("Discs")
    measure.what.value, measure.objects.min_size.value = "objects", 5
    press(measure, "Find objects")
    finish(measure)
    expected = measure.result.current.table

    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "plate"))
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *asked: (asked[2], ""))
    press(segment, "Apply to a folder…")
    finish(segment)
    settle()
    project, name = nm.Project(tmp_path / "plate.mixtures"), "b0" if has_file else "unsaved"
    assert (dock.chosen, project.objects["min_size"]) == (name, 5)
    assert project.classes[1].name == "Discs"
    np.testing.assert_array_equal(project.strokes(name), strokes())
    assert project.scan("b1").spacing == ((0.5, 0.5) if has_file else (1, 1))
    found = dock.measured.tables["objects"]
    np.testing.assert_allclose(found["area_mm2"], expected["area_mm2"])


def test_a_recipe_is_loaded_and_saved(dock, viewer, settle, tmp_path):
    model = nm.fit(discs(seed=9)[0], classes=2)
    recipe = nm.Recipe(classes={"model": model}, objects={"fill_holes": False})
    recipe.save(tmp_path / "recipe.json")
    dock.ask_path = lambda *_: tmp_path / "recipe.json"
    dock.open_project(experiment(tmp_path, counts=(3,), painted=0).path)
    settle()
    unfold(dock)
    for button in ("Load recipe…", "Save recipe…"):
        press(dock, button)
        settle()
    assert dock.measuring.count.value and not dock.measuring.objects.fill_holes.value
    assert buttons(dock, "Start over")
    for given in (recipe, nm.load_recipe(tmp_path / "recipe.json")):
        labels = nm.analyse(discs(3)[0], given).results["objects"].labels
        np.testing.assert_array_equal(viewer.layers["a0 objects"].data, labels)
