"""The step that turns a stained colour image into optical densities, for all later steps."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...data.progress import Progress
from ...data.scan import STAINS, Scan
from ...stains.api import RGB, separate_stains
from ...stains.vectors import checked_stains, checked_white
from ..annotations import Annotations
from .base import Step, TableLayout, TableResult


@dataclass(frozen=True)
class StainsStep(Step):
    """Separate the stains. The fields are keywords of `separate_stains`.

    Its table has a row for each stain, with the vector and the white level that were used.
    """

    stains: str | tuple[tuple[float, ...], ...] = "H&E"
    names: tuple[str, ...] | None = None
    white: tuple[float, ...] | None = None
    estimate: bool = True

    name = "stains"
    replaces_scan = True
    layout = TableLayout("stains", "estimated", ("stain",))

    def __post_init__(self) -> None:
        names, _ = checked_stains(self.stains, self.names)
        if not isinstance(self.estimate, bool):
            raise ValueError(f"estimate={self.estimate!r} must be True or False.")
        if not isinstance(self.stains, str):
            rows = np.atleast_2d(np.array(self.stains, float)).tolist()
            object.__setattr__(self, "stains", tuple(map(tuple, rows)))
        if (white := checked_white(self.white)) is not None:
            object.__setattr__(self, "white", tuple(white.tolist()))
        object.__setattr__(self, "names", self.names and names)

    def run(
        self, scan: Scan, annotations: Annotations, earlier: Mapping[str, Any], progress: Progress
    ) -> TableResult:
        if "classes" not in earlier:  # Classes that were found already bring their densities.
            scan = separate_stains(scan, **asdict(self))
        matrix = scan.metadata[STAINS]
        table = pd.DataFrame(matrix.vectors, columns=list(RGB))
        table.insert(0, "stain", matrix.names)
        white = {f"white_{colour}": value for colour, value in zip(RGB, matrix.white, strict=True)}
        return TableResult(scan, table.assign(estimated=matrix.estimated, **white))
