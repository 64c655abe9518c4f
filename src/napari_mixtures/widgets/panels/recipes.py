"""Saving and loading a recipe, and the steps that a viewer's Segment and Measure docks share."""

from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from napari.viewer import ViewerModel
from psygnal import Signal

from ...analysis.recipe import Recipe, load_recipe
from ...data.progress import Progress
from ..docks.base import Dock, row
from ..layers.state import unwrapped

RECIPE_FILES = "Mixtures recipe (*.json)"
_BY_VIEWER: WeakKeyDictionary[ViewerModel, "MeasureSteps"] = WeakKeyDictionary()


class RecipeButtons:
    """Add `widget` to a dock.

    Parameters
    ----------
    dock : Dock
    recipe : callable
        Reads the dock's controls, and gives a job that returns its recipe.
    use : callable
        Called with a recipe that was loaded, and the Python that loads it.
    """

    def __init__(
        self,
        dock: Dock,
        recipe: Callable[[], Callable[[Progress], Recipe]],
        use: Callable[[Recipe, str], object],
    ) -> None:
        self._dock, self._recipe, self._use = dock, recipe, use
        self.save_button = dock.button(
            "Save recipe…", "Keep all the settings and any model, for other images.", self._save
        )
        self.load_button = dock.button(
            "Load recipe…", "Take the settings and any model from a recipe.", self._load
        )
        self.widget = row(self.save_button, self.load_button)

    def _save(self) -> None:
        dock, job = self._dock, self._recipe()
        if path := dock.ask_path("Save the recipe", RECIPE_FILES, "recipe.json"):
            dock.start(
                lambda progress: job(progress).save(path, overwrite=True),  # The dialog has asked.
                lambda _: dock.say(f"Saved {path.name}."),
            )

    def _load(self) -> None:
        if path := self._dock.ask_path("Load a recipe", RECIPE_FILES):
            self._use(load_recipe(path), f"nm.load_recipe({str(path)!r})")


class MeasureSteps:
    """The settings of the steps after the classes, for the single images of one viewer.

    The Measure dock keeps them up to date, and the Segment dock puts them into its recipe.

    Attributes
    ----------
    settings : dict of str to mapping
        By step, as `Recipe` takes them.
    loaded : Signal
        Emitted when a recipe has replaced them.
    """

    loaded = Signal()

    def __init__(self) -> None:
        self.settings: dict[str, Mapping[str, Any]] = {}

    @classmethod
    def of(cls, viewer: ViewerModel) -> "MeasureSteps":
        return _BY_VIEWER.setdefault(unwrapped(viewer), cls())

    def load(self, recipe: Recipe) -> None:
        later = {
            name: step for name, step in recipe.steps.items() if name not in ("stains", "classes")
        }
        self.settings = {name: step.to_json() for name, step in later.items()}
        self.loaded.emit()
