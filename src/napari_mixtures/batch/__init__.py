"""Many images: one runner, and the tables that it adds rows to."""
