"""Tables and objects from labels."""
