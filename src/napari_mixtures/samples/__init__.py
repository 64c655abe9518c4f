"""Simulated images with a known answer, and real ones that dependencies ship."""
