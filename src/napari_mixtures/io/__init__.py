"""Image readers and result writers."""
