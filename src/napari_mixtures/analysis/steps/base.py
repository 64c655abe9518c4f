"""What every step of a recipe has in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import pandas as pd

from ...data.progress import Progress
from ...data.result import Result
from ...data.scan import Scan
from ...model.json_file import plain, validated
from ..annotations import Annotations


@dataclass(frozen=True)
class TableLayout:
    """How the rows of one kind of table are recognised in a CSV that the user has added to.

    Attributes
    ----------
    name : str
        The file's name without ".csv".
    marker : str
        A column that is filled in every measured row, and so tells those from the user's rows.
    keys : tuple of str
        The columns that identify a row among those of one image. Not all need be present.
    by_overlap : bool
        Whether rows are objects, whose IDs may change. They are then identified by the `keys` and
        by their bounding boxes.
    output_column : str
        The column that names the file which a row was written with.
    """

    name: str
    marker: str
    keys: tuple[str, ...] = ()
    by_overlap: bool = False
    output_column: str = "output"


@dataclass(frozen=True, eq=False)
class TableResult(Result):
    """The result of a step that makes only a `table` of measurements of the `scan`."""

    scan: Scan
    table: pd.DataFrame


class Step(ABC):
    """One stage of an analysis. A subclass is a frozen dataclass whose fields are its settings.

    Attributes
    ----------
    name : str
        Its key in a recipe, and in `Analysis.results`.
    required : bool
        Whether every recipe has it.
    replaces_scan : bool
        Whether later steps are given its result's `scan`, which lies on the same grid.
    suffix : str or None
        If its result has `labels`, what is appended to an image's name for their file.
    layout : TableLayout or None
        If its result has a `table`, how that is written.
    """

    name: ClassVar[str]
    required: ClassVar[bool] = False
    replaces_scan: ClassVar[bool] = False
    suffix: ClassVar[str | None] = None
    layout: ClassVar[TableLayout | None] = None

    @abstractmethod
    def run(
        self, scan: Scan, annotations: Annotations, earlier: Mapping[str, Any], progress: Progress
    ) -> Result:
        """Compute the step for one image, from the results of the `earlier` steps by name.

        The result is a dataclass, with a field `labels` or `table` or both.
        """

    def to_json(self) -> dict[str, Any]:
        """Its settings as plain dicts, lists, numbers and text."""
        return plain(self)

    @classmethod
    def from_json(cls, document: Any) -> Self:
        """The step with these settings. A `ValueError` says what is wrong with them."""
        return validated(cls, document, cls.name)
