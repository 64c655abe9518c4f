"""The command line. Only the commands' options load with it, so that help comes at once."""

from .commands import app

__all__ = ["app"]
