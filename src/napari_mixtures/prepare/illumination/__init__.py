"""Estimate and correct bias fields, and changes of gain between frames."""
