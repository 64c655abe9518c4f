"""The `run` command and its options. Its work is in `run_project`."""

from pathlib import Path
from typing import Annotated

import typer

from . import arguments as o
from .commands import _run, app


@app.command()
def run(
    project: Annotated[Path, typer.Argument(metavar="PROJECT", help="A project's folder.")],
    output: Annotated[Path, o.option(o.WRITING, "A folder for the results.", "--output", "-o")],
    evaluate: Annotated[
        bool,
        o.option(o.WRITING, "Leave out each painted image in turn.", "--evaluate/--no-evaluate"),
    ] = True,
    objects: o.Objects = None,
    split: o.Split = None,
    size: o.Size = None,
    fill_holes: o.FillHoles = None,
    min_size: o.MinSize = None,
    limits: o.Limits = None,
    clear_border: o.ClearBorder = None,
    shapes: o.Shapes = None,
    overwrite: o.Overwrite = False,
    scheduler: o.Scheduler = None,
    threads: o.Threads = None,
) -> None:
    """Label and measure every image of a project, and write its CSVs and its report."""
    _run("run", locals(), "run_project")
