"""The Despeckle dock."""
