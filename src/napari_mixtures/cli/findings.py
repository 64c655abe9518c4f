"""What a batch's CSV says that labels alone do not show. An output's record keeps it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..data.scan import arrange
from ..engine.running import compute
from ..segmentation.result import Segmentation

MOST_PLANES = 4096
"""With more planes, fractions are summed by frame, so that a record stays under a megabyte."""


def findings(result: Segmentation) -> dict[str, Any]:
    """The fit's doubts and, if it has blends, each class's summed fractions (class, t, z)."""
    found = {
        "misfit": round(result.misfit, 3),
        "poor_fit": result.poor_fit,
        "unsure": result.unsure,
    }
    if not result.model.has_blends or result.survey.atlas is not None:
        return found
    fractions = arrange(result.in_bulk().fractions, "c" + result.scan.label_axes, "ctzyx")
    (sums,) = compute(fractions.sum(axis=(3, 4), dtype=float))
    if sums[0].size > MOST_PLANES:
        sums = sums.sum(axis=2, keepdims=True)
    return {**found, "fractional_pixels": sums.round(2).tolist()}


def with_findings(table: pd.DataFrame, record: Mapping[str, Any]) -> pd.DataFrame:
    """A table from `measure` with the findings in an output's record."""
    settings = record["settings"]
    table = table.assign(**{key: settings.get(key, "") for key in ("misfit", "poor_fit", "unsure")})
    if "fractional_pixels" not in settings:
        return table
    sums = np.array(settings["fractional_pixels"])
    sums = sums if "slice" in table else sums.sum(axis=2, keepdims=True)
    ids = pd.Index([one["id"] for one in record["model"]["model"]["classes"]])
    at = ids.get_indexer(table["id"]), table.get("frame", 0), table.get("slice", 0)
    if np.max(at[2]) < sums.shape[2]:
        size = table.columns[position := table.columns.get_loc("share") + 1]
        pixel = table[size].sum() / table["pixels"].sum()
        table.insert(position + 1, f"fractional_{size}", sums[at] * pixel)
    return table
