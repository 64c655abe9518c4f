"""The `maps`, `spectra` and `vessel` commands and their options. Their work is in `actions`."""

from pathlib import Path
from typing import Annotated

from . import arguments as o
from .commands import PROBE, SIGNAL, _run, app

WINDOWS = "Windows"
PULLBACK = "Pullback"
Regions = Annotated[
    str | None,
    o.option(o.READING, "Labels to measure. {name} is each input's name.", metavar="FILE"),
]


@app.command()
def maps(
    inputs: o.Inputs,
    output: o.Output,
    item: o.Item = None,
    stack: o.Stack = None,
    axes: o.Axes = None,
    spacing: o.Spacing = None,
    unit: o.Unit = None,
    channel: Annotated[int | None, o.option(o.READING, "The one to use, from 0.")] = None,
    mask: o.Mask = None,
    padding: o.Padding = None,
    regions: Regions = None,
    dynamic_range_db: Annotated[
        float | None, o.option(o.READING, "Undo log compression over this range first.")
    ] = None,
    white: Annotated[float | None, o.option(o.READING, "The grey level at its top.")] = None,
    linear: Annotated[
        bool | None, o.option(o.READING, "Take the image as a linear envelope.", "--linear")
    ] = None,
    window: Annotated[float | None, o.option(WINDOWS, "Its side in grains; 10 by default.")] = None,
    hk_window: Annotated[float | None, o.option(WINDOWS, "For homodyned K; 32 by default.")] = None,
    grain: Annotated[
        str | None, o.option(WINDOWS, "In pixels; measured by default.", metavar="Y,X")
    ] = None,
    tissues: Annotated[
        bool, o.option(WINDOWS, "Keep windows within a tissue.", "--tissues/--no-tissues")
    ] = True,
    seed: Annotated[int | None, o.option(o.RUNNING, "Places the sample of a large scan.")] = None,
    file_format: o.Format = None,
    overwrite: o.Overwrite = False,
    scheduler: o.Scheduler = None,
    threads: o.Threads = None,
) -> None:
    """Map the statistics of ultrasound envelopes, and write a CSV of regions."""
    _run("maps", locals())


@app.command()
def spectra(
    inputs: o.Inputs,
    output: o.Output,
    item: o.Item = None,
    samples_first: Annotated[
        bool | None, o.option(o.READING, "Samples run down the columns.", "--samples-first")
    ] = None,
    regions: Regions = None,
    phantom: Annotated[Path | None, o.option(o.READING, "RF of a uniform phantom.")] = None,
    phantom_attenuation: Annotated[float | None, o.option(o.READING, "In dB/(MHz cm).")] = None,
    preset: Annotated[str | None, o.option(SIGNAL, "Settings to start from: ivus.")] = None,
    sampling_mhz: Annotated[float | None, o.option(SIGNAL, "The sampling rate.")] = None,
    band_mhz: Annotated[str | None, o.option(SIGNAL, "To fit.", metavar="LOW,HIGH")] = None,
    attenuation: Annotated[float | None, o.option(SIGNAL, "To undo, in dB/(MHz cm).")] = None,
    sound_speed: Annotated[float | None, o.option(SIGNAL, "In m/s.")] = None,
    probe: Annotated[str | None, o.option(PROBE, "linear or rotating.")] = None,
    pitch_mm: Annotated[float | None, o.option(PROBE, "Between a linear array's lines.")] = None,
    offset_mm: Annotated[float | None, o.option(PROBE, "To a catheter's first sample.")] = None,
    start_degrees: Annotated[float | None, o.option(PROBE, "From 12 o'clock.")] = None,
    clockwise: Annotated[
        bool | None, o.option(PROBE, "How a catheter turns.", "--clockwise/--anticlockwise")
    ] = None,
    slice_mm: Annotated[float | None, o.option(PROBE, "Between frames, for a volume.")] = None,
    gate_mm: Annotated[float | None, o.option(WINDOWS, "10 wavelengths by default.")] = None,
    lines: Annotated[int | None, o.option(WINDOWS, "How many spectra to average.")] = None,
    span_mm: Annotated[float | None, o.option(WINDOWS, "The depth for attenuation.")] = None,
    attenuation_from: Annotated[
        str | None, o.option(WINDOWS, "What falls with depth.", metavar="slope|level")
    ] = None,
    pixel_mm: Annotated[float | None, o.option(o.WRITING, "The width of a pixel.")] = None,
    file_format: o.Format = None,
    overwrite: o.Overwrite = False,
    scheduler: o.Scheduler = None,
    threads: o.Threads = None,
) -> None:
    """Map the spectra and attenuation of beamformed RF, and write a CSV of regions."""
    _run("spectra", locals())


@app.command()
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
    _run("vessel", locals())
