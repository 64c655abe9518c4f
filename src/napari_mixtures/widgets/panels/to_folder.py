"""Apply to a folder: the work on one image as the start of a project."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from magicgui.widgets import PushButton
from qtpy.QtWidgets import QFileDialog

from ...analysis.annotations import Annotations
from ...analysis.recipe import Recipe
from ...project.starting import ENDING, Started, start_project
from ..docks.base import Dock
from ..launch import plugin_dock
from ..layers.corrections import Corrections
from ..layers.metadata import metadata_of
from .object_points import placed_points
from .picker import Picked

Work = tuple[Picked, Recipe, Annotations]
"""An image, the recipe without a model that its strokes alone gave, and what is drawn on it."""


def apply_to_folder_button(dock: Dock, work: Callable[[], Work]) -> PushButton:
    """A button that makes a project of the dock's `work` and a folder, and opens it."""
    return dock.button(
        "Apply to a folder…",
        "Make a project of a folder of images, with this image's strokes and these settings.",
        lambda: _apply(dock, *work()),
    )


def _apply(dock: Dock, picked: Picked, recipe: Recipe, annotations: Annotations) -> None:
    if annotations.atlas is not None or recipe.steps["classes"].reach == "near":
        raise ValueError(
            "An atlas, and strokes that find only what they lie on, hold for one image alone. "
            "Segment without them first."
        )
    if len({getattr(metadata_of(layer), "path", None) for layer in picked.layers} - {None}) > 1:
        raise ValueError(
            "A project takes each file as one image, and these channels are from several files. "
            "Save the recipe, and give it to 'napari-mixtures segment' with --recipe and --with."
        )
    source = getattr(metadata_of(picked.layer), "path", None)
    start = str(source.parent) if source else ""
    if not (folder := QFileDialog.getExistingDirectory(dock.native, "The folder of images", start)):
        return
    if not (path := dock.ask_path("The new project", f"Project (*{ENDING})", folder + ENDING)):
        return
    annotations = replace(
        annotations, **placed_points(picked), **Corrections.of(picked.layer).keywords
    )

    def show(started: Started) -> None:
        dock.say(f"The work goes on in the project {started.project.path.name}.")
        # The project has layers of its own for the same image.
        for layer in dock.viewer.layers:
            layer.visible = False
        plugin_dock(dock.viewer, "Project").open_started(started)

    job = partial(start_project, path, folder, recipe, picked.scan, source, annotations)
    dock.start(job, show)
