"""`fit` and `segment`."""
