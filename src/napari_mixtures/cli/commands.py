"""The commands and their options. `actions` does the work, and is imported late for speed."""

import gc
import os
import sys
from importlib import import_module
from importlib.metadata import version as installed
from inspect import Signature
from pathlib import Path
from typing import Annotated, Any

import typer

from .options import parameters

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
# Groups of the names in `options`, which several commands share.
GEOMETRY = "inputs item axes spacing unit mask"
FIT = (
    "scribbles illumination classes family features weights method spatial smoothing partial_volume"
)
OBJECTS = "objects split size fill_holes min_size limits clear_border shapes borders regions"
RF = (
    "inputs item samples_first preset sampling_mhz band_mhz attenuation sound_speed probe pitch_mm "
    "offset_mm start_degrees clockwise slice_mm pixel_mm scheduler"
)
IMAGES = "A .zarr, .tif or .nii(.gz) file, or else a folder."
FOLDER = "A folder for the results."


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


def command(name: str, about: str, names: str, output: str = IMAGES, required: bool = True) -> Any:
    """Add a command that calls the function of its `name` in `actions`.

    It has the options with these `names`, and an --output whose help is `output`.
    """

    def call(**options: Any) -> None:
        _run(name, options)

    wanted = {*names.split(), "overwrite", "threads"}
    call.__signature__ = Signature(parameters(wanted, output, required))  # type: ignore[attr-defined]
    return app.command(name, help=about)(call)


segment = command(
    "segment",
    "Divide images into classes, count any objects, and write their labels and tables.",
    f"{GEOMETRY} stack joined stains channels padding recipe model labels reach priors relative "
    f"adapt {FIT} seed {OBJECTS} file_format maps with_image per_slice intensities scheduler",
)
run = command(
    "run",
    "Label and measure every image of a project, and write its tables and its report.",
    f"project evaluate {OBJECTS} scheduler",
    FOLDER,
)
fit = command(
    "fit",
    "Fit one model to all the images, so that a label means the same in each.",
    f"{GEOMETRY} stack joined stains channels padding priors relative {FIT} seed names scheduler",
    "The model, a .json file.",
)
despeckle = command(
    "despeckle",
    "Take the speckle out of images, and keep their edges.",
    f"{GEOMETRY} stack channels padding strength filter dynamic_range_db white model reach {FIT} "
    "seed file_format maps scheduler",
)
vessel = command(
    "vessel",
    "Trace IVUS pullbacks, and write their labels and the standard report. For research use.",
    f"{GEOMETRY} stack frame_rate pullback_speed frame_spacing gate contours file_format",
    FOLDER,
)
bmode = command(
    "bmode",
    "Turn beamformed RF lines into images with a scale in mm.",
    f"{RF} centre_mhz linear dynamic_range_db reference gain_db gamma edge_enhancement file_format",
)
maps = command(
    "maps",
    "Map the statistics of ultrasound envelopes, and write a table of regions.",
    f"{GEOMETRY} stack channel padding regions dynamic_range_db white linear window hk_window "
    "grain tissues seed file_format scheduler",
)
spectra = command(
    "spectra",
    "Map the spectra and attenuation of beamformed RF, and write a table of regions.",
    f"{RF} regions phantom phantom_attenuation gate_mm lines span_mm attenuation_from file_format",
)
compare = command(
    "compare",
    "Score each family and number of components against images' histograms.",
    f"{GEOMETRY} stack channel padding regions frames families components seed scheduler",
    "A .csv file for every score.",
    required=False,
)


@app.command()
def demo(
    output: Annotated[Path | None, typer.Option("--output", "-o", help=FOLDER)] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace other files.")] = False,
) -> None:
    """Segment a simulated IVUS pullback: in napari, or into a folder with -o or no display."""
    if output is None and _has_display():
        _open_viewer(demo=True)
    else:
        _run("demo", {"output": output or Path("mixtures-demo"), "overwrite": overwrite}, "demo")


def _run(name: str, options: dict[str, Any], module: str = "actions") -> None:
    """Call the function of this `name` in a sibling `module`, with the options that were given."""
    from .terminal import running

    given = {key: value for key, value in options.items() if value is not None}
    scheduler, threads = given.pop("scheduler", None), given.pop("threads", None)
    with running(list(options), scheduler, threads) as terminal:
        getattr(_imported(f"{__package__}.{module}"), name)(terminal, **given)


def _imported(module: str) -> Any:
    """Import a module, and spare the garbage collector from ever searching what that loads."""
    if module not in sys.modules:
        gc.disable()
        try:
            import_module(module)
        finally:
            gc.freeze()
            gc.enable()
    return sys.modules[module]


def _has_display() -> bool:
    native = sys.platform in ("win32", "darwin")
    return native or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _open_viewer(demo: bool) -> None:
    from ..widgets.launch import open_viewer

    open_viewer(demo=demo)
