"""Image readers and result writers: one module a format, imported when it is first needed."""

from .formats import can_read, list_items, read
from .lazy_files import ReadError

__all__ = ["ReadError", "can_read", "list_items", "read"]
