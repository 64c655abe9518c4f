"""The fitted `Model`, the functions that apply it to a block of pixels, and its JSON file."""
