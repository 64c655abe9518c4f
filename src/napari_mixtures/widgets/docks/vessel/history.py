"""What has been drawn and marked on an image, with undo, and saved if it is a project's."""

from dataclasses import dataclass, field
from math import prod

from napari.layers import Layer

from ....project.api import Project
from ....ultrasound.vessel.contours import Contours
from ...layers.placement import grid_shape
from ..project.shown_image import project_of

HISTORY = "napari_mixtures.contours"
"""The key in an image layer's metadata for its `History`, which thus outlives the dock."""


@dataclass(eq=False)
class History:
    """Every state of what was drawn and marked on the image with the unique ID `owner`.

    `home` is the project that keeps the present state, and the image's name there. A change that
    cannot be saved to it is not made.
    """

    owner: str
    home: tuple[Project, str] | None = None
    done: list[Contours] = field(default_factory=lambda: [Contours()])
    undone: list[Contours] = field(default_factory=list)

    @classmethod
    def of(cls, image: Layer) -> "History":
        # A crop or a copy has its source's metadata.
        own = image.metadata.get(HISTORY)
        if own is None or own.owner != str(image.unique_id):
            own = cls(str(image.unique_id), _home_of(image))
            if own.home and (kept := own.home[0].contours(own.home[1])) is not None:
                own.done = [Contours.from_json(kept)]
            image.metadata[HISTORY] = own
        return own

    @property
    def now(self) -> Contours:
        return self.done[-1]

    def push(self, drawn: Contours) -> None:
        self._save(drawn)
        self.done.append(drawn)
        self.undone.clear()

    def undo(self) -> None:
        if len(self.done) > 1:
            self._save(self.done[-2])
            self.undone.append(self.done.pop())

    def redo(self) -> None:
        if self.undone:
            self._save(self.undone[-1])
            self.done.append(self.undone.pop())

    def _save(self, drawn: Contours) -> None:
        if self.home is not None:
            project, name = self.home
            project.set_contours(name, drawn.to_json())


def _home_of(image: Layer) -> tuple[Project, str] | None:
    """A copy or a crop of a project's image must not write over that image's contours."""
    if image.source.parent is not None or (home := project_of(image)) is None:
        return None
    project, name = home
    return home if prod(grid_shape(image)) == prod(project.scan(name).label_shape) else None
