import threading

import pytest
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QWidget

from napari_mixtures.widgets.loading import wait_for


@pytest.fixture
def window(qtbot):
    qtbot.addWidget(widget := QWidget())
    widget.show()
    return widget


def test_events_are_handled_during_the_work(window):
    handled = threading.Event()
    QTimer.singleShot(0, handled.set)
    assert wait_for(lambda: handled.wait(20))
    assert QApplication.activeModalWidget() is None


def test_an_error_reaches_the_caller_and_leaves_no_dialog(window):
    with pytest.raises(ZeroDivisionError):
        wait_for(lambda: 1 / 0)
    assert QApplication.activeModalWidget() is None
