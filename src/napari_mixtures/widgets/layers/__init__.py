"""Conversion between napari layers and scans, masks, strokes and results."""
