"""Unsupervised segmentation: fitting a model without strokes."""
