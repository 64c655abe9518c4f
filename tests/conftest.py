import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def viewer(make_napari_viewer):
    """A real viewer that knows the plugin."""
    import npe2

    viewer = make_napari_viewer()
    if "napari-mixtures" not in npe2.PluginManager.instance():
        npe2.PluginManager.instance().register(
            npe2.PluginManifest.from_distribution("napari-mixtures")
        )
    return viewer


@pytest.fixture
def open_dock(viewer):
    """Opens a dock by its name in the Plugins menu."""
    return lambda name: viewer.window.add_plugin_dock_widget("napari-mixtures", name)[1]


@pytest.fixture
def finish(qtbot):
    """Waits until a dock's job has been delivered."""
    return lambda dock: qtbot.waitUntil(lambda: not dock.runner.busy, timeout=120_000)
