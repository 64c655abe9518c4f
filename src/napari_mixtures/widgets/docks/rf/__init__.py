"""The RF to image dock."""
