"""Every option of the command line, once. Each has the name of the keyword that it stands for."""

from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import typer


class Option(NamedTuple):
    """An option's type and help. `flag` replaces the one that Typer derives from its name."""

    kind: Any
    help: str
    metavar: str | None = None
    flag: str | None = None
    default: Any = None


PANELS = {
    "Input": {
        "item": Option(str, "Which image, in a file that holds several."),
        "stack": Option(bool, "A folder's numbered images are one scan's slices.", flag="--stack"),
        "axes": Option(str, "One letter an axis from tczyx, such as tyx."),
        "spacing": Option(str, "Pixel size; none if unknown. z=2 keeps the other steps.", "Z,Y,X"),
        "unit": Option(str, "The unit of --spacing, such as mm. A file's own is converted."),
        "joined": Option(
            list[str], "An image to add as channels, as in --mask. Repeatable.", "FILE", "--with"
        ),
        "stains": Option(str, "Separate stains, and find classes in the first.", "H&E|H-DAB|R,G,B"),
        "channels": Option(str, "The channels to use, counted from 0.", "0,2"),
        "channel": Option(int, "The channel to use, counted from 0."),
        "mask": Option(str, "Non-zero where to analyse. It may hold {folder} and {name}.", "FILE"),
        "padding": Option(str, "The value around the field of view.", "auto|none|VALUE"),
        "regions": Option(str, "Labels of regions to take one by one, as in --mask.", "FILE"),
        "frames": Option(str, "How many frames to fit one by one.", "N|all"),
        "dynamic_range_db": Option(float, "The range of log compression, from black to white."),
        "white": Option(float, "The grey level at the top of that range."),
        "linear": Option(bool, "The image is a linear envelope, not grey levels.", flag="--linear"),
        "samples_first": Option(bool, "RF samples run down the columns.", flag="--samples-first"),
        "phantom": Option(Path, "RF of a uniform phantom."),
        "phantom_attenuation": Option(float, "The phantom's, in dB/(MHz cm)."),
    },
    "Model": {
        "recipe": Option(Path, "A saved analysis. Other options change it."),
        "model": Option(Path, "A saved model. Without one, each input gets its own."),
        "scribbles": Option(str, "Painted classes, 0 if unmarked, as in --mask.", "FILE"),
        "labels": Option(str, "Classes or numbered objects to measure, as in --mask.", "FILE"),
        "reach": Option(str, "What a stroke finds.", "everywhere|near"),
        "priors": Option(
            str, "Of painted classes; or an atlas's files.", "equal|counted|A,B|FILES"
        ),
        "relative": Option(
            bool, "Judge by each image's own contrast.", flag="--relative/--absolute"
        ),
        "illumination": Option(bool, "Correct a bias field; by default where one is evident."),
        "adapt": Option(bool, "Fit each frame's gain to --model.", flag="--adapt"),
        "classes": Option(str, "How many; 3 by default, or auto with --objects.", "N|auto"),
        "family": Option(str, "auto, gaussian, student_t, gamma, rayleigh, nakagami or rice."),
        "features": Option(str, "The features to model: auto, values, texture, deep..."),
        "weights": Option(str, "The network for deep features, if not downloaded.", "DIR"),
        "method": Option(str, "em, viterbi, kmeans or moments."),
        "spatial": Option(str, "potts or contextual."),
        "smoothing": Option(str, "The spatial prior's strength; 0 is off.", "auto|X"),
        "partial_volume": Option(bool, "Model partial volumes; by default where they fit."),
        "strength": Option(float, "The filter's strength; 1 by default."),
        "filter": Option(str, "guided or published."),
        "families": Option(str, "The distributions to try; by default all that suit.", "A,B"),
        "components": Option(str, "The numbers of components to try.", "1,2,3"),
        "seed": Option(int, "The same seed gives the same result."),
    },
    "Objects": {
        "objects": Option(str, "Count these classes; all is all but the background.", "ID,ID|all"),
        "split": Option(bool, "Split touching objects; on by default."),
        "size": Option(float, "An object's typical area or volume; estimated by default."),
        "fill_holes": Option(bool, "Fill holes in objects; on by default."),
        "min_size": Option(str, "The least area or volume; by default specks go.", "auto|X"),
        "limits": Option(str, "Ranges of columns to keep.", "COLUMN=LOW:HIGH,..."),
        "clear_border": Option(bool, "Leave out objects at the image's edge."),
        "shapes": Option(bool, "Measure shapes; on by default."),
        "borders": Option(int, "The class that is painted on the objects' rims.", "ID"),
    },
    "Signal": {
        "preset": Option(str, "Settings to start from: ivus."),
        "sampling_mhz": Option(float, "The sampling rate."),
        "band_mhz": Option(str, "The band of frequencies to use.", "LOW,HIGH"),
        "attenuation": Option(float, "To undo, in dB/(MHz cm)."),
        "centre_mhz": Option(float, "The pulse's frequency."),
        "sound_speed": Option(float, "In m/s."),
    },
    "Probe": {
        "probe": Option(str, "linear or rotating."),
        "pitch_mm": Option(float, "Between a linear array's lines."),
        "offset_mm": Option(float, "To a catheter's first sample."),
        "start_degrees": Option(float, "From 12 o'clock."),
        "clockwise": Option(bool, "How a catheter turns.", flag="--clockwise/--anticlockwise"),
        "slice_mm": Option(float, "Between frames, for a volume."),
    },
    "Display": {
        "pixel_mm": Option(float, "The width of a pixel."),
        "reference": Option(float, "The amplitude of white."),
        "gain_db": Option(float, "Brightens the picture."),
        "gamma": Option(float, "Above 1 darkens faint echoes."),
        "edge_enhancement": Option(float, "0 is off."),
    },
    "Windows": {
        "window": Option(float, "Its side in grains; 10 by default."),
        "hk_window": Option(float, "For homodyned K; 32 by default."),
        "grain": Option(str, "In pixels; measured by default.", "Y,X"),
        "tissues": Option(bool, "Keep windows within a tissue.", default=True),
        "gate_mm": Option(float, "10 wavelengths by default."),
        "lines": Option(int, "How many spectra to average."),
        "span_mm": Option(float, "The depth for attenuation."),
        "attenuation_from": Option(str, "What falls with depth.", "slope|level"),
    },
    "Pullback": {
        "frame_rate": Option(float, "Frames a second."),
        "pullback_speed": Option(float, "In mm a second."),
        "frame_spacing": Option(float, "Or the distance between frames, in the scan's unit."),
        "gate": Option(bool, "Report the stillest frame of each heartbeat.", flag="--gate"),
        "contours": Option(str, "Saved borders and marks, as in --mask.", "FILE"),
    },
    "Output": {
        "file_format": Option(Literal["zarr", "tif", "nii"], "For a folder.", flag="--format"),
        "maps": Option(str, "More to write: posteriors, fractions, uncertainty, detail...", "A,B"),
        "with_image": Option(
            bool, "Copy the image; not DICOM or video by default.", flag="--image/--no-image"
        ),
        "per_slice": Option(bool, "Measure each slice's areas, not volumes.", flag="--per-slice"),
        "intensities": Option(bool, "Measure each class's mean and spread; on by default."),
        "names": Option(str, "The classes' names, in order.", "A,B,C"),
        "evaluate": Option(bool, "Leave out each painted image in turn.", default=True),
        "overwrite": Option(bool, "Replace outputs made otherwise.", None, "--overwrite", False),
    },
    "Running": {
        "scheduler": Option(str, "A dask scheduler's address, or its scheduler file.", "ADDRESS"),
        "threads": Option(int, "Local threads; one a core by default."),
    },
}
"""The options by the title of their panel in --help."""
ARGUMENTS = {
    "inputs": (
        list[Path],
        typer.Argument(metavar="IN...", help="Image files, or folders of them."),
    ),
    "project": (Path, typer.Argument(metavar="PROJECT", help="A project's folder.")),
}


def parameters(names: set[str], output_help: str, output_required: bool) -> list[Parameter]:
    """The parameters from which Typer makes these arguments and options, and --output."""
    output = typer.Option("--output", "-o", help=output_help, rich_help_panel="Output")
    found: list[tuple[str, Any, Any, Any]] = [
        (name, *ARGUMENTS[name], Parameter.empty) for name in names & ARGUMENTS.keys()
    ]
    for panel, options in PANELS.items():
        for name in filter(names.__contains__, options):
            kind, text, metavar, flag, default = options[name]
            flags = [flag] if flag else []
            info = typer.Option(*flags, help=text, metavar=metavar, rich_help_panel=panel)
            found.append((name, kind | None, info, default))
    found.append(("output", Path | None, output, Parameter.empty if output_required else None))
    return [
        Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info])
        for name, kind, info, default in found
    ]
