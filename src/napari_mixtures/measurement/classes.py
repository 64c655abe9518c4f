"""`measure`: each class's size and intensity, in each frame."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..data.progress import Progress, part
from ..data.scan import Spacing
from .labelled import Labelled
from .sums import label_sums, with_places


def measure(
    labels: Any,
    image: Any = None,
    *,
    names: Mapping[int, str] | None = None,
    per_slice: bool = False,
    axes: str | None = None,
    spacing: Spacing | None = None,
    unit: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """A table with one row for each frame and class, from every pixel. Lazy data is read once.

    `labels` is a `Segmentation`, or an array or `Scan` of class IDs in which 0 is left out.
    `image` gives the intensities, and the geometry if it is a `Scan`; a segmentation has its own.

    names: the classes' names by ID. A named class has a row even where it does not occur.
    per_slice: a row for each slice along z too, with an area in place of the volume.
    axes, spacing, unit: as in `Scan`. Plain labels are "yx", "zyx" or "tzyx".

    The columns are "frame" and "time_s", and "slice" and "depth_mm", where they apply; "id",
    "name", "pixels", "share" of the labelled pixels, "area_mm2" or "volume_mm3" (in the scan's
    unit, and bare without one); and "mean" and "std", as "mean_<channel>" for several channels.
    """
    labelled = Labelled.of(labels, image, names, axes, spacing, unit)
    scan, extent_axes = labelled.scan, labelled.extent_axes
    by = "t" * ("t" in scan.axes)
    if per_slice:
        if "z" not in scan.axes or extent_axes == "z":
            raise ValueError(f"per_slice=True needs slices along z, but axes={scan.axes!r}.")
        by, extent_axes = by + "z", extent_axes.replace("z", "")
    sums = label_sums(labelled, by, part(progress, 0, 1))

    ids = sorted({*labelled.names, *sums.index.get_level_values("id").tolist()})
    rows = pd.MultiIndex.from_product([*(range(scan.size(a)) for a in by), ids], names=[*by, "id"])
    table = rows.to_frame(index=False).merge(sums.reset_index(), how="left", on=[*by, "id"])
    pixels = table.pop("pixels").fillna(0).astype("int64")
    totals = pixels.groupby([table[axis] for axis in by]).transform("sum") if by else pixels.sum()
    extent, size = labelled.extent(extent_axes)
    columns = {
        "name": table["id"].map(labelled.name),
        "pixels": pixels,
        "share": (pixels / totals).fillna(0.0),
        extent: pixels * size,
    }
    for position, (name, values) in enumerate(columns.items(), len(by) + 1):
        table.insert(position, name, values)
    return with_places(table, scan)
