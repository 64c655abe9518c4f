"""Writing results: the steps that all output formats share."""
