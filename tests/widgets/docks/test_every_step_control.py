"""Each control that Segment, Measure and Project show has an effect.

A control's effect is seen in the layers, the tables, or the settings that the result records. The
tests of each step show what those settings do.
"""

import numpy as np
from dock_controls import check_every_control, press, visible_controls
from experiments import discs, save, strokes

import napari_mixtures as nm
from napari_mixtures.widgets.layers.outputs import is_result

BRUSH = "The class that the brush paints. Type to rename it."
PLOT = "What the plot shows."
CHEAP = {"classes": 2, "family": "gaussian", "illumination": False, "partial_volume": False}


def stains(seed):
    """Two channels of 32 x 64 pixels, with two discs."""
    return np.stack([discs(2, seed + channel)[0][:32] for channel in (0, 1)])


def result_layers(viewer):
    return {layer.name: np.array(layer.data) for layer in viewer.layers if is_result(layer)}


def plotted(plot):
    return [plot.getAxis("bottom").labelText, plot.isHidden(), len(plot.plotItem.items)]


def test_segment(viewer, open_dock, finish):
    other = viewer.add_image(discs(3, 5)[0][:40], name="other")
    image = viewer.add_image(stains(0), axis_labels=tuple("cyx"), name="a")
    dock = open_dock("Segment")
    dock.use(**CHEAP)
    dock.painting.live.value = False
    truth = discs(2)[1][:32]
    atlas = [viewer.add_image(0.2 + (truth == k), name=f"atlas {k}") for k in (2, 1)]
    painted = viewer.add_labels(strokes()[:32])

    def rerun():
        if dock.result.current is None or not dock.runner.busy:
            press(dock, "Segment")
        finish(dock)

    def observe():
        segmented = dock.result.value
        owner = segmented.picked.layer.name
        layers = {k: v for k, v in result_layers(viewer).items() if k.startswith(f"{owner} ")}
        settings = segmented.result.record["settings"] | {"padding": segmented.request.step.padding}
        return layers, settings, plotted(dock.fit_view.plot)

    values = {
        "Image": other,
        "Stack of": "tyx",
        "Channels": list(dock.picker.channels.value[:1]),
        "Region": viewer.add_labels(np.indices(truth.shape)[1] // 40),
        "Strokes": painted,
        "Atlas": [str(layer.unique_id) for layer in atlas],
        "Distribution": "student_t",
        "Fix lighting": True,
        "Partial volume": "auto",
    }
    assert dock.picker.image.value == image
    seen = check_every_control(dock, rerun, observe, values)
    dock.painting.strokes.value = painted
    # The tests of painting use the brush, and turn Live off.
    revealed = check_every_control(dock, rerun, observe, skip={*seen, BRUSH, "Live"}) - seen
    assert revealed == {BRUSH, "Live", "Strokes find", "Priors"}


def clumps():
    """Labels on which each setting of the objects step changes the objects."""
    y, x = np.mgrid[:40, :64]
    circles = [(12, 12, 7), (12, 24, 7), (28, 44, 8), (36, 6, 6), (4, 50, 1.5)]
    inside = np.any([np.hypot(y - row, x - column) < r for row, column, r in circles], axis=0)
    inside[28, 44] = False
    return (1 + inside).astype(np.uint8)


def test_measure(viewer, open_dock, finish):
    labels = np.stack([clumps(), clumps()[::-1]])
    names = {"index": [1, 2], "class": ["ground", "cells"]}
    other = viewer.add_image(3.0 * labels, name="other")
    image = viewer.add_image(10.0 * labels, name="a")
    mine = viewer.add_labels(np.roll(labels, 2, 2) * (np.arange(64) < 50).astype(np.uint8))
    swapped = viewer.add_labels(3 - labels, features=names)
    source = viewer.add_labels(labels, features=names)
    dock = open_dock("Measure")
    dock.picker.image.value, dock.source.value = image, source

    def rerun():
        press(dock, dock.run_button.text)
        finish(dock)
        assert dock.result.current is not None, dock.status.value

    def observe():
        view = dock.object_view if dock.what.value == "objects" else dock.table_view
        colours = view.table.item(0, 0).data(1).name() if view.table.rowCount() else ""
        curves = view.plot.getAxis("left").labelText, view.plot.getAxis("bottom").labelText
        analysis = dock.result.value.analysis
        size = analysis and "objects" in analysis.results and analysis.decisions.get("size")
        plot = curves if view.plot.isVisibleTo(dock.native) else ()
        table = dock.result.value.table.astype(str).to_dict("list")
        return table, colours, plot, size, analysis and list(analysis.tables)

    values = {
        "Image": other,
        "Labels": swapped,
        "Region": mine,
        "Channels": list(dock.picker.channels.choices),
    }
    seen = check_every_control(dock, rerun, observe, values)
    dock.picker.axes.value, dock.what.value = "tyx", "objects"
    values = {"Made of": [1], "Usual size": 400, "Least size": 150}
    revealed = check_every_control(dock, rerun, observe, values, skip=seen) - seen
    assert revealed >= {"Split touching objects", "Fill holes", "Colour", PLOT}
    dock.what.value, dock.reference.value = "agreement", swapped
    swapped.data = swapped.data * (mine.data > 0)
    values = {"My labels": mine}
    assert "Pair by" in check_every_control(dock, rerun, observe, values, skip={*seen, PLOT})


def test_project(viewer, open_dock, qtbot, tmp_path):
    project = nm.Project(tmp_path / "study.mixtures")
    channels = {"imagej": True, "metadata": {"axes": "CYX"}}
    project.add(save(tmp_path / "b.tif", stains(0), **channels))
    project.set_settings(**CHEAP)
    project.set_objects({})
    dock = open_dock("Project")
    dock.open_project(project.path)

    def settle():
        qtbot.waitUntil(lambda: not dock.busy, timeout=120_000)
        assert dock.measured is not None, dock.status.value

    def observe():
        """The recipe that made the tables on show."""
        steps = dock.measured.recipe.to_json()["steps"]
        settings = dock.preview.fit.model.settings
        view = dock.measuring.view
        return (
            steps,
            list(dock.measured.tables),
            dict(settings),
            view.plot.getAxis("bottom").labelText,
            view.table.item(0, 0).data(1).name(),
        )

    # The tests of the Project dock sort, paint, and turn Live off.
    skip = {dock.order.tooltip, BRUSH, "Live"}
    values = {"Distribution": "student_t", "Fix lighting": True, "Partial volume": "auto"}
    check_every_control(dock, settle, observe, values, skip)
    dock.tabs.setCurrentIndex(2)
    values = {"Made of": [1], "Least size": 5}
    assert "Count in" in check_every_control(dock, settle, observe, values, skip)

    project.add(save(tmp_path / "c.tif", stains(2), **channels))
    dock.tabs.setCurrentIndex(0)
    assert set(visible_controls(dock)) - skip == {"Condition", "Stack of"}
    qtbot.keyClicks(dock.listing.condition.native, "treated\r")
    settle()
    dock.listing.axes.value, dock.confirm = "tyx", lambda *question: True
    dock.listing.axes.native.activated.emit(dock.listing.axes.native.currentIndex())
    settle()
    assert (project.columns("b"), project.scan("b").axes) == ({"condition": "treated"}, "tyx")
    assert (project.columns("c"), project.scan("c").axes) == ({}, "tyx")
    project.exclude("b")
    dock.order.value = True
    settle()
    assert dock.images.rows.names == ["c", "b"]
