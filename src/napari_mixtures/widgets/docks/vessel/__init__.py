"""The Vessel dock: trace a pullback, look along it, correct its borders, and report."""
