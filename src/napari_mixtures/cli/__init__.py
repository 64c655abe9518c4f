"""The command line. Only `commands` and `options` load with it, so that help comes at once."""

from . import run_command, ultrasound_maps  # noqa: F401
from .commands import app
from .vessel import vessel

app.command()(vessel)

__all__ = ["app"]
