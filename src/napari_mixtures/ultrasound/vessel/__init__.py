"""Tracing the lumen and the vessel in IVUS."""
