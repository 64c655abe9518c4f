"""The one path from an image to its tables: a recipe of steps, applied by `analyse`."""
