"""What a batch's CSV says that labels alone do not show. An output's record keeps it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..data.progress import Progress, part
from ..engine.tiles import Named, Region, over_regions
from ..engine.waves import waves
from ..segmentation.result import Segmentation

MOST_PLANES = 4096
"""With more planes, fractions are summed by frame, so that a record stays under a megabyte."""


def findings(result: Segmentation, progress: Progress) -> dict[str, Any]:
    """The fit's doubts and, if it has blends, each class's summed fractions (class, t, z)."""
    found = {
        "misfit": round(result.misfit, 3),
        "poor_fit": result.poor_fit,
        "unsure": result.unsure,
    }
    if not result.model.has_blends or result.survey.atlas is not None:
        return found
    sums = _plane_sums(result.in_bulk(), progress)
    if sums[0].size > MOST_PLANES:
        sums = sums.sum(axis=2, keepdims=True)
    return {**found, "fractional_pixels": sums.round(2).tolist()}


def _plane_sums(result: Segmentation, progress: Progress) -> np.ndarray:
    """In waves, so that memory does not grow with the scan."""
    source, fractions = result.source, Named(result.fractions, "k" + result.scan.label_axes)
    groups = list(waves(source.shape, [lengths[0] for lengths in source.tiles()], source.image))
    sums = np.zeros((len(result.classes), *source.shape[:2]))
    for done, regions in enumerate(groups):
        step = part(progress, done / len(groups), (done + 1) / len(groups))
        found = over_regions(_summed, [fractions], regions, step)
        for (frames, slices, _, _), own in zip(regions, found, strict=True):
            sums[:, frames, slices] += own
    return sums


def _summed(region: Region, fractions: np.ndarray) -> np.ndarray:
    return fractions.sum(axis=(3, 4), dtype=float)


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
