"""Detect pixels that were drawn and not imaged: seams, black tiles, scale bars and text."""
