"""Aperio's whole-slide images. They are TIFF files, but are never written."""

from .tiff import read

__all__ = ["read"]
