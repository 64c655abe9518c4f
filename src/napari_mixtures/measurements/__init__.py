"""Tables and contours from results."""
