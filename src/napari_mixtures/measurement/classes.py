"""`measure`: each class's size and intensity, in each frame."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..data.progress import Progress, part
from ..data.result import Result
from ..data.scan import Spacing
from ..engine.tiles import NamedArray
from .labelled import LabelImage
from .sizes import extent, extent_axes, with_places
from .sums import sums_with_maps
from .tables import require_few_rows

if TYPE_CHECKING:
    from ..objects.result import Objects

MAX_OUTLIER_SHARE = 1e-3
"""A frame fits poorly if more than this share of its pixels are outliers of the model."""


def measure(
    labels: Any,
    image: Any = None,
    *,
    names: Mapping[int, str] | None = None,
    per_slice: bool = False,
    objects: "Objects | None" = None,
    axes: str | None = None,
    spacing: Spacing | None = None,
    unit: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Measure the size and intensity of each class in each frame. Lazy data is read once.

    Parameters
    ----------
    labels : Segmentation, Objects, Scan or array
        Class IDs. 0 and NaN are left out. Those of one frame serve every frame of `image`. An
        object has rows only where it occurs.
    image : Scan or array, optional
        Gives the intensities; a segmentation has its own. A `Scan` gives the geometry too, and
        labels that have one are aligned with it.
    names : mapping of int to str, optional
        The classes' names by ID. A named class has a row even where it does not occur.
    per_slice : bool, default False
        A row for each slice along z too, with an area in place of the volume.
    objects : Objects, optional
        What `find_objects` found in these labels. Its classes get the number of "objects", and
        their "density_per_mm2" or the like.
    axes, spacing, unit : optional
        As in `Scan`. Plain labels are "yx", "zyx" or "tzyx".
    progress : callable, optional
        Called with the share done.

    Returns
    -------
    DataFrame
        "frame", "time_s" and "distance_mm", and "slice" and "depth_mm", where they are known; "id",
        "name", "pixels", "share" of the labelled pixels, "area_mm2" or "volume_mm3" (in the scan's
        unit, and bare without one); and "mean" and "std", as "mean_<channel>" for several channels.
        Slices an unknown distance apart have the sum of their areas, and no volume. A
        segmentation adds "fractional_volume_mm3" or the like, from its `fractions`; and, if its
        scan was only sampled, whether the frame is a "poor_fit".

    Examples
    --------
    >>> measure([[1, 1], [0, 2]], spacing=(0.5, 0.5), unit="mm")["area_mm2"].tolist()
    [0.5, 0.25]
    """
    result = labels.in_bulk() if isinstance(labels, Result) else None
    labelled = LabelImage.of(result or labels, image, names, axes, spacing, unit)
    scan, along = labelled.scan, extent_axes(labelled.scan)
    by = "t" if "t" in scan.axes else ""
    if per_slice:
        if "z" not in scan.axes or along == "z":
            raise ValueError(f"per_slice=True needs slices along z, but axes={scan.axes!r}.")
        by, along = by + "z", along.replace("z", "")
    if objects is not None and (per_slice or objects.scan.size("t") != scan.size("t")):
        raise ValueError("objects must be of these labels, and are not counted slice by slice.")
    maps = _maps_to_sum(result, scan.label_axes) if result and image is None else {}
    sums, map_sums = sums_with_maps(labelled, list(maps.values()), by, part(progress, 0, 1))

    ids = sorted({*labelled.names, *sums.index.get_level_values("id").tolist()})
    table = sums.reset_index().astype({"id": "int64"})
    if result and result.NUMBERED:
        labelled = replace(
            labelled, names={label: f"Object {label}" for label in ids} | dict(names or {})
        )
    else:
        require_few_rows(len(ids), prod(map(scan.size, by)))
        levels = [*(range(scan.size(axis)) for axis in by), ids]
        rows = pd.MultiIndex.from_product(levels, names=[*by, "id"]).to_frame(index=False)
        table = rows.merge(sums.reset_index(), how="left", on=[*by, "id"])
    pixels = table.pop("pixels").fillna(0).astype("int64")
    totals = pixels.groupby([table[axis] for axis in by]).transform("sum") if by else pixels.sum()
    title, size = extent(scan, along)
    columns = {
        "name": table["id"].map({label: labelled.name(label) for label in ids}),
        "pixels": pixels,
        "share": (pixels / totals).fillna(0.0),
        title: pixels * size,
    }
    at = tuple(table[axis] if axis in by else 0 for axis in "tz")
    if result and "fractions" in maps:
        planes = map_sums if per_slice else map_sums.sum(axis=2, keepdims=True)
        index = table["id"].map({tissue.id: k for k, tissue in enumerate(result.classes)})
        fractions = planes[(index.fillna(0).astype(int), *at)] * index.notna()
        columns[f"fractional_{title}"] = fractions * size
    if "outliers" in maps:
        analysed = pixels.groupby(table["t"]).transform("sum") if "t" in by else pixels.sum()
        table["poor_fit"] = map_sums[-1].sum(axis=1)[at[0]] > MAX_OUTLIER_SHARE * analysed
    for position, (name, values) in enumerate(columns.items(), len(by) + 1):
        table.insert(position, name, values)
    table = with_places(table, scan)
    return table if objects is None else objects.tally.added_to(table)


def _maps_to_sum(result: Result, axes: str) -> dict[str, NamedArray]:
    """Return the maps of a result that add columns: its "fractions" and its "outliers"."""
    maps = {}
    if "fractions" in result.maps:
        maps["fractions"] = NamedArray(result.maps["fractions"], "k" + axes)
    if "sampled" in result.decisions:
        maps["outliers"] = NamedArray(result.maps["outliers"], axes)
    return maps
