"""From a sample of patches to a `Model`."""
