"""Groups of controls and views that several docks share."""
