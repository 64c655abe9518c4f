"""Image readers and result writers: one module a format, imported when it is first needed."""

from .formats import can_read, read
from .source import ReadError

__all__ = ["ReadError", "can_read", "read"]
