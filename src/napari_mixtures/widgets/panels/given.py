"""A model that a dock goes on from: one that was loaded, or an earlier result's."""

from dataclasses import dataclass, replace
from typing import Self

from ...model.api import Model
from ...model.model_file import load_model
from ..docks.base import Dock

MODEL_FILES = "Mixtures model (*.json)"


@dataclass(frozen=True, eq=False)
class Given:
    """A model, the Python `code` that makes it, and a `title` that says where it came from."""

    model: Model
    code: str
    title: str

    def merged(self, ids: list[int]) -> Self:
        return replace(self, model=self.model.merged(ids), code=f"{self.code}.merged({ids})")

    def renamed(self, one: int, name: str) -> Self:
        """Unchanged if the model has no class with this ID."""
        if all(known.id != one or known.name == name for known in self.model.classes):
            return self
        names = {one: name}
        return replace(
            self, model=self.model.renamed(names), code=f"{self.code}.renamed({names!r})"
        )


def ask_to_load(dock: Dock) -> Given | None:
    path = dock.ask_path("Load a model", MODEL_FILES)
    if path is None:
        return None
    given = Given(load_model(path), f"nm.load_model({str(path)!r})", path.name)
    dock.say(f"The next run will apply {path.name}.")
    return given


def ask_to_save(dock: Dock, model: Model) -> None:
    if path := dock.ask_path("Save the model", MODEL_FILES, "model.json"):
        model.save(path, overwrite=True)  # The dialog has asked.
        dock.say(f"Saved {path.name}.")
