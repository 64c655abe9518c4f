"""Numbers from ultrasound: maps of an envelope's statistics, and of RF spectra."""
