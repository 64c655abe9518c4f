"""The docks, and all else that needs napari or Qt."""
