"""`Recipe`: the settings and fitted models of an analysis, and their file."""

import os
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from importlib.metadata import version
from types import MappingProxyType
from typing import Any, Self

from ..data import checks
from ..model.api import Model
from ..model.json_file import JsonFile, digest_of, require
from .steps import STEPS, Step


@dataclass(frozen=True, init=False, eq=False)
class Recipe:
    """An analysis that can be applied to any image. It is immutable, and holds no pixels.

    Parameters
    ----------
    **steps : mapping
        Each step's settings, of which any may be left out.

        ``stains``
            "H&E", "H-DAB", or the keywords of `separate_stains`. If this is given, the later steps
            see the stains' densities in place of the colours.
        ``classes``
            The keywords of `segment` that suit any image, and a fitted ``model``. The number of
            classes is "auto" by default.
        ``objects``
            The keywords of `find_objects`. Objects are counted only if this is given, even as
            ``{}``.
        ``cells``, ``spots``
            The keywords of `find_cells` and `find_spots`. A channel is given by index or name.
        ``regions``
            The ``names`` of the regions in `Annotations.regions`, in which objects are counted.
        ``tracks``
            The keywords of `track`.
        ``object_classes``
            ``column``, ``cut`` and ``model`` as in `classify_objects`. In a project, ``control``
            is the heading and value of the control images, such as ``("condition", "DMSO")``.
        ``measurements``
            ``per_slice`` as in `measure`, and ``intensities=False`` for sizes alone.

    Attributes
    ----------
    steps : mapping of str to Step
        In the order in which they run.

    Examples
    --------
    >>> recipe = Recipe(classes={"classes": 2}, objects={"min_size": 20})
    >>> recipe.updated(objects={"split": False}).steps["objects"].min_size
    20
    """

    steps: Mapping[str, Any]

    def __init__(self, **steps: Mapping[str, Any] | Step | str | None) -> None:
        for name in steps:
            checks.choice("step", name, STEPS)
        built = {}
        for name, kind in STEPS.items():
            if isinstance(given := steps.get(name), Step):
                built[name] = given
            elif isinstance(given, str):  # Short for the setting that has the step's name.
                built[name] = kind(**_checked_names(kind, {name: given}))
            elif given is not None or kind.required:
                built[name] = kind(**_checked_names(kind, given or {}))
        object.__setattr__(self, "steps", MappingProxyType(built))

    def __reduce__(self) -> tuple[Any, ...]:
        return _of_steps, (dict(self.steps),)

    @property
    def model(self) -> Model | None:
        """The fitted model of the classes, if there is one."""
        return self.steps["classes"].model

    def updated(self, **steps: Mapping[str, Any] | Step | str | None) -> Self:
        """A copy with some settings changed. A step is added if need be, and None removes it."""
        changed = {
            name: replace(self.steps[name], **_checked_names(STEPS[name], given))
            for name, given in steps.items()
            if name in self.steps and isinstance(given, Mapping)
        }
        return type(self)(**{**self.steps, **steps, **changed})

    def check_complete(self) -> None:
        """Raise `ValueError` if a step works on objects, and none are counted."""
        for name, step in self.steps.items():
            if (step.needs_objects or step.revises) and "objects" not in self.steps:
                raise ValueError(f"The step {name!r} needs objects. Count objects too.")

    @cached_property
    def digests(self) -> dict[str, str]:
        """For each step, a digest of its settings."""
        return {name: digest_of(step.to_json()) for name, step in self.steps.items()}

    @cached_property
    def keys(self) -> dict[str, str]:
        """For each step, a digest of the release, of its settings and of all earlier steps'."""
        key, keys = version("napari-mixtures"), {}
        for name, digest in self.digests.items():
            key = keys[name] = digest_of(key, name, digest)
        return keys

    @property
    def key(self) -> str:
        """A digest of the whole recipe and the release."""
        return list(self.keys.values())[-1]

    def to_json(self) -> dict[str, Any]:
        """The versioned document, in plain dicts, lists, numbers and text."""
        steps = {name: step.to_json() for name, step in self.steps.items()}
        return {**RECIPE_FILE.header, "steps": steps}

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the recipe as JSON, for `load_recipe`. Another file there needs `overwrite`."""
        RECIPE_FILE.save(self.to_json(), path, overwrite)


def load_recipe(path: str | os.PathLike[str]) -> Recipe:
    """Read a file that `Recipe.save` wrote.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    Recipe

    Raises
    ------
    ValueError
        If the file is missing, damaged, or from a later release.

    Examples
    --------
    >>> nm.analyse(nm.read("a.tif"), nm.load_recipe("recipe.json"))  # doctest: +SKIP
    """
    return RECIPE_FILE.load(path)


def _of_steps(steps: Mapping[str, Step]) -> Recipe:
    return Recipe(**steps)


def _checked_names(kind: Any, settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return `settings`, or raise `ValueError` if one is not a field of the step class `kind`."""
    for name in settings:
        checks.choice(kind.name, name, [entry.name for entry in fields(kind)])
    # A copy of each list, so that the caller cannot change the recipe afterwards.
    return {
        name: copy(value) if isinstance(value, list) else value for name, value in settings.items()
    }


def _from_document(document: dict[str, Any]) -> Recipe:
    steps = document.get("steps")
    require(isinstance(steps, dict) and "classes" in steps, "its steps are missing")
    assert steps is not None
    for name in steps:
        require(name in STEPS, f"its step {name!r} is not known; upgrade napari-mixtures")
    try:
        return Recipe(**{name: STEPS[name].from_json(step) for name, step in steps.items()})
    except TypeError as error:
        raise ValueError(f"a setting has the wrong type ({error})") from None


RECIPE_FILE = JsonFile("recipe", 1, _from_document)
