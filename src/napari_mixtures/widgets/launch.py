"""Opening napari, and the plugin's docks in it."""

from typing import Any

import napari
from npe2 import plugin_manager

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
    dock = segment_dock(viewer)  # First, so that the sample is fitted to the remaining canvas.
    viewer.open_sample(PLUGIN, "pullback")
    dock.run()
    return dock


def segment_dock(viewer: napari.Viewer) -> Any:
    """The viewer's Segment dock, as `plugin_dock` gives it."""
    return plugin_dock(viewer, "Segment")


def plugin_dock(viewer: napari.Viewer, name: str) -> Any:
    """The dock with this name in the Plugins menu, opened if need be and brought to the front."""
    # napari titles a dock one way when the menu opens it, and another way when a script does.
    manifest, docks = plugin_manager.get_manifest(PLUGIN), viewer.window.dock_widgets
    menu_title = f"{name} ({manifest.display_name})"
    dock = docks.get(menu_title, docks.get(f"{name} ({PLUGIN})"))
    if dock is None:
        widgets = {widget.display_name: widget for widget in manifest.contributions.widgets or ()}
        dock = widgets[name].get_callable()(viewer)
        viewer.window.add_dock_widget(dock, name=menu_title, tabify=True)
    frame = dock.native.parent()
    frame.show()
    frame.raise_()
    return dock
