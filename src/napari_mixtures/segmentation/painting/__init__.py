"""Classes that are defined, or corrected, by painted strokes."""
