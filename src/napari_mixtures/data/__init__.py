"""Scans, blocks, grids and units: the nouns that every other part shares."""
