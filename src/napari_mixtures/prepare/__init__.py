"""Check and sample an image, and estimate its padding, illumination and noise."""
