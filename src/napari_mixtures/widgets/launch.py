"""Opening napari with the Segment dock."""

import napari

from .docks.segment.dock import SegmentDock

PLUGIN = "napari-mixtures"


def open_viewer(demo: bool = False) -> None:
    """Open napari, on an analysed sample if this is a `demo`, and return when it is closed."""
    viewer = napari.Viewer()
    if demo:
        show_demo(viewer)
    else:
        segment_dock(viewer)
    napari.run()


def show_demo(viewer: napari.Viewer) -> SegmentDock:
    viewer.open_sample(PLUGIN, "pullback")
    dock = segment_dock(viewer)
    dock.run()
    return dock


def segment_dock(viewer: napari.Viewer) -> SegmentDock:
    """The viewer's Segment dock, opened if need be and brought to the front."""
    frame, dock = viewer.window.add_plugin_dock_widget(PLUGIN, "Segment", tabify=True)
    frame.show()
    frame.raise_()
    return dock
