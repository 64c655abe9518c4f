from types import SimpleNamespace

import dask.array as da
import dock_controls
import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import napari_mixtures as nm
from napari_mixtures.samples.ivus import beating_pullback, pullback
from napari_mixtures.widgets.docks.vessel.history import ContourHistory

SCAN = pullback(frames=9, size=128).scan


@pytest.fixture
def trace(viewer, open_dock, finish):
    def run(data=SCAN.data, **place):
        viewer.add_image(data, name="run", **place)
        dock = open_dock("Vessel")
        assert dock.setup.isExpanded()
        dock.run_button.clicked()
        finish(dock)
        assert dock.result.current is not None, dock.status.value
        return dock

    return run


@pytest.fixture
def dock(trace):
    return trace(da.from_array(SCAN.data), scale=SCAN.spacing, units="mm")


@pytest.fixture
def press(finish):
    def run(dock, text, path=None):
        dock.ask_path = lambda *_: path
        dock_controls.unfold(dock)
        dock_controls.press(dock, text)
        finish(dock)

    return run


@pytest.fixture
def drag(viewer, finish):
    """Drags through rows and columns, as napari tells its mouse callbacks of that."""

    def run(dock, *points, button=1):
        image, frame = viewer.layers["run"], [dock.editor.layers.frame]
        places = [image.data_to_world([*frame, *point][-image.ndim :]) for point in points]
        event = SimpleNamespace(type="mouse_press", button=button, position=places[0])
        steps = viewer.mouse_drag_callbacks[-1](viewer, event)
        next(steps, None)
        for event.position in places[1:]:
            event.type = "mouse_move"
            next(steps, None)
        event.type = "mouse_release"
        next(steps, None)
        finish(dock)

    return run


def test_a_border_is_dragged_undone_and_replayed(viewer, dock, drag, press, replay):
    dock.go_to(4)
    before, handle = dock.result.current.vessel.table, dock.editor.handles(4)["lumen"][3]
    far_side = dock.editor.handles(4)["lumen"][8:11]
    drag(dock, (5, 5), (9, 9))
    assert not dock.editor.drawn["lumen"]
    drag(dock, handle, handle + np.array([0, 4]), handle + np.array([0, 9]))
    after = dock.result.current.vessel.table
    np.testing.assert_allclose(dock.editor.drawn["lumen"][4][24], handle + np.array([0, 9]))
    np.testing.assert_allclose(dock.editor.handles(4)["lumen"][8:11], far_side)
    assert (after["lumen_area_mm2"] > before["lumen_area_mm2"])[3:6].all()
    assert "drawn" in dock.results.frame_line.value
    assert viewer.scene.camera.mouse_pan
    np.testing.assert_array_equal(
        viewer.layers["run vessel"].data, dock.result.current.vessel.labels
    )
    pd.testing.assert_frame_equal(replay(dock).table, after)

    dock.go_to(0)
    press(dock, "Undo")
    pd.testing.assert_frame_equal(dock.result.current.vessel.table, before)
    assert dock.editor.layers.frame == 4
    press(dock, "Redo")
    press(dock, "Trace")
    press(dock, "Redo")
    pd.testing.assert_frame_equal(dock.result.current.vessel.table, after)
    assert len(viewer.layers) == 5


def test_a_border_is_drawn_anew_or_pulled_anywhere_but_never_crosses_itself(dock, drag, press):
    turn = np.linspace(0, 6.2, 40)
    press(dock, "Draw vessel")
    drag(dock, *(64 + 50 * np.c_[np.cos(turn), np.sin(turn)]))
    area = dock.result.current.vessel.table["vessel_area_mm2"][4]
    assert area == pytest.approx(np.pi * (50 / 16) ** 2, rel=0.02)
    between = 64 + 50 * np.array([np.cos(0.2), np.sin(0.2)])
    drag(dock, between, between + 3)
    assert np.hypot(*(dock.editor.drawn["vessel"][4] - between - 3).T).min() < 2
    drag(dock, dock.editor.handles(4)["vessel"][0], (2, 64))
    assert "crosses itself" in dock.status.value
    press(dock, "Reset frame")
    assert not dock.result.current.vessel.table["drawn"].any()


def test_arcs_are_added_dragged_and_deleted(dock, drag, press, replay):
    rays = dock.result.current.vessel.rays

    def at(*degrees):
        return rays.points(np.array(0.82 * rays.catheter.field), np.radians(degrees))

    def arcs():
        return [(arc.kind, arc.start, arc.span) for arc in dock.result.current.vessel.arcs(4)]

    def near(start, span):
        return [("attenuated", pytest.approx(start, abs=4), pytest.approx(span, abs=4))]

    dock.results.arc_kind.value = "attenuated"
    press(dock, "Add arc")
    drag(dock, *at(30, 0, 330))
    assert arcs() == near(330, 60)
    drag(dock, *at(30, 60, 90))
    assert arcs() == near(330, 120)
    drag(dock, *at(30, 75))
    assert arcs() == near(15, 120)
    assert not replay(dock).table["valid_vessel"][4]
    drag(dock, *at(60), button=2)
    assert arcs() == []
    press(dock, "Undo")
    press(dock, "Delete arc")
    drag(dock, *at(60))
    assert dock.editor.drawn.arcs == {4: ()}


def test_the_long_view_moves_borders_and_excludes_frames(viewer, dock, press, finish):
    views, lumen = dock.results.views, dock.result.current.vessel.measured.radii[:, 0]

    def drag_in(plot, *points, modifier=Qt.KeyboardModifier.NoModifier):
        box, view = plot.getViewBox(), plot.viewport()
        places = [plot.mapFromScene(box.mapViewToScene(QPointF(*point))) for point in points]
        QTest.mousePress(view, Qt.MouseButton.LeftButton, modifier, places[0])
        for place in places[1:]:
            QTest.qWait(20)
            at = QPointF(place), QPointF(view.mapToGlobal(place))
            held = Qt.MouseButton.NoButton, Qt.MouseButton.LeftButton, modifier
            QApplication.sendEvent(view, QMouseEvent(QMouseEvent.Type.MouseMove, *at, *held))
        QTest.mouseRelease(view, Qt.MouseButton.LeftButton, modifier, places[-1])
        finish(dock)

    viewer.window.show()
    QTest.qWait(100)
    assert views.isVisible()
    drag_in(views.cut, (1, -lumen[1, 48]), (2, -0.8), (3, -0.8))
    vessel = dock.result.current.vessel
    assert sorted(vessel.drawn.lumen) == [1, 2, 3]
    assert vessel.measured.radii[2:4, 0, 48] == pytest.approx(0.8, abs=0.08)
    np.testing.assert_allclose(vessel.measured.radii[:, 0, 0], lumen[:, 0], atol=1e-5)

    drag_in(views.wall, (5, 90), (4, 90), (3, 90), modifier=Qt.KeyboardModifier.ShiftModifier)
    assert dock.result.current.report.frames.tolist() == [0, 1, 2, 6, 7, 8]
    press(dock, "Exclude")
    assert dock.result.current.vessel.drawn.excluded == (4, 5)
    viewer.window.remove_dock_widget(dock.native)
    assert not views.isVisible()


def test_strokes_retrain_the_composition(viewer, dock, press, qtbot, replay):
    before = dock.result.current.vessel
    press(dock, "Soft")
    strokes = viewer.layers["run plaque strokes"]
    strokes.data_setitem(np.nonzero(np.asarray(before.composition) == 2), strokes.selected_label)
    qtbot.waitUntil(lambda: bool(dock.result.value.vessel.drawn.strokes), timeout=60_000)
    after = dock.result.current.vessel
    assert after.plaque_shares["soft"] > before.plaque_shares["soft"] + 0.2
    assert replay(dock).plaque_shares == pytest.approx(after.plaque_shares)
    np.testing.assert_array_equal(viewer.layers["run composition"].data, after.composition)
    dock.plaque.shown.value = 1
    np.testing.assert_array_equal(viewer.layers["run soft probability"].data, after.posteriors[0])
    painted = strokes.data.copy()
    strokes.paint((4, 9, 9), 4)
    qtbot.waitUntil(lambda: "hold 4" in dock.status.value, timeout=60_000)
    np.testing.assert_array_equal(strokes.data, painted)
    press(dock, "Undo")
    assert not strokes.data.any()
    assert dock.result.current.vessel.plaque_shares == before.plaque_shares
    viewer.layers.remove(strokes)
    press(dock, "Redo")
    np.testing.assert_array_equal(viewer.layers["run plaque strokes"].data, painted)


def test_opened_contours_bring_their_calibration(trace, press, replay, tmp_path):
    given = {"spacing": (None, 0.05, 0.05), "unit": "mm", "frame_rate": 25, "pullback_speed": 0.5}
    saved = nm.trace_vessel(SCAN.data[:3], **given)
    saved.drawn.save(tmp_path / "a.json")
    dock = trace(SCAN.data[:3])
    press(dock, "Open…", tmp_path / "a.json")
    pd.testing.assert_frame_equal(dock.result.current.vessel.table, saved.table)
    pd.testing.assert_frame_equal(replay(dock).table, saved.table)
    assert dock.result.current.vessel.drawn == saved.drawn


def test_doubtful_frames_are_visited_in_turn(trace, press, drag, rng):
    film = SCAN.data.copy()
    film[[1, 7]] = rng.integers(0, 255, film[0].shape)
    dock, seen = trace(film), []
    for _ in range(3):
        press(dock, "Next doubtful")
        seen.append(dock.editor.layers.frame)
    assert seen == [7, 1, 7]
    assert "doubtful" in dock.results.frame_line.value
    press(dock, "Keep")
    assert np.flatnonzero(dock.result.current.vessel.doubtful).tolist() == [1]
    press(dock, "Move…")
    drag(dock, (62, 65))
    assert dock.result.current.vessel.rays.catheter.centre == (62, 65)


def test_marks_and_contours_go_into_files_and_come_back(dock, press, tmp_path, finish):
    for frame, name in ((1, "Distal"), (3, "Start"), (5, "End")):
        dock.results.views.chosen.emit(frame)
        press(dock, name)
    dock.results.views.marked.emit("Proximal", 7)
    press(dock, "Keep")
    files = {"Save…": "a.json", "Report…": "a.html", "Export…": "a.tif"}
    for text, name in files.items():
        press(dock, text, tmp_path / name)
        assert dock.status.value.startswith(f"Saved {name}")
    lesion = pd.read_csv(tmp_path / "a_lesion.csv").iloc[0]
    assert lesion.filter(like="_frame").tolist()[:5] == [3, 5, 4, 1, 7]
    np.testing.assert_array_equal(
        nm.read(tmp_path / "a.tif").data, dock.result.current.vessel.labels
    )
    assert len(pd.read_csv(tmp_path / "a_borders.csv")) == 9 * 2 * 96
    np.testing.assert_array_equal(
        nm.read(tmp_path / "a_composition.tif").data, dock.result.current.vessel.composition
    )
    saved = dock.result.current.vessel.drawn
    press(dock, "Auto")
    press(dock, "Reset frame")
    press(dock, "Open…", tmp_path / "a.json")
    assert dock.result.current.vessel.drawn == saved
    nm.Contours(shape=(3, 9, 9)).save(tmp_path / "other.json")
    press(dock, "Open…", tmp_path / "other.json")
    assert "drawn on" in dock.status.value
    assert dock.editor.drawn == saved


def test_gating_a_typed_speed_and_the_cut(viewer, trace, finish):
    sample = beating_pullback(frames=96, size=64, heart_rates=(140, 150), swing_mm=0.4)
    film = sample.scan.data.compute()
    dock = trace(film)
    dock.scale.frame_rate.value, dock.scale.speed.value = 30, 0.5
    dock.results.gated.value, dock.results.angle.value = True, 90
    finish(dock)
    views = dock.results.views
    assert views.curves[0].getData()[0].tolist() == nm.gate(film, frame_rate=30).tolist()
    frame = dock.result.current.frames[2]
    assert np.corrcoef(views.picture.image[frame, 2::4], film[frame, 31:33].mean(0))[0, 1] > 0.8
    vessel = dock.result.current.vessel
    right = vessel.contours["lumen"][frame, 24, 1] - vessel.rays.catheter.centre[1]
    assert views.borders[0].getData()[1][2] == pytest.approx(right)
    assert vessel.table["distance_mm"][60] == 1
    reopened = vessel.redrawn(nm.Contours.from_json(vessel.drawn.to_json()))
    np.testing.assert_array_equal(reopened.report().frames, dock.result.current.frames)

    beats, seen = dock.result.current.frames, []
    for wanted in (beats[2] + 2, beats[2] + 1, beats[3] - 1, beats[5] - 2):
        viewer.dims.set_current_step(0, wanted)
        seen.append(viewer.dims.current_step[0])
    assert seen == beats[[2, 3, 2, 5]].tolist()


def test_with_no_heartbeat_it_says_so_and_rings_show_in_3d(viewer, dock, finish):
    dock.results.gated.value = True
    finish(dock)
    assert "No heartbeat" in dock.status.value
    assert not dock.results.gated.value
    viewer.dims.ndisplay = 3
    rings = viewer.layers["run borders"]
    _, y, x = np.array([rings.data_to_world(at) for at in rings.data[:96, 0]]).T
    area = abs(np.dot(y, np.roll(x, 1)) - np.dot(x, np.roll(y, 1))) / 2
    assert area == pytest.approx(dock.result.current.vessel.table["lumen_area_mm2"][0], rel=0.01)


def test_one_frame_and_an_image_that_is_removed(viewer, trace, drag, press):
    dock = trace(np.repeat(SCAN.data[4, ..., None], 3, axis=-1))
    handle = dock.editor.handles(0)["vessel"][0]
    drag(dock, handle, handle - 3)
    assert dock.result.current.vessel.table["drawn"].item()
    viewer.layers.remove("run")
    assert dock.result.value is None
    assert not dock_controls.buttons(dock, "Keep")


def test_contours_are_kept_in_the_images_project(viewer, open_dock, finish, press, qtbot, tmp_path):
    project = nm.Project(tmp_path / "study.mixtures")
    name = project.add(nm.write(SCAN, tmp_path / "lad.ome.tif"))
    listing, dock = open_dock("Project"), open_dock("Vessel")
    listing.segmenting.live.value = False

    def reopened():
        listing.close_project()
        listing.open_project(project.path)
        qtbot.waitUntil(lambda: name in viewer.layers and not listing.busy, timeout=60_000)
        dock.run_button.clicked()
        finish(dock)
        return dock.result.current.vessel.drawn

    assert not reopened()["lumen"]
    for text in ("Keep", "Start", "Undo"):
        press(dock, text)
    dock.scale.frame_rate.value, dock.scale.speed.value = 25, 0.5
    finish(dock)
    drawn = dock.result.current.vessel.drawn
    assert drawn.calibration.pullback_speed == 0.5
    assert (len(drawn["lumen"]), drawn.lesion) == (1, (None, None))
    assert reopened() == drawn == nm.Contours.from_json(project.contours(name))

    image = viewer.layers[name]
    ContourHistory.of(viewer.add_image(image.data[:3], metadata=dict(image.metadata))).push(
        nm.Contours()
    )
    assert nm.Contours.from_json(project.contours(name)) == drawn
    listing.close_project()


def test_contours_and_their_calibration_come_back_with_the_pullback(
    viewer, trace, press, finish, qtbot
):
    dock = trace()
    dock.scale.open_button.native.click()
    dock.scale.width.value = "0.05"
    dock.scale.apply_button.native.click()
    finish(dock)
    for text in ("Keep", "Start", "Soft"):
        press(dock, text)
    viewer.layers["run plaque strokes"].paint((4, 64, 90), 1)
    qtbot.waitUntil(lambda: bool(dock.result.value.vessel.drawn.strokes), timeout=60_000)
    dock.scale.frame_rate.value, dock.scale.speed.value = 25, 0.5
    finish(dock)
    before = dock.result.current.vessel
    viewer.layers.clear()
    viewer.add_image(SCAN.data.copy(), name="again")
    assert not dock.scale.typed
    qtbot.waitUntil(lambda: bool(dock_controls.buttons(dock, "Restore")), timeout=60_000)
    press(dock, "Restore")
    after = dock.result.current.vessel
    assert after.drawn == before.drawn
    assert viewer.layers["again plaque strokes"].data[4, 64, 90] == 1
    assert viewer.scene.camera.center[-1] == pytest.approx(64 * 0.05, abs=0.1)
    assert {"lumen_area_mm2", "distance_mm"} <= set(after.table)
    pd.testing.assert_frame_equal(after.table, before.table)


def test_a_cancelled_update_or_a_new_scale_leaves_nothing_to_export(viewer, dock, press):
    dock.scale.frame_rate.value = 30
    dock.cancel.native.click()
    assert dock.result.current is None
    press(dock, "Trace")
    assert dock_controls.buttons(dock, "Report…")
    viewer.layers["run"].scale = (1, 1, 1)
    dock.result.refresh()
    assert not dock_controls.buttons(dock, "Report…")
    assert dock_controls.buttons(dock, "Trace")
