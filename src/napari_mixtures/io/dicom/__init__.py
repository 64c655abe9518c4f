"""DICOM: pictures, cine loops and volumes, in one file or a folder."""

from .reader import series_files

__all__ = ["series_files"]
