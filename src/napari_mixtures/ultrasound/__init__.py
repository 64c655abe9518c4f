"""Array functions that turn radio-frequency echoes into an image."""
