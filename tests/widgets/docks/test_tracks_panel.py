"""The tracks step in the Measure and Project docks."""

import numpy as np
import pandas as pd
import pytest
from dock_controls import press, unfold
from films import dividing_film

import napari_mixtures as nm
from napari_mixtures.widgets.layers.corrections import Corrections

MASK = dividing_film() > 0
IMAGE = np.random.default_rng(0).normal(30 + 90 * MASK, 4)


@pytest.mark.parametrize("axes", ["tyx", "ctyx"])
def test_measure_shows_tracks_and_corrects_them_by_clicks(
    viewer, open_dock, qtbot, replay, tmp_path, axes
):
    lead = (0,) * (len(axes) - 3)
    placed = {"scale": (1,) * len(lead) + (1, 2, 2), "translate": (*lead, 0, 5, 9)}
    shape = (2,) * len(lead) + IMAGE.shape
    viewer.add_image(np.broadcast_to(IMAGE, shape), name="film", axis_labels=tuple(axes), **placed)
    viewer.add_labels(np.broadcast_to(MASK, shape).astype(np.uint8), name="mask", **placed)
    dock = open_dock("Measure")
    dock.what.value, panel = "objects", dock.later.panels["tracks"]
    unfold(dock)
    panel.turned_on.value = True

    def wait_for(words):
        qtbot.waitUntil(lambda: words in panel.summary.value, timeout=60_000)

    press(dock, "Find objects")
    wait_for("4 tracks and 1 division")
    paths = viewer.layers["film tracks"]
    assert paths.graph == {3: [2], 4: [2]}
    np.testing.assert_allclose(paths.data_to_world(paths.data[0, 1:]), (0, 29, 33))
    curves = panel.plot.listDataItems()[0]
    assert np.isfinite(curves.yData).all()
    assert (np.diff(curves.xData)[curves.opts["connect"][:-1]] > 0).all()

    press(dock, "Cut")
    panel.click((*lead, 4, 12, 24))
    wait_for("5 tracks")
    assert len(np.unique(paths.data[:, 0])) == 5
    dock.ask_path = lambda *_: tmp_path / "tracks.csv"
    press(dock, "Tracks CSV…")
    exported = pd.read_csv(tmp_path / "tracks.csv", index_col=False)
    pd.testing.assert_frame_equal(exported, replay(dock).tables["tracks"], check_dtype=False)

    press(dock, "Join")
    panel.click((*lead, 3, 12, 21))
    with pytest.raises(ValueError, match="different frames"):
        panel.click((*lead, 3, 44, 51))
    panel.click((*lead, 4, 12, 24))
    wait_for("4 tracks")
    press(dock, "Undo link")
    wait_for("5 tracks")

    assert "cannot be applied" not in panel.summary.value
    corrections = Corrections.of(viewer.layers["film"])
    corrections.set("links", [*corrections["links"], {"action": "cut", "points": [[4, 2, 90]]}])
    wait_for("2 corrections. 1 cannot be applied")

    panel.turned_on.value = False
    qtbot.waitUntil(lambda: "film tracks" not in viewer.layers, timeout=60_000)
    assert viewer.layers["film objects"].visible


def test_a_project_keeps_a_correction_and_exports_the_tracks(viewer, open_dock, qtbot, tmp_path):
    scan = nm.Scan(IMAGE, "tyx", spacing=(0.5, 0.5), unit="µm", frame_interval=60)
    nm.write(scan, tmp_path / "film.ome.tif")
    project = nm.Project(tmp_path / "study.mixtures")
    name = project.add(tmp_path / "film.ome.tif")
    project.set_objects({})
    project.set_step("tracks", {})
    project.run()
    dock = open_dock("Project")
    dock.open_project(tmp_path / "study.mixtures")
    panel = dock.measuring.later.panels["tracks"]
    qtbot.waitUntil(lambda: "4 tracks" in panel.summary.value, timeout=60_000)

    panel._begin("cut")
    panel.click((4, 12, 24))
    qtbot.waitUntil(lambda: "5 tracks" in panel.summary.value and not dock.busy, timeout=60_000)
    dock.report.export(tmp_path / "results")
    qtbot.waitUntil(lambda: not dock.busy, timeout=60_000)
    annotations = dock.project.annotations(name)
    assert list(annotations.links) == [{"action": "cut", "points": [[4, 12, 24]]}]
    tracks = pd.read_csv(tmp_path / "results" / "tracks.csv")
    assert tracks["last_frame"].tolist() == [3, 2, 5, 5, 5]
    assert tracks["speed_µm_per_s"][0] == pytest.approx(1.5 / 60, rel=0.02)
    assert pd.read_csv(tmp_path / "results" / "objects.csv")["track_id"].nunique() == 5
