"""Reading little of a scan, and working through all of it block by block."""
