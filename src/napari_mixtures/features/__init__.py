"""What a mixture sees of each pixel. A new kind is one file here and a line in `FEATURES`."""
