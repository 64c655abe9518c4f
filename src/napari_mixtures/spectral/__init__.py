"""Classify a multispectral image by the spectral signatures of painted reference materials."""
