"""The `vessel` command and its options. The work is in `pullbacks`, so that help comes at once."""

from pathlib import Path
from typing import Annotated

from . import arguments as o
from .commands import _run

PULLBACK = "Pullback"


def vessel(
    inputs: o.Inputs,
    output: Annotated[Path, o.option(o.WRITING, "A folder for the results.", "--output", "-o")],
    item: o.Item = None,
    axes: o.Axes = None,
    spacing: o.Spacing = None,
    unit: o.Unit = None,
    mask: o.Mask = None,
    frame_rate: Annotated[float | None, o.option(PULLBACK, "Frames a second.")] = None,
    pullback_speed: Annotated[float | None, o.option(PULLBACK, "In mm a second.")] = None,
    frame_spacing: Annotated[
        float | None, o.option(PULLBACK, "Or the distance between frames, in the scan's unit.")
    ] = None,
    gate: Annotated[
        bool, o.option(PULLBACK, "Report the stillest frame of each heartbeat.", "--gate")
    ] = False,
    contours: Annotated[
        str | None,
        o.option(PULLBACK, "Saved borders and marks. {name} as in --mask.", metavar="FILE"),
    ] = None,
    file_format: o.Format = None,
    overwrite: o.Overwrite = False,
    threads: o.Threads = None,
) -> None:
    """Trace IVUS pullbacks, and write their labels and the standard report. For research use."""
    _run("vessel", locals(), "pullbacks")
