import gc
from uuid import uuid4

import numpy as np
import platformdirs
import pytest


@pytest.fixture(autouse=True, scope="module")
def freeze_long_lived_objects():
    """napari collects garbage three times for each viewer, and would scan every loaded library."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def user_data_folder(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's own recovery store. Each has a folder of its own."""
    folder = tmp_path_factory.getbasetemp() / f"user-data-{uuid4().hex}"
    monkeypatch.setattr(platformdirs, "user_data_path", lambda *_, **__: folder)
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def viewer(make_napari_viewer):
    """A real viewer that knows the plugin, and napari's own readers and writers."""
    import npe2

    viewer = make_napari_viewer()
    for plugin in ("napari", "napari-mixtures"):
        if plugin not in npe2.PluginManager.instance():
            npe2.PluginManager.instance().register(npe2.PluginManifest.from_distribution(plugin))
    return viewer


@pytest.fixture
def open_dock(viewer):
    """Opens a dock by its name in the Plugins menu."""
    from napari_mixtures.widgets.launch import plugin_dock

    return lambda name: plugin_dock(viewer, name)


@pytest.fixture
def finish(qtbot):
    """Waits until a dock's job has been delivered."""
    return lambda dock: qtbot.waitUntil(lambda: not dock.runner.busy, timeout=120_000)


@pytest.fixture
def replay(viewer):
    """Gives the result of the script that a dock's Copy as Python gives."""
    from dock_controls import press
    from qtpy.QtWidgets import QApplication

    def run(dock):
        QApplication.clipboard().clear()
        press(dock, "Copy as Python")
        names = {"viewer": viewer}
        exec(QApplication.clipboard().text(), names)
        return names["result"]

    return run
