"""Projects: the images of an experiment, what was painted on them, and their results."""
