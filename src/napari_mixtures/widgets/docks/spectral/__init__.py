"""The Spectral classes dock."""
