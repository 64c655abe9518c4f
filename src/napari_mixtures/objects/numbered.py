"""Label images in which each ID is one object, as Cellpose, StarDist or a person makes them."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import dask.array as da
import numpy as np
import pandas as pd
from scipy import ndimage

from ..data.progress import Progress
from ..data.scan import Array
from ..engine.tiles import Chunks, NamedArray, Output, Region, Tile, map_regions, map_tiles
from ..measurement.labelled import class_ids
from .components import ConnectedComponents, TiledMask

MAX_CLASSES = 32
"""A frame with more IDs than this holds objects. A segmentation has far fewer classes."""
CONNECTED_SHARE = 0.8
"""The share of an ID's pixels that must be connected, and the share of IDs for which they must be.
It is below 1 because an object that is drawn over another can cut off some of its pixels."""


@dataclass(frozen=True, eq=False)
class LabelRegions:
    """The N regions of a label image: one for each non-zero ID in each frame, in that order.

    Attributes
    ----------
    ids : (N,) ndarray
    sizes : (N,) ndarray
        In pixels.
    boxes : (N, 2, 4) ndarray
        The first index, and one past the last, along t, z, y and x.
    """

    ids: np.ndarray
    sizes: np.ndarray
    boxes: np.ndarray

    @classmethod
    def of(cls, labels: NamedArray, chunks: Chunks, progress: Progress) -> Self:
        """Find the regions in one pass. `chunks` are the tiles' lengths along t, z, y and x."""
        regions = da.core.slices_from_chunks(chunks)
        rows = np.vstack(map_regions(_tile_regions, [labels], regions, progress))
        groups = pd.DataFrame(rows[:, 2:]).groupby([rows[:, 2], rows[:, 0]])
        boxes = np.stack([groups.min().to_numpy()[:, :4], groups.max().to_numpy()[:, 4:]], 1)
        sizes = np.bincount(groups.ngroup().to_numpy(int), rows[:, 1])
        return cls(groups.size().index.get_level_values(1).to_numpy(np.int64), sizes, boxes)

    @property
    def frames(self) -> np.ndarray:
        """(N,) Each region's frame."""
        return self.boxes[:, 0, 0]


def are_objects(
    regions: LabelRegions, labels: NamedArray, chunks: Chunks, progress: Progress
) -> bool:
    """Return whether the IDs of an unnamed label image number objects, and are not classes.

    They do if a frame has very many. A few do if they lie on a background of 0, and each is one
    connected piece, where a class is many.
    """
    if np.bincount(regions.frames).max(initial=0) > MAX_CLASSES:
        return True
    # One or two pixels are often connected by chance.
    if np.bincount(regions.frames[regions.sizes > 2]).max(initial=0) < 2:
        return False
    unlabelled = np.prod([sum(lengths) for lengths in chunks]) - regions.sizes.sum()
    if unlabelled <= regions.sizes[regions.ids == regions.ids.min()].sum():
        return False
    pieces = ConnectedComponents.of(TiledMask([labels], chunks, function=_by_frame), progress)
    # If every ID is one piece, the k-th largest piece is as large as the k-th largest region.
    largest = np.sort(pieces.sizes)[-len(regions.sizes) :]
    return bool(np.mean(largest >= CONNECTED_SHARE * np.sort(regions.sizes)) >= CONNECTED_SHARE)


def map_ids(
    labels: NamedArray, chunks: Chunks, frames: np.ndarray, ids: np.ndarray, values: np.ndarray
) -> Array:
    """Return an image with `values[i]` wherever frame `frames[i]` has the label `ids[i]`.

    The three arrays are (N,), and sorted by frame. Other pixels are 0. The image is lazy if the
    labels are, and has the smallest unsigned type that holds the values.
    """
    values = values.astype(np.min_scalar_type(values.max(initial=0)))
    function = partial(_map_tile, frames, ids, values)
    return map_tiles(function, [labels], chunks, (0, 0, 0), Output(labels.axes, values.dtype))


def _encode(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `codes` of the labels' shape and `ids`, such that `ids[codes]` equals the labels."""
    codes, ids = pd.factorize(class_ids(labels).astype(np.int64).ravel())
    return codes.reshape(labels.shape), ids


def _tile_regions(region: Region, labels: np.ndarray) -> np.ndarray:
    """Return (N, 10): each region's ID, size, first index and end, within one tile."""
    rows = []
    for t, frame in enumerate(labels):
        codes, ids = _encode(frame[None])
        corner = np.add([side.start for side in region], (t, 0, 0, 0))
        boxes = [
            [(side.start, side.stop) for side in box] for box in ndimage.find_objects(codes + 1)
        ]
        starts, stops = np.moveaxis(np.array(boxes), -1, 0) + corner
        rows.append(np.column_stack([ids, np.bincount(codes.ravel()), starts, stops])[ids > 0])
    return np.vstack(rows)


def _by_frame(tile: Tile, labels: np.ndarray) -> np.ndarray:
    """Recode labels (T, Z, Y, X) so that no two frames share a non-zero value."""
    codes, ids = _encode(labels)
    offsets = 1 + len(ids) * np.arange(len(labels))
    return (codes + offsets[:, None, None, None]) * (ids > 0)[codes]


def _map_tile(
    frames: np.ndarray, ids: np.ndarray, values: np.ndarray, tile: Tile, labels: np.ndarray
) -> np.ndarray:
    mapped = np.empty(labels.shape, values.dtype)
    for t, frame in enumerate(labels):
        rows = slice(*np.searchsorted(frames, tile.region[0].start + t + np.arange(2)))
        codes, present = _encode(frame)
        # An ID that is not listed gets the index -1, and so the appended 0.
        mapped[t] = np.append(values[rows], values.dtype.type(0))[
            pd.Index(ids[rows]).get_indexer(present)
        ][codes]
    return mapped
