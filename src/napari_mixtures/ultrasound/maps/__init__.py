"""Quantitative ultrasound: maps of envelope statistics, and of radio-frequency (RF) spectra."""
