"""The table of objects, from one pass over the tiles.

What adds up, such as size and intensity, is summed over tiles. A shape is measured in the tile that
holds the object, and one that crosses tiles is put together from its pieces.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd

from ..data.progress import Progress, part
from ..data.scan import Scan, arrange
from ..engine.tiles import GRID, Chunks, Named, Region, over_regions
from ..measurement.labelled import Labelled, class_ids
from ..measurement.sizes import extent, extent_axes, heading, start, to_lengths, with_places
from ..measurement.sums import channel_suffixes, combined, tile_sums
from .masks import OWN
from .shapes import shape_columns, shapes_of

LARGEST_BOX = 2**24
"""In pixels. An object in a larger box has no shape columns, so that memory stays bounded."""


def tabulated(
    grid: Labelled,
    inputs: Sequence[Named],
    chunks: Chunks,
    boxes: np.ndarray,
    shapes: bool,
    progress: Progress,
) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each object, and the number of pixels that were analysed in each frame.

    `inputs` are the objects' labels, their mask and any posterior. `boxes` are as in `Components`.
    """
    scan, along = grid.scan, extent_axes(grid.scan)
    by, regions = "t" * ("t" in scan.axes), da.core.slices_from_chunks(chunks)
    known = all(map(scan.known_step, along))
    spacing = tuple(map(scan.step, along)) if known else (1.0,) * len(along)
    columns = shape_columns(len(along)) if shapes else {}
    reader = _Reader(
        by, scan.spatial_axes, scan.nodata, grid.has_image, boxes, along, spacing, bool(columns)
    )
    tiles = over_regions(
        reader, [grid.labels, *grid.images, *inputs], regions, part(progress, 0, 0.9)
    )

    table = combined([tile["sums"] for tile in tiles], grid, by, scan.spatial_axes).reset_index()
    table.insert(0, "id", table.pop("id").astype("int64"))
    title, size = extent(scan, along)
    table.insert(len(by) + 2, title, table["pixels"] * size)
    more: dict[str, Any] = {}
    if columns:
        rows, unit = (
            reader.shapes_from(tiles, part(progress, 0.9, 1)),
            scan.unit if known else "pixels",
        )
        for (name, power), values in zip(columns.items(), rows.T, strict=True):
            more[heading(name, unit if power else None, power)] = values
    corners = boxes[:, :, [GRID.index(axis) for axis in scan.spatial_axes]]
    more |= {f"bbox-{i}": side for i, side in enumerate(np.hstack([*corners.swapaxes(0, 1)]).T)}
    groups = pd.concat(tile["extremes"] for tile in tiles).groupby(level=0)
    for channel, suffix in enumerate(channel_suffixes(scan) * grid.has_image):
        ending = suffix.replace("_", "-", 1)
        more[f"intensity_mean{ending}"] = table[f"mean{suffix}"].to_numpy()
        for name in ("min", "max", "sum"):
            more[f"intensity_{name}{ending}"] = groups[f"{name}{channel}"].agg(name).to_numpy()
    if len(inputs) > 2:
        more["posterior_mean"] = groups["posterior"].sum().to_numpy() / table["pixels"].to_numpy()
    more["class_id"] = _commonest(pd.concat(tile["classes"] for tile in tiles), len(table))
    analysed = np.zeros(grid.shape[0], int)
    for region, tile in zip(regions, tiles, strict=True):
        analysed[region[0]] += tile["analysed"]
    table = with_places(_with_centres(table, scan), scan)
    return pd.concat([table, pd.DataFrame(more)], axis=1), analysed


@dataclass(frozen=True, eq=False)
class _Reader:
    """What one tile says of the objects in it. Shapes lie `along` axes of this `spacing`."""

    by: str
    centres: str
    nodata: float | None
    has_image: bool
    boxes: np.ndarray
    along: str
    spacing: tuple[float, ...]
    shapes: bool

    def __call__(self, region: Region, classes: np.ndarray, *pieces: np.ndarray) -> dict[str, Any]:
        images, (labels, mask, *posterior) = pieces[: self.has_image], pieces[self.has_image :]
        inside, own = labels > 0, (labels > 0) & (mask == OWN)
        row, ids = pd.factorize(labels[inside])
        extremes = {"posterior": np.bincount(row, posterior[0][inside])} if posterior else {}
        for channel, plane in enumerate(images[0].reshape(-1, *labels.shape) if images else ()):
            values = plane[inside].astype(float)
            values[~np.isfinite(values) | (plane[inside] == self.nodata)] = np.nan
            for name, function in (("min", np.fmin), ("max", np.fmax)):
                extremes[f"{name}{channel}"] = found = np.full(len(ids), np.nan)
                function.at(found, row, values)
            extremes[f"sum{channel}"] = np.bincount(row, np.nan_to_num(values))
        pairs = pd.DataFrame({"id": labels[own], "class": class_ids(classes)[own]}, dtype="int64")
        return {
            "sums": tile_sums(self.by, self.centres, self.nodata, region, labels, *images),
            "extremes": pd.DataFrame(extremes, ids.astype(np.int64)),
            "classes": pairs.value_counts(sort=False),
            "analysed": np.count_nonzero(mask >= 0, axis=(1, 2, 3)),
        } | self._shapes_in(region, labels, ids if self.shapes else ids[:0])

    def shapes_from(self, tiles: Sequence[dict], progress: Progress) -> np.ndarray:
        """(objects, columns), from what every tile said."""
        rows = np.full((len(self.boxes), len(shape_columns(len(self.along)))), np.nan)
        crossing = defaultdict(list)
        for tile in tiles:
            indices, values = tile["whole"]
            rows[indices] = values.reshape(-1, rows.shape[1])
            for index, piece in tile["pieces"].items():
                crossing[index].append(piece)
        masks = (self._assembled(index, pieces) for index, pieces in crossing.items())
        for done, (index, values) in enumerate(zip(crossing, self._shapes(masks), strict=True)):
            progress(done / len(crossing))
            rows[index] = values
        return rows

    def _assembled(self, index: int, pieces: Sequence[tuple[Region, np.ndarray]]) -> np.ndarray:
        mask = np.zeros(self.boxes[index, 1] - self.boxes[index, 0], bool)
        for place, bits in pieces:
            mask[place] = np.unpackbits(bits, count=mask[place].size).reshape(mask[place].shape)
        return mask

    def _shapes_in(self, region: Region, labels: np.ndarray, ids: np.ndarray) -> dict[str, Any]:
        """The shapes of the objects that are "whole" in a tile, and the "pieces" of the others."""
        low, high = np.array([(side.start, side.stop) for side in region]).T
        boxes = self.boxes[ids - 1]
        seen, small = boxes.clip(low, high), np.ptp(boxes, axis=1).prod(axis=1) <= LARGEST_BOX
        within = (seen == boxes).all(axis=(1, 2))

        def mask(i: np.integer) -> np.ndarray:
            return labels[tuple(map(slice, *(seen[i] - low)))] == ids[i]

        pieces = {
            ids[i] - 1: (tuple(map(slice, *(seen[i] - boxes[i, 0]))), np.packbits(mask(i)))
            for i in np.flatnonzero(small & ~within)
        }
        whole = np.flatnonzero(small & within)
        return {
            "whole": (ids[whole] - 1, np.array([*self._shapes(map(mask, whole))])),
            "pieces": pieces,
        }

    def _shapes(self, masks: Iterable[np.ndarray]) -> Iterator[Sequence[float]]:
        return shapes_of((arrange(mask, GRID, self.along) for mask in masks), self.spacing)


def _commonest(pixels: pd.Series, count: int) -> np.ndarray:
    """Each object's class, from the pixels of each ("id", "class"). One that is all hole has 0."""
    ranked = pixels.groupby(level=["id", "class"]).sum().sort_values(ascending=False, kind="stable")
    best = ranked.index.to_frame(index=False).drop_duplicates("id").set_index("id")["class"]
    return best.reindex(range(1, count + 1), fill_value=0).to_numpy()


def _with_centres(table: pd.DataFrame, scan: Scan) -> pd.DataFrame:
    """Mean indices in the columns "z", "y" and "x" as positions."""
    lengths = table.reindex(columns=list("zyx"), fill_value=0).to_numpy(float) @ to_lengths(scan).T
    for axis in scan.spatial_axes:
        table[axis] = start(scan, axis) + lengths[:, "zyx".index(axis)]
        unit = scan.unit if scan.known_step(axis) else "pixels"
        table = table.rename(columns={axis: heading(f"centre_{axis}", unit)})
    return table
