"""Finding classes with no strokes."""
