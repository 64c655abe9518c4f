"""The docks of the Plugins menu, one folder each."""
