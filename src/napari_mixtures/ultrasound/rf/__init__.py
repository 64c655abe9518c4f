"""B-mode images from beamformed radio-frequency (RF) lines. The entry point is `api.bmode`."""
