"""The Measure dock, with a file for each thing that it measures."""
