"""What `envelope_maps` and `spectral_maps` both return."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from ...data import checks
from ...data.decision import Decision
from ...data.progress import Progress, part
from ...data.result import Result
from ...data.scan import Scan
from ...engine.tiles import GRID
from ...prepare.source import on_grid
from .intervals import Estimand, region_table


class Quantity(NamedTuple):
    """A map's `title`, `unit` and description. `usual` is a display range that suits any scan."""

    title: str
    unit: str
    about: str
    usual: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class UltrasoundMaps(Result, ABC):
    """float32 maps on the `scan`'s grid, which are NaN where there is no estimate.

    They are NumPy arrays if the input was one, and lazy if it was lazy.
    """

    scan: Scan
    settings: Mapping[str, Any] = field(repr=False)
    chosen: Mapping[str, Decision] = field(repr=False)

    QUANTITIES: ClassVar[Mapping[str, Quantity]]
    TABLES = ("table",)

    @property
    def decisions(self) -> Mapping[str, Decision]:
        return self.chosen

    @property
    def unsure(self) -> str:
        """Why the numbers may be wrong, or "" if there is no such sign."""
        doubt = self.chosen.get("unsure")
        return doubt.evidence if doubt else ""

    @property
    def record(self) -> dict[str, Any]:
        record = super().record
        units = {name: quantity.unit for name, quantity in self.QUANTITIES.items()}
        return record | {"settings": {**record["settings"], **self.settings, "units": units}}

    @cached_property
    def table(self) -> pd.DataFrame:
        """The `regions` table of all that was analysed, as region 1."""
        return self.regions()

    def regions(
        self, labels: Any = None, *, confidence: float = 0.95, progress: Progress | None = None
    ) -> pd.DataFrame:
        """Each quantity in each region, with a confidence interval.

        Parameters
        ----------
        labels : array or Scan, optional
            Integer labels on the maps' grid, with 0 outside every region. One plane serves all.
        confidence : float, default 0.95
        progress : callable, optional

        Returns
        -------
        DataFrame
            A row for each `region` and `map`, and for each `frame` of a cine: the `value`, the
            `low` and `high` ends of its interval, its `unit`, and the region's `pixels` and
            `independent_samples`. An end is NaN where the region is too small to give one.
        """
        confidence = checks.number("confidence", confidence, 0.5, 0.99)
        named = None if labels is None else on_grid("regions", labels, self.scan)
        shape = tuple(self.scan.size(axis) for axis in GRID)
        estimands = self._estimands
        parts = [
            region_table(
                estimand,
                shape,
                named,
                confidence,
                part(progress, i / len(estimands), (i + 1) / len(estimands)),
            )
            for i, estimand in enumerate(estimands)
        ]
        table = pd.concat([rows for rows in parts if len(rows)] or parts)
        table = table.sort_values(["frame", "region"], ignore_index=True)
        table.insert(6, "unit", [self.QUANTITIES[name].unit for name in table["map"]])
        return table if "t" in self.scan.axes else table.drop(columns="frame")

    @property
    @abstractmethod
    def _estimands(self) -> list[Estimand]:
        """What `regions` measures."""
