"""Opening napari, and the plugin's docks in it."""

from typing import Any

import napari

PLUGIN = "napari-mixtures"


def open_viewer(demo: bool = False) -> None:
    """Open napari, on an analysed sample if this is a `demo`, and return when it is closed."""
    viewer = napari.Viewer()
    if demo:
        show_demo(viewer)
    else:
        segment_dock(viewer)
    napari.run()


def show_demo(viewer: napari.Viewer) -> Any:
    """Open the sample pullback, start to segment it, and return the Segment dock."""
    viewer.open_sample(PLUGIN, "pullback")
    dock = segment_dock(viewer)
    dock.run()
    return dock


def segment_dock(viewer: napari.Viewer) -> Any:
    """The viewer's Segment dock, as `plugin_dock` gives it."""
    return plugin_dock(viewer, "Segment")


def plugin_dock(viewer: napari.Viewer, name: str) -> Any:
    """The dock with this name in the Plugins menu, opened if need be and brought to the front."""
    frame, dock = viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True)
    frame.show()
    frame.raise_()
    return dock
