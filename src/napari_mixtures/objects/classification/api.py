"""`classify_objects`: negative and positive objects, or any classes from examples."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ...data import checks
from ...data.decision import Decision
from ..result import Objects
from .tables import Classifier, class_shares, fit_classifier, with_classes


@dataclass(frozen=True, eq=False)
class ClassifiedObjects(Objects):
    """Objects whose `table` has the column "object_class".

    Attributes
    ----------
    model : Threshold or ExampleMixture
        For `classify_objects(..., model=)`. Its `evidence` says what was found, and a threshold
        has its `cut`.
    shares : DataFrame
        For each frame and class, the number of "objects" and their "share". DAB adds "h_score".
    """

    model: Classifier = field(repr=False, kw_only=True)

    TABLES: ClassVar[Sequence[str]] = (*Objects.TABLES, "shares")

    @classmethod
    def of(cls, objects: Objects, model: Classifier, examples: np.ndarray) -> Self:
        """Apply a model. `examples` (N,) holds the class that each object was given, or ""."""
        kept = {entry.name: getattr(objects, entry.name) for entry in fields(Objects)}
        kept["table"] = with_classes(objects.table, model, examples)
        decision = Decision(list(model.names), model.evidence, "cut")
        kept["chosen"] = {**objects.chosen, "object_classes": decision}
        return cls(**kept, model=model)

    @property
    def shares(self) -> pd.DataFrame:
        frames = self.scan.size("t") if "frame" in self.table else None
        return class_shares(self.table, self.model, frames)


def classify_objects(
    objects: Objects,
    column: str | Sequence[str] | None = None,
    *,
    examples: Mapping[Any, str] | None = None,
    cut: float | None = None,
    control: Objects | pd.DataFrame | None = None,
    model: Classifier | None = None,
) -> ClassifiedObjects:
    """Give each object a class, by a mixture that is fitted to the objects' measurements.

    Without examples, objects are "negative" or "positive" in one column. If it holds only one
    population, nothing says which that is, so they are "unclassified" and a warning is given.

    Parameters
    ----------
    objects : Objects
        From `find_objects`, `find_cells`, `relate` or `track`.
    column : str or sequence of str, optional
        A column of their table, with or without its unit. The default is the mean intensity of DAB
        or of the last channel. For cells it is that channel's mean in the cell, the nucleus or the
        cytoplasm, whichever parts two populations best. With examples, these are the columns to
        choose among, and by default all the measurements are.
    examples : mapping of int to str, optional
        The classes of a few objects by ID, with two or more classes in all. Where an ID is in
        several frames, the key is (frame, ID).
    cut : float, optional
        The value above which an object is positive, in place of the fitted one.
    control : Objects or DataFrame, optional
        The objects of a control. The cut is three deviations above their lowest population.
    model : optional
        An earlier result's `model`, so that several images get the same classes.

    Returns
    -------
    ClassifiedObjects

    Examples
    --------
    >>> import napari_mixtures as nm
    >>> objects = nm.find_objects([[1, 0, 1, 0, 1]], 1, image=np.array([[10, 0, 90, 0, 12]]))
    >>> classify_objects(objects, "intensity_mean", cut=50).table["object_class"].tolist()
    ['negative', 'positive', 'negative']
    """
    if not isinstance(objects, Objects):
        raise ValueError("classify_objects takes what find_objects or find_cells returns.")
    given = _examples_by_row(objects.table, examples or {})
    if examples and model is None and len(set(examples.values())) < 2:
        raise ValueError("The examples are all of one class. Give some of another.")
    if sum(choice is not None for choice in (cut, control, model or examples or None)) > 1:
        raise ValueError("Give only one of cut, control and examples or a model.")
    if cut is not None:
        checks.number("cut", cut, -np.inf, np.inf)
    if model is None:
        columns = [column] if isinstance(column, str) else list(column or ())
        reference = control.table if isinstance(control, Objects) else control
        model = fit_classifier(objects.table, columns, given, cut, reference)
    if not model.names and len(objects.table):
        warnings.warn(model.evidence, stacklevel=2)
    return ClassifiedObjects.of(objects, model, given)


def _examples_by_row(table: pd.DataFrame, examples: Mapping[Any, str]) -> np.ndarray:
    given = np.full(len(table), "", object)
    for key, name in examples.items():
        frame, object_id = key if isinstance(key, tuple) else (None, key)
        matches = table["id"] == object_id
        rows = np.flatnonzero(matches if frame is None else matches & (table.get("frame") == frame))
        if len(rows) != 1:
            remedy = "Give (frame, ID)." if len(rows) else "There is no such object."
            raise ValueError(f"The example {key!r} does not name one object. {remedy}")
        if not isinstance(name, str) or not name:
            raise ValueError(f"The class of the example {key!r} must be a name, not {name!r}.")
        given[rows] = name
    return given.astype(str)
