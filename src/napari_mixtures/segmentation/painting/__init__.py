"""Supervised segmentation from painted strokes.

`result.paint` is the entry point. It calls `training.train` to fit a new model, or
`correction.correct_model` to update a given one. The package `near` implements `reach="near"`.
"""
