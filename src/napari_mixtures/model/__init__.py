"""The whole recipe for labelling an image, how it is applied, and its file."""
