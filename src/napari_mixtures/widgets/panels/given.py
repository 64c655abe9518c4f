"""A model that a dock goes on from: one that was loaded, or an earlier result's."""

from dataclasses import dataclass, field, replace
from typing import Self
from uuid import UUID, uuid4

from ...analysis.steps.classes import ClassesStep
from ...model.api import Model
from ...model.model_file import load_model
from ..docks.base import Dock

MODEL_FILES = "Mixtures model (*.json)"


@dataclass(frozen=True, eq=False)
class Given:
    """A model to apply or correct, in place of a new fit.

    Attributes
    ----------
    model : Model
    code : str
        The Python that makes it.
    title : str
        Says where it came from.
    key : UUID
        Differs between models whose labels may differ. Renaming a class keeps it.
    fitted_by : ClassesStep or None
        The step that fits it, if it is merely the automatic fit of the image that it corrects.
    """

    model: Model
    code: str
    title: str
    key: UUID = field(default_factory=uuid4)
    fitted_by: ClassesStep | None = None

    def merged(self, ids: list[int]) -> "Given":
        """With the classes that have these IDs joined into the first."""
        return Given(self.model.merged(ids), f"{self.code}.merged({ids})", self.title)

    def renamed(self, class_id: int, name: str) -> Self:
        """With another name for a class. It is unchanged if the model has no such class."""
        if all(tissue.id != class_id or tissue.name == name for tissue in self.model.classes):
            return self
        names = {class_id: name}
        code = f"{self.code}.renamed({names!r})"
        return replace(self, model=self.model.renamed(names), code=code)


def ask_to_load(dock: Dock) -> Given | None:
    """Ask for a model file, and read it. None if the dialog is dismissed."""
    path = dock.ask_path("Load a model", MODEL_FILES)
    if path is None:
        return None
    given = Given(load_model(path), f"nm.load_model({str(path)!r})", path.name)
    dock.say(f"The next run will apply {path.name}.")
    return given


def ask_to_save(dock: Dock, model: Model) -> None:
    """Ask for a file, and write a model to it."""
    if path := dock.ask_path("Save the model", MODEL_FILES, "model.json"):
        model.save(path, overwrite=True)  # The dialog has asked.
        dock.say(f"Saved {path.name}.")
