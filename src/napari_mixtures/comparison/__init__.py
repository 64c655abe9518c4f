"""`compare`: how well each family and count fits an image."""
