"""`project.json`: what holds for every image of a project. It does not grow with their number."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..data import checks
from ..data.tissue_class import TissueClass
from ..model.json_file import JsonFile, plain, validated
from ..objects.filters import checked_limits
from ..objects.options import ObjectOptions
from ..segmentation.api import fit
from ..segmentation.options import checked

OF_AN_IMAGE = ("image", "axes", "spacing", "mask", "scribbles", "progress")
FITTING = tuple(name for name in inspect.signature(fit).parameters if name not in OF_AN_IMAGE)
APPLYING = ("padding", "seed", "weights", "adapt")
"""The settings that `segment` takes beside a model."""
COUNTING = (
    *("class_id", "split", "size", "fill_holes", "min_size"),
    *("limits", "clear_border", "shapes"),
)


@dataclass(frozen=True)
class Manifest:
    """`id` marks the project's exports. `objects` are keywords of `find_objects`, if it counts."""

    id: str
    classes: tuple[TissueClass, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    objects: dict[str, Any] | None = None

    def keywords(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if name in names}


MANIFEST_FILE = JsonFile(
    "project", 1, lambda document: validated(Manifest, document.get("project"), "project")
)


def checked_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords of `fit`, with "adapt" and "shared", as JSON values."""
    for name in settings:
        checks.choice("setting", name, (*FITTING, "adapt", "shared"))
    given = plain(settings)
    if given.get("weights") is not None:
        given["weights"] = str(Path(given["weights"]).expanduser().absolute())
    for name in ("adapt", "shared"):
        if not isinstance(given.get(name, False), bool):
            raise ValueError(f"{name}={given[name]!r} must be True or False.")
    options = {name: one for name, one in given.items() if name in FITTING and name != "padding"}
    if checked(None, True, **options)[1].atlas:
        raise ValueError("A project takes no atlas. Its priors are 'equal', 'counted' or numbers.")
    return given


def checked_objects(keywords: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """Keywords of `find_objects` that suit any image, as JSON values."""
    if keywords is None:
        return None
    for name in keywords:
        checks.choice("objects", name, COUNTING)
    ObjectOptions(**({"split": False} | dict(keywords)))
    given = plain(keywords)
    if (ids := given.get("class_id")) is not None:
        ids = ids if isinstance(ids, list) else [ids]
        given["class_id"] = [checks.whole_number("class_id", one, 1) for one in ids]
    if given.get("limits"):
        given["limits"] = plain(checked_limits(given["limits"]))
    return given
