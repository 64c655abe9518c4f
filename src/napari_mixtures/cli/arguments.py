"""The options that commands share. Each has the name of the keyword that it stands for."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

# The titles of the panels in --help.
READING = "Input"
FITTING = "Model"
OBJECTS = "Objects"
WRITING = "Output"
RUNNING = "Running"


def option(panel: str, help_text: str, *names: str, metavar: str | None = None) -> Any:
    """A Typer option in a `panel` of --help. `names` replace the flag that Typer would derive."""
    return typer.Option(*names, help=help_text, metavar=metavar, rich_help_panel=panel)


def numbers(name: str, text: str, kind: type = float) -> list[Any]:
    """Parse the option `name`, a comma-separated list, into numbers of the type `kind`."""
    try:
        return [kind(word) for word in text.split(",")]
    except ValueError:
        what = "whole numbers" if kind is int else "numbers"
        raise ValueError(f"{name}={text!r} must be {what}, with commas between them.") from None


Inputs = Annotated[
    list[Path], typer.Argument(metavar="IN...", help="Image files, or folders of them.")
]
Item = Annotated[str | None, option(READING, "Which image, in a file that holds several.")]
Stack = Annotated[
    bool | None, option(READING, "A folder's numbered images are one scan's slices.", "--stack")
]
Axes = Annotated[str | None, option(READING, "One letter an axis from tczyx, such as tyx.")]
Spacing = Annotated[
    str | None,
    option(
        READING,
        "Pixel size along the spatial axes; none if unknown. z=2 keeps the file's other steps.",
        metavar="Z,Y,X",
    ),
]
Unit = Annotated[
    str | None, option(READING, "The unit of --spacing, such as mm. A file's own is converted.")
]
Channels = Annotated[
    str | None, option(READING, "The channels to use, counted from 0.", metavar="0,2")
]
Stains = Annotated[
    str | None,
    option(
        READING,
        "Separate a colour image's stains, or these vectors. Classes are found in the first.",
        metavar="H&E|H-DAB|R,G,B,...|none",
    ),
]
Mask = Annotated[
    str | None,
    option(
        READING, "Non-zero where to analyse. {folder} and {name} are each input's.", metavar="FILE"
    ),
]
Padding = Annotated[
    str | None,
    option(READING, "The value around the field of view.", metavar="auto|none|VALUE"),
]
Scribbles = Annotated[
    str | None,
    option(FITTING, "Painted classes, 0 if unmarked. {name} as in --mask.", metavar="FILE"),
]
Reach = Annotated[str | None, option(FITTING, "What a stroke finds.", metavar="everywhere|near")]
Priors = Annotated[
    str | None,
    option(
        FITTING,
        "Of painted classes; or an atlas, as one file or a file a class. {name} as in --mask.",
        metavar="equal|counted|A,B|FILES",
    ),
]
Illumination = Annotated[
    bool | None,
    option(
        FITTING, "Even out lighting; by default where evident.", "--illumination/--no-illumination"
    ),
]
Relative = Annotated[
    bool | None,
    option(FITTING, "Judge painted classes by each image's own contrast.", "--relative/--absolute"),
]
PartialVolume = Annotated[
    bool | None,
    option(
        FITTING, "Model blends; by default where they fit.", "--partial-volume/--no-partial-volume"
    ),
]
ModelFile = Annotated[
    Path | None, option(FITTING, "A saved model. Without one, each input gets its own.")
]
Classes = Annotated[
    str | None, option(FITTING, "How many; 3 by default, or auto with --objects.", metavar="N|auto")
]
Family = Annotated[
    str | None,
    option(FITTING, "auto, gaussian, student_t, gamma, rayleigh, nakagami, rice.", metavar="NAME"),
]
Features = Annotated[
    str | None,
    option(FITTING, "The features to model: auto, values, texture, deep...", metavar="NAME"),
]
Weights = Annotated[
    str | None, option(FITTING, "The network for deep features, if not downloaded.", metavar="DIR")
]
Method = Annotated[str | None, option(FITTING, "em, viterbi, kmeans or moments.", metavar="NAME")]
Spatial = Annotated[str | None, option(FITTING, "potts or contextual.", metavar="NAME")]
Smoothing = Annotated[
    str | None, option(FITTING, "The spatial prior's strength; 0 is off.", metavar="auto|X")
]
Seed = Annotated[int | None, option(FITTING, "The same seed gives the same result.")]

Objects = Annotated[
    str | None,
    option(
        OBJECTS,
        "Count these classes' objects; all is all but the background.",
        metavar="ID,ID|all",
    ),
]
Split = Annotated[
    bool | None, option(OBJECTS, "Split touching objects; on by default.", "--split/--no-split")
]
Size = Annotated[
    float | None, option(OBJECTS, "An object's typical area or volume; estimated by default.")
]
FillHoles = Annotated[
    bool | None,
    option(OBJECTS, "Fill holes in objects; on by default.", "--fill-holes/--no-fill-holes"),
]
MinSize = Annotated[
    str | None,
    option(OBJECTS, "The least area or volume; by default specks are dropped.", metavar="auto|X"),
]
Limits = Annotated[
    str | None, option(OBJECTS, "Ranges of columns to keep.", metavar="COLUMN=LOW:HIGH,...")
]
ClearBorder = Annotated[
    bool | None,
    option(OBJECTS, "Leave out objects at the image's edge.", "--clear-border/--no-clear-border"),
]
Shapes = Annotated[
    bool | None, option(OBJECTS, "Measure shapes; on by default.", "--shapes/--no-shapes")
]

Output = Annotated[
    Path, option(WRITING, "A .zarr, .tif or .nii(.gz) file, or else a folder.", "--output", "-o")
]
Format = Annotated[
    Literal["zarr", "tif", "nii"] | None,
    option(WRITING, "For a folder. NIfTI stays NIfTI, and the rest is zarr.", "--format"),
]
Maps = Annotated[
    str | None,
    option(WRITING, "More to write: posteriors, fractions, uncertainty, detail....", metavar="A,B"),
]
Overwrite = Annotated[
    bool, option(WRITING, "Replace outputs that were made otherwise.", "--overwrite")
]
Scheduler = Annotated[
    str | None,
    option(RUNNING, "A dask scheduler's address, or its scheduler file.", metavar="ADDRESS"),
]
Threads = Annotated[
    int | None,
    typer.Option(min=1, help="Local threads; one a core by default.", rich_help_panel=RUNNING),
]
