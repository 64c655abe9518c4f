"""The steps' results for the image that a dock shows, so that a change redoes only what follows."""

from collections.abc import Mapping
from typing import Any

from dask.base import tokenize

from ..model.json_file import digest_of
from .annotations import CORRECTIONS, Annotations
from .recipe import Recipe


def _step_keys(recipe: Recipe, annotations: Annotations) -> dict[str, str]:
    """For each step, a digest of the settings, corrections and regions of the steps up to it."""
    keys, corrections = {}, []
    for name, key in recipe.keys.items():
        if name in CORRECTIONS:
            corrections.append(getattr(annotations, CORRECTIONS[name]))
        elif name == "regions":
            corrections.append(tokenize(annotations.regions))
        keys[name] = digest_of(key, corrections)
    return keys


class StepCache:
    """Holds the last result of each step, under its settings, corrections and other `inputs`.

    The `inputs` stand for the pixels, and for the annotations other than the regions and the
    `CORRECTIONS`.
    """

    def __init__(self) -> None:
        self._held: dict[str, tuple[Any, Any]] = {}

    def finished(self, inputs: Any, recipe: Recipe, annotations: Annotations) -> dict[str, Any]:
        """The results that still hold, for `run_steps`. New edits are applied to old objects."""
        held, found = dict(self._held), {}
        for name, key in _step_keys(recipe, annotations).items():
            if name in held and held[name][0] == (inputs, key):
                found[name] = held[name][1]
        key, objects = held.get("unedited", (None, None))
        if "objects" not in found and key == (inputs, recipe.keys.get("objects")):
            found["objects"] = objects.edited(annotations.edits)
        return found

    def keep(
        self, inputs: Any, recipe: Recipe, annotations: Annotations, computed: Mapping[str, Any]
    ) -> None:
        """Hold these steps' results in place of their earlier ones."""
        keys = _step_keys(recipe, annotations)
        self._held |= {name: ((inputs, keys[name]), result) for name, result in computed.items()}
        if (objects := computed.get("objects")) is not None:
            self._held["unedited"] = (inputs, recipe.keys["objects"]), objects.unedited or objects
