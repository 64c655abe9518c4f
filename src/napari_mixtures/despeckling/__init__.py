"""`despeckle`."""
