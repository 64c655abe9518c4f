"""The shared result holder, through the Despeckle dock."""

import numpy as np
import pytest
from dock_controls import buttons, press
from phantoms import regions, speckled
from qtpy.QtWidgets import QApplication


@pytest.fixture
def dock(viewer, open_dock, finish):
    viewer.add_image(speckled(regions((48, 48)), grain=1), name="scan")
    region = viewer.add_labels(np.ones((48, 48), np.uint8), name="region")
    dock = open_dock("Despeckle")
    dock.picker.region.value = region
    press(dock, "Despeckle")
    finish(dock)
    return dock


def shown_state(dock):
    QApplication.processEvents()
    QApplication.processEvents()
    can_copy = bool(buttons(dock, "Copy as Python"))
    assert can_copy == (dock.result.current is not None)
    if dock.result.notice.native.isVisibleTo(dock.native):
        assert not can_copy
        return "out of date"
    return "current" if dock.flip_button.native.isVisibleTo(dock.native) else "hidden"


def test_what_is_shown_follows_the_settings_and_the_image(viewer, dock):
    image = viewer.layers["scan"]
    image.name, image.gamma, viewer.layers["region"].visible = "renamed", 0.5, False
    assert shown_state(dock) == "current"
    dock.strength.value = 2
    assert shown_state(dock) == "out of date"
    press(dock, "Save model…")
    assert "Press Despeckle again" in dock.status.value
    dock.strength.value = 1
    assert shown_state(dock) == "current"
    image.scale = (2, 2)
    assert shown_state(dock) == "out of date"
    image.scale = (1, 1)
    assert shown_state(dock) == "current"
    image.data = image.data + 1
    assert shown_state(dock) == "out of date"
    dock.picker.image.value = viewer.add_image(np.zeros((8, 8)))
    assert shown_state(dock) == "hidden"
    viewer.layers.remove(image)
    assert shown_state(dock) == "hidden"
    assert dock.result.value is None


def test_a_used_layer_that_is_painted_on_undone_or_removed(viewer, dock, finish):
    region, redone = viewer.layers["region"], []
    dock.result.outdated.connect(lambda: redone.append(True))
    region.paint((5, 5), 0)
    assert shown_state(dock) == "out of date"
    region.refresh()
    assert (shown_state(dock), len(redone)) == ("out of date", 1)
    press(dock, "Despeckle")
    finish(dock)
    assert shown_state(dock) == "current"
    region.undo()
    assert shown_state(dock) == "out of date"
    region.redo()
    assert shown_state(dock) == "current"
    viewer.layers.remove(region)
    assert shown_state(dock) == "out of date"


def test_a_setting_that_changes_during_the_run(dock, finish):
    press(dock, "Despeckle")
    dock.strength.value = 2
    finish(dock)
    assert shown_state(dock) == "out of date"
