"""Array functions on a block of pixels: priors, noise, detail and filters."""
