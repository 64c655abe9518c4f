"""Classes as separate objects: finding, splitting, measuring and counting them."""

from .api import find_objects
from .result import Objects

__all__ = ["Objects", "find_objects"]
