"""Samples in, parameters out. Nothing here knows about images."""
