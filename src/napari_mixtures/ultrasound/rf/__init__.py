"""From RF lines to an image."""
