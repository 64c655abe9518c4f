"""The commands and their options. `actions` does the work, and is imported late for speed."""

import os
import sys
from importlib import import_module
from importlib.metadata import version as installed
from pathlib import Path
from typing import Annotated, Any

import typer

from . import arguments as o

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
# The titles of further panels in --help.
PROBE = "Probe"
SIGNAL = "Signal"
DISPLAY = "Display"


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the release.")] = False,
) -> None:
    """Turn noisy images into tissue maps. With no command, open napari with the Segment dock."""
    if version:
        typer.echo(f"napari-mixtures {installed('napari-mixtures')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        if not _has_display():
            context.fail("There is no display for napari. Give a command, such as demo.")
        _open_viewer(demo=False)


@app.command()
def segment(
    inputs: o.Inputs,
    output: o.Output,
    item: o.Item = None,
    stack: o.Stack = None,
    axes: o.Axes = None,
    spacing: o.Spacing = None,
    unit: o.Unit = None,
    stains: o.Stains = None,
    channels: o.Channels = None,
    mask: o.Mask = None,
    padding: o.Padding = None,
    recipe: Annotated[
        Path | None, o.option(o.FITTING, "A saved analysis. Other options change it.")
    ] = None,
    model: o.ModelFile = None,
    scribbles: o.Scribbles = None,
    reach: o.Reach = None,
    priors: o.Priors = None,
    illumination: o.Illumination = None,
    adapt: Annotated[
        bool | None, o.option(o.FITTING, "Fit each frame's gain to --model.", "--adapt")
    ] = None,
    classes: o.Classes = None,
    family: o.Family = None,
    features: o.Features = None,
    weights: o.Weights = None,
    method: o.Method = None,
    spatial: o.Spatial = None,
    smoothing: o.Smoothing = None,
    partial_volume: o.PartialVolume = None,
    relative: o.Relative = None,
    seed: o.Seed = None,
    file_format: o.Format = None,
    maps: o.Maps = None,
    with_image: Annotated[
        bool | None,
        o.option(
            o.WRITING,
            "Copy it into an OME-Zarr; by default unless DICOM or video.",
            "--image/--no-image",
        ),
    ] = None,
    per_slice: Annotated[
        bool | None, o.option(o.WRITING, "Measure each slice's areas, not volumes.", "--per-slice")
    ] = None,
    intensities: Annotated[
        bool | None,
        o.option(
            o.WRITING, "Measure mean and spread; on by default.", "--intensities/--no-intensities"
        ),
    ] = None,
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
    """Divide images into classes, and write their labels and a CSV of areas or volumes."""
    _run("segment", locals())


@app.command()
def despeckle(
    inputs: o.Inputs,
    output: o.Output,
    item: o.Item = None,
    stack: o.Stack = None,
    axes: o.Axes = None,
    spacing: o.Spacing = None,
    unit: o.Unit = None,
    channels: o.Channels = None,
    mask: o.Mask = None,
    padding: o.Padding = None,
    strength: Annotated[float | None, o.option(o.FITTING, "The filter's; 1 by default.")] = None,
    filter: Annotated[
        str | None, o.option(o.FITTING, "guided or published.", metavar="NAME")
    ] = None,
    dynamic_range_db: Annotated[
        float | None, o.option(o.READING, "Undo log compression over this range first.")
    ] = None,
    white: Annotated[float | None, o.option(o.READING, "The grey level at its top.")] = None,
    model: o.ModelFile = None,
    scribbles: o.Scribbles = None,
    reach: o.Reach = None,
    illumination: o.Illumination = None,
    classes: o.Classes = None,
    family: o.Family = None,
    features: o.Features = None,
    weights: o.Weights = None,
    method: o.Method = None,
    spatial: o.Spatial = None,
    smoothing: o.Smoothing = None,
    partial_volume: o.PartialVolume = None,
    seed: o.Seed = None,
    file_format: o.Format = None,
    maps: o.Maps = None,
    overwrite: o.Overwrite = False,
    scheduler: o.Scheduler = None,
    threads: o.Threads = None,
) -> None:
    """Take the speckle out of images, and keep their edges."""
    _run("despeckle", locals())


@app.command()
def fit(
    inputs: o.Inputs,
    output: Annotated[Path, o.option(o.WRITING, "The model, a .json file.", "--output", "-o")],
    item: o.Item = None,
    stack: o.Stack = None,
    axes: o.Axes = None,
    spacing: o.Spacing = None,
    unit: o.Unit = None,
    stains: o.Stains = None,
    channels: o.Channels = None,
    mask: o.Mask = None,
    padding: o.Padding = None,
    scribbles: o.Scribbles = None,
    priors: o.Priors = None,
    illumination: o.Illumination = None,
    classes: o.Classes = None,
    family: o.Family = None,
    features: o.Features = None,
    weights: o.Weights = None,
    method: o.Method = None,
    spatial: o.Spatial = None,
    smoothing: o.Smoothing = None,
    partial_volume: o.PartialVolume = None,
    relative: o.Relative = None,
    seed: o.Seed = None,
    names: Annotated[
        str | None, o.option(o.WRITING, "The classes' names, in order.", metavar="A,B,C")
    ] = None,
    overwrite: o.Overwrite = False,
    scheduler: o.Scheduler = None,
    threads: o.Threads = None,
) -> None:
    """Fit one model to all the images, so that a label means the same in each."""
    _run("fit", locals())


@app.command()
def compare(
    inputs: o.Inputs,
    output: Annotated[
        Path | None, o.option(o.WRITING, "A .csv file for every score.", "--output", "-o")
    ] = None,
    item: o.Item = None,
    stack: o.Stack = None,
    axes: o.Axes = None,
    spacing: o.Spacing = None,
    channel: Annotated[int | None, o.option(o.READING, "The one to use, from 0.")] = None,
    mask: o.Mask = None,
    padding: o.Padding = None,
    regions: Annotated[
        str | None, o.option(o.READING, "Labels of regions to fit each alone.", metavar="FILE")
    ] = None,
    frames: Annotated[
        str | None, o.option(o.READING, "How many frames to fit each alone.", metavar="N|all")
    ] = None,
    families: Annotated[
        str | None, o.option(o.FITTING, "By default, all that suit.", metavar="A,B")
    ] = None,
    components: Annotated[
        str | None, o.option(o.FITTING, "The counts to try.", metavar="1,2,3")
    ] = None,
    seed: o.Seed = None,
    overwrite: o.Overwrite = False,
    scheduler: o.Scheduler = None,
    threads: o.Threads = None,
) -> None:
    """Score each family and number of components against images' histograms."""
    _run("compare", locals())


@app.command()
def bmode(
    inputs: o.Inputs,
    output: o.Output,
    item: o.Item = None,
    samples_first: Annotated[
        bool | None, o.option(o.READING, "Samples run down the columns.", "--samples-first")
    ] = None,
    preset: Annotated[str | None, o.option(SIGNAL, "Settings to start from: ivus.")] = None,
    sampling_mhz: Annotated[float | None, o.option(SIGNAL, "The sampling rate.")] = None,
    band_mhz: Annotated[str | None, o.option(SIGNAL, "The pass band.", metavar="LOW,HIGH")] = None,
    attenuation: Annotated[float | None, o.option(SIGNAL, "To undo, in dB/(MHz cm).")] = None,
    centre_mhz: Annotated[float | None, o.option(SIGNAL, "The pulse's frequency.")] = None,
    sound_speed: Annotated[float | None, o.option(SIGNAL, "In m/s.")] = None,
    probe: Annotated[str | None, o.option(PROBE, "linear or rotating.")] = None,
    pitch_mm: Annotated[float | None, o.option(PROBE, "Between a linear array's lines.")] = None,
    offset_mm: Annotated[float | None, o.option(PROBE, "To a catheter's first sample.")] = None,
    start_degrees: Annotated[float | None, o.option(PROBE, "From 12 o'clock.")] = None,
    clockwise: Annotated[
        bool | None, o.option(PROBE, "How a catheter turns.", "--clockwise/--anticlockwise")
    ] = None,
    slice_mm: Annotated[float | None, o.option(PROBE, "Between frames, for a volume.")] = None,
    pixel_mm: Annotated[float | None, o.option(DISPLAY, "The width of a pixel.")] = None,
    linear: Annotated[
        bool, o.option(DISPLAY, "Write the envelope, not grey levels.", "--linear")
    ] = False,
    dynamic_range_db: Annotated[float | None, o.option(DISPLAY, "From black to white.")] = None,
    reference: Annotated[float | None, o.option(DISPLAY, "The amplitude of white.")] = None,
    gain_db: Annotated[float | None, o.option(DISPLAY, "Brightens the picture.")] = None,
    gamma: Annotated[float | None, o.option(DISPLAY, "Above 1 darkens faint echoes.")] = None,
    edge_enhancement: Annotated[float | None, o.option(DISPLAY, "0 is off.")] = None,
    file_format: o.Format = None,
    overwrite: o.Overwrite = False,
    scheduler: o.Scheduler = None,
    threads: o.Threads = None,
) -> None:
    """Turn beamformed RF lines into images with a scale in mm."""
    _run("bmode", locals())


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
    _run("run", locals())


@app.command()
def demo(
    output: Annotated[
        Path | None, o.option(o.WRITING, "A folder for the results.", "--output", "-o")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Segment a simulated IVUS pullback: in napari, or into a folder with -o or no display."""
    if output is None and _has_display():
        _open_viewer(demo=True)
    else:
        _run("demo", {"output": output or Path("mixtures-demo"), "overwrite": overwrite}, "demo")


def _run(command: str, options: dict[str, Any], module: str = "actions") -> None:
    """Call the function `command` of a sibling `module` with the options that are not None."""
    from .terminal import running

    given = {name: value for name, value in options.items() if value is not None}
    with running(
        list(options), given.pop("scheduler", None), given.pop("threads", None)
    ) as terminal:
        getattr(import_module(f".{module}", __package__), command)(terminal, **given)


def _has_display() -> bool:
    native = sys.platform in ("win32", "darwin")
    return native or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _open_viewer(demo: bool) -> None:
    from ..widgets.launch import open_viewer

    open_viewer(demo=demo)
