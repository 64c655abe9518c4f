"""Colour deconvolution of bright-field images into the optical density of each stain."""
