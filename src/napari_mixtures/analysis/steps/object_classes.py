"""The step that gives each object a class. It reads only tables, so a fit can span images."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...data.progress import Progress
from ...data.scan import Scan
from ...model.json_file import plain, validated
from ...objects.classification.api import ClassifiedObjects
from ...objects.classification.tables import Classifier, fit_classifier
from ..annotations import Annotations
from .base import Revision, Step, TableLayout, subject


class MeasuredImage(NamedTuple):
    """An image's `table` of objects, its `Annotations.examples`, and its project's `columns`."""

    table: pd.DataFrame
    examples: Sequence[Any]
    columns: Mapping[str, Any]


@dataclass(frozen=True)
class Example:
    """An entry of `Annotations.examples`.

    Attributes
    ----------
    name : str
        The object's class.
    at : tuple of float
        The middle of its bounding box, as indices along the image's spatial axes.
    frame : int
    """

    name: str
    at: tuple[float, ...]
    frame: int = 0

    @classmethod
    def of(cls, table: pd.DataFrame, row: int, name: str) -> Self:
        """The object in one `row` of a table, as an example of the class with this `name`."""
        frame = int(table["frame"].iloc[row]) if "frame" in table else 0
        return cls(name, tuple(_boxes(table)[row].mean(axis=0).tolist()), frame)

    def row_in(self, table: pd.DataFrame) -> int | None:
        """Of the objects whose boxes hold it, the row of the one that is most nearly centred."""
        boxes = _boxes(table)
        if boxes.shape[2] != len(self.at):
            raise ValueError(f"The example at {self.at} needs {boxes.shape[2]} coordinates.")
        holds = ((boxes[:, 0] <= self.at) & (boxes[:, 1] > self.at)).all(axis=1)
        rows = np.flatnonzero(holds & (table.get("frame", 0) == self.frame))
        distances = np.linalg.norm(boxes[rows].mean(axis=1) - self.at, axis=1)
        return int(rows[distances.argmin()]) if len(rows) else None


@dataclass(frozen=True, eq=False)
class Classification(Revision):
    """The result of `ObjectClassesStep`. `step` is that step with the model that was applied."""

    step: "ObjectClassesStep" = field(kw_only=True)


@dataclass(frozen=True)
class ObjectClassesStep(Step):
    """Classify the objects or cells, as `classify_objects` does, with `Annotations.examples`.

    Its table has each class's number and share of the objects.

    Attributes
    ----------
    column, cut
        As in `classify_objects`. Examples of two or more classes take their place.
    control : (str, str), optional
        The heading and value that mark a project's control images, as in ("condition", "DMSO").
    model : Threshold or ExampleMixture, optional
        If this is given nothing is fitted, and an example changes only its own object.
    """

    column: str | None = None
    cut: float | None = None
    control: tuple[str, str] | None = None
    model: Classifier | None = None

    name = "object_classes"
    revises = True
    layout = TableLayout("object_classes", "objects", ("frame", "object_class"))

    def __post_init__(self) -> None:
        for name, kind in self.__annotations__.items():
            value = validated(kind, plain(getattr(self, name)), self.name, name)
            object.__setattr__(self, name, value)

    def fitted(self, images: Sequence[MeasuredImage], counted: Collection[int] = ()) -> Self:
        """This step with one model for all these images' objects, unless it has a model.

        The channels that the objects were `counted` in are not taken for the marker.
        """
        if self.model is not None:
            return self
        table = pd.concat([image.table for image in images], ignore_index=True)
        examples = np.concatenate([examples_by_row(i.table, i.examples) for i in images])
        columns = [self.column] if self.column and len(set(examples) - {""}) < 2 else []
        control = self._control_objects(images) if self.cut is None else None
        model = fit_classifier(table, columns, examples, self.cut, control, counted)
        return replace(self, model=model)

    def run(
        self, scan: Scan, annotations: Annotations, earlier: Mapping[str, Any], progress: Progress
    ) -> Classification:
        objects, segmentation = subject(earlier), earlier["classes"].segmentation
        counted = segmentation.model.channels.used if segmentation else ()
        step = self.fitted([MeasuredImage(objects.table, annotations.examples, {})], counted)
        assert step.model is not None
        examples = examples_by_row(objects.table, annotations.examples)
        classified = ClassifiedObjects.of(objects, step.model, examples)
        return Classification(scan, classified, table=classified.shares, step=step)

    def _control_objects(self, images: Sequence[MeasuredImage]) -> pd.DataFrame | None:
        if self.control is None:
            return None
        heading, value = self.control
        tables = [image.table for image in images if str(image.columns.get(heading)) == value]
        if not tables:
            raise ValueError(
                f"No measured image has the {heading} {value!r}, so there is no control. Run the "
                "whole project, or give a cut."
            )
        return pd.concat(tables, ignore_index=True)


class PooledFit(NamedTuple):
    """A fitted `step`, a project's measured `images`, and how many are still `pending`."""

    step: ObjectClassesStep | None = None
    images: Sequence[MeasuredImage] = ()
    pending: int = 0


def examples_by_row(table: pd.DataFrame, examples: Sequence[Any]) -> np.ndarray:
    """(N,) The class that `Annotations.examples` give to each of a table's objects, or ""."""
    names = np.full(len(table), "", object)
    for example in validated(tuple[Example, ...], plain(examples), "examples"):
        if (row := example.row_in(table)) is not None:
            names[row] = example.name
    return names.astype(str)


def _boxes(table: pd.DataFrame) -> np.ndarray:
    """(N, 2, D) Each object's first index and one past its last, along the spatial axes."""
    corners = table.filter(regex=r"^bbox-\d$").to_numpy(float)
    return corners.reshape(len(table), 2, corners.shape[1] // 2)
