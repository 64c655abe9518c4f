"""A model that a dock goes on from: one that was loaded, or an earlier result's."""

from dataclasses import dataclass
from typing import Self

from ..model import Model


@dataclass(frozen=True, eq=False)
class Given:
    """A model, and the Python `code` that makes it."""

    model: Model
    code: str

    def merged(self, ids: list[int]) -> Self:
        return type(self)(self.model.merged(ids), f"{self.code}.merged({ids})")

    def renamed(self, one: int, name: str) -> Self:
        """Unchanged if the model has no class with this ID."""
        if one not in self.model.ids:
            return self
        names = {one: name}
        return type(self)(self.model.renamed(names), f"{self.code}.renamed({names!r})")
