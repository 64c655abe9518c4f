"""Finding uneven light and drift, and dividing them out."""
