"""Finite mixtures fitted to weighted samples. Nothing here depends on images."""
