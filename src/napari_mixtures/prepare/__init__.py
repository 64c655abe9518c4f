"""From a call's arguments to a checked image, with its padding, lighting and noise known."""
