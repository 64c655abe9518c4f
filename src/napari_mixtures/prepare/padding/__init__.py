"""Detect the constant region around a field of view, and exclude it."""
