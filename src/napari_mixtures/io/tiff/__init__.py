"""TIFF: OME, ImageJ, GeoTIFF, Aperio and plain files."""
