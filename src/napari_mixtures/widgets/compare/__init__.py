"""The Compare models dock."""
