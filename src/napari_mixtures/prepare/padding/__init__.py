"""Finding the flat surround of a field of view, and leaving it out."""
