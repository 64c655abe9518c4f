"""`find_cells`: whole cells, grown from their nuclei."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd

from ...data import checks
from ...data.decision import Decision
from ...data.progress import Progress, part
from ...data.result import Result
from ...data.scan import Array, Scan, as_array
from ...engine.label_cache import cached
from ...engine.tiles import Chunks, NamedArray, Output, Tile, map_regions, map_tiles
from ...measurement.labelled import LabelImage
from ...measurement.wording import split_heading
from ..api import find_objects
from ..masks import EXCLUDED
from ..result import Objects
from ..tally import frames_of
from ..tiling import tile_chunks
from .channels import as_floats, channel_of, grid_shape, is_channel, relative_steps
from .compartments import compartment_table, row_index
from .growth import NOISE_SIGMAS, StainGrowth, grow_ring, grow_tile, typical_levels

STAINS = ("auto", "cytoplasm", "membrane")
MAX_HALO_2D = 512
"""In pixels of the finest axis: the most that is read around a tile, so that memory is bounded."""
MAX_HALO_3D = 64
"""The same for a volume."""
BACKGROUND_RADII = 4
"""In nuclear radii: how far around a cell its local background is read."""
SAMPLED_TILES = 4
"""The number of tiles in which the stain's brightness is estimated."""


@dataclass(frozen=True)
class CellOptions:
    """How cells are grown, apart from the stain's image. `find_cells` describes each field."""

    width: float | None = None
    stain: str = "auto"

    def __post_init__(self) -> None:
        checks.choice("stain", self.stain, STAINS)
        if self.width is not None:
            if not 0 < checks.number("width", self.width, 0, np.inf) < np.inf:
                raise ValueError(f"width={self.width!r} must be a length above 0.")
            object.__setattr__(self, "width", float(self.width))

    def require_one_method(self, cytoplasm: Any) -> None:
        """Raise a `ValueError` unless there is either a stain or a width."""
        if (cytoplasm is None) == (self.width is None):
            raise ValueError(
                "Cells need either the channel of a cytoplasm or membrane stain, or the width of "
                "a ring, and not both."
            )


def find_cells(
    nuclei: Any,
    cytoplasm: Any = None,
    *,
    width: float | None = None,
    stain: str = CellOptions.stain,
    image: Any = None,
    mask: Any = None,
    progress: Progress | None = None,
) -> Objects:
    """Grow each nucleus into a cell, and measure every channel in its nucleus and cytoplasm.

    docs/cells.md lists the table's columns, and describes the method.

    Parameters
    ----------
    nuclei : Objects, Scan or array
        From `find_objects`, or labels in which each ID is one nucleus.
    cytoplasm : array, Scan, int or str, optional
        The image of a cytoplasm or membrane stain, or that channel's index or name in `image`.
    width : float, optional
        In place of a stain: the width of a ring around each nucleus, in the scan's unit.
    stain : {"auto", "cytoplasm", "membrane"}, default "auto"
        What the stain marks. "auto" takes one that is dark next to the nuclei for a membrane.
    image : array or Scan, optional
        What to measure. By default it is the nuclei's image, unless that has a single channel and
        `cytoplasm` is an image, which is then measured.
    mask : array or Scan, optional
        Non-zero where cells may grow.
    progress : callable, optional
        Called with the share done. Raise an exception in it to cancel.

    Returns
    -------
    Objects
        A cell has its nucleus's ID, and includes it. The labels are lazy if an input is.

    References
    ----------
    .. [1] T. R. Jones, A. Carpenter and P. Golland, "Voronoi-based segmentation of cells on image
           manifolds", Computer Vision for Biomedical Image Applications, 535-543, 2005.

    Examples
    --------
    >>> distance = np.hypot(*np.mgrid[-30:31, -30:31])
    >>> stain = 100.0 * (distance < 20) + 200 * (distance < 8)
    >>> cells = find_cells(distance < 8, stain)
    >>> cells.table[["nucleus_intensity_mean", "background_intensity"]].values.tolist()
    [[300.0, 0.0]]
    """
    options = CellOptions(width, stain)
    options.require_one_method(cytoplasm)
    nuclei = as_objects(nuclei)
    if image is None and has_intensities(nuclei):
        is_single = nuclei.scan.size("c") == 1
        image = None if is_single and _is_image(cytoplasm) else nuclei.scan
    if image is None and _is_image(cytoplasm):
        image = cytoplasm
    labelled = labelled_image(nuclei, image)
    scan, seeds = labelled.scan, labelled.labels
    values = _stain_values(nuclei, labelled, cytoplasm, mask)

    steps, finest = relative_steps(scan)
    radius = _typical_radius(nuclei.table, scan, steps)
    growth = StainGrowth(steps, radius)
    reach = growth.reach if options.width is None else options.width / finest
    if reach < 1:
        raise ValueError(
            f"A ring of width {width:g} is thinner than a pixel, which measures {finest:.3g}"
            f"{' ' + scan.unit if scan.unit else ''}. Give a greater width."
        )
    largest = MAX_HALO_2D if scan.size("z") == 1 else MAX_HALO_3D
    halo = np.ceil((min(reach, largest) if width is None else reach) / steps).astype(int).tolist()
    chunks = tile_chunks(grid_shape(scan), halo)
    decisions = {"class_id": nuclei.chosen["class_id"]}
    if width is None:
        tiles = _sampled_tiles(nuclei.table, scan, chunks)
        samples = map_regions(growth.sample, [seeds, values], tiles, part(progress, 0, 0.15))
        grow, decisions["stain"] = _stain_method(growth, samples, stain)
    else:
        grow = partial(grow_ring, steps, reach)
    inputs = [seeds, values]
    if nuclei.unfiltered is not None:
        inputs.append(labelled.other(nuclei.scan.with_labels(nuclei.unfiltered), "nuclei"))
    output = Output(seeds.axes, seeds.array.dtype)
    growing = part(progress, 0.15, 0.5)
    labels = map_tiles(partial(grow_tile, grow), inputs, chunks, halo, output, growing)
    labels = cached(labels, scan, growing)

    cells = find_objects(
        scan.with_labels(labels),
        image=scan if labelled.has_image else None,
        numbered=True,
        shapes="solidity" in nuclei.table,
        progress=part(progress, 0.5, 0.8),
    )
    margin = np.ceil(min(BACKGROUND_RADII * radius, largest) / steps).astype(int).tolist()
    both = [NamedArray(labels, seeds.axes), seeds]
    measuring = part(progress, 0.8, 1)
    parts = compartment_table(cells.table, both, scan, labelled.has_image, margin, measuring)
    if width is not None:  # What lies around a ring is mostly the rest of the cytoplasm.
        parts = parts.drop(columns=[name for name in parts if name.startswith("corrected_ratio")])
    parts["method"] = pd.Series(
        decisions["stain"].value if width is None else "ring", parts.index, str
    )
    table = _with_columns_of_nuclei(pd.concat([cells.table, parts], axis=1), nuclei.table)
    settings = {**cells.settings, "width": options.width, "stain": stain}
    return replace(
        cells,
        table=table,
        analysed=nuclei.analysed,
        settings=settings,
        chosen=decisions,
        sources=nuclei.sources,
        table_inputs=None,
    )


def as_objects(given: Any) -> Objects:
    """Return `Objects` as they are, and take the IDs of any other labels for objects."""
    if isinstance(given, Objects):
        return given
    if isinstance(given, Result) or _dtype(given).kind == "b":
        return find_objects(given)
    return find_objects(given, numbered=True)


def has_intensities(objects: Objects) -> bool:
    """Whether the objects' `scan` is an image, and not merely their labels."""
    return any(str(name).startswith("intensity_mean") for name in objects.table)


def labelled_image(objects: Objects, image: Any) -> LabelImage:
    """The objects' labels with an image, which takes their scale if it has none of its own."""
    labels = objects.scan.with_labels(objects.labels)
    if isinstance(image, Scan) and image.unit is None and image.label_shape == labels.label_shape:
        geometry = {name: getattr(labels, name) for name in ("spacing", "unit", "origin", "affine")}
        is_unscaled = set(image.spacing) <= {1, None} and image.label_axes == labels.axes
        image = replace(image, **geometry) if is_unscaled else image
    return LabelImage.of(labels, image)


def _dtype(labels: Any) -> np.dtype:
    return (labels.data if isinstance(labels, Scan) else as_array(labels)).dtype


def _is_image(cytoplasm: Any) -> bool:
    return cytoplasm is not None and not is_channel(cytoplasm)


def _stain_values(nuclei: Objects, labelled: LabelImage, cytoplasm: Any, mask: Any) -> NamedArray:
    """The stain as floats, which are NaN where no cell may grow. A ring has zeros for a stain."""
    scan, axes = labelled.scan, labelled.labels.axes
    nodata = cytoplasm.nodata if isinstance(cytoplasm, Scan) else scan.nodata
    if _is_image(cytoplasm):
        stain = labelled.other(cytoplasm, "cytoplasm stain")
    elif cytoplasm is not None and not labelled.has_image:
        raise ValueError(f"There is no image to take channel {cytoplasm!r} from. Give image=.")
    else:
        stain = NamedArray(channel_of(scan, cytoplasm or 0, "cytoplasm"), axes)
    chunks = tile_chunks(grid_shape(scan))
    if cytoplasm is not None and nuclei.table_inputs is not None:
        inputs = [stain, nuclei.table_inputs.mask]
        blanked = partial(_without_padding, nodata)
        stain = NamedArray(map_tiles(blanked, inputs, chunks, (0, 0, 0), Output(axes)), axes)
    inputs = [stain] if mask is None else [stain, labelled.other(mask, "mask")]
    floats: Array = map_tiles(partial(_masked, nodata), inputs, chunks, (0, 0, 0), Output(axes))
    return NamedArray(floats, axes)


def _without_padding(
    nodata: float | None, tile: Tile, stain: np.ndarray, analysed: np.ndarray
) -> np.ndarray:
    """The stain, with NaN where it is black and was left out. That is not its background."""
    return np.where((analysed == EXCLUDED) & (stain == 0), np.nan, as_floats(stain, nodata))


def _masked(
    nodata: float | None, tile: Tile, stain: np.ndarray, mask: np.ndarray | None = None
) -> np.ndarray:
    floats = as_floats(stain, nodata)
    return floats if mask is None else np.where(mask != 0, floats, np.nan)


def _typical_radius(nuclei: pd.DataFrame, scan: Scan, steps: np.ndarray) -> float:
    """The radius of a disc or ball of the median size, in pixels of the finest axis."""
    size = nuclei["pixels"].median() * steps.prod() if len(nuclei) else 1.0
    radius = np.sqrt(size / np.pi) if scan.size("z") == 1 else np.cbrt(size * 3 / (4 * np.pi))
    return max(float(radius), 1.0)


def _sampled_tiles(nuclei: pd.DataFrame, scan: Scan, chunks: Chunks) -> list[tuple[slice, ...]]:
    """One frame each of a few tiles, which hold nuclei that are spread evenly through the table."""
    rows = nuclei.iloc[np.linspace(0, len(nuclei) - 1, min(SAMPLED_TILES, len(nuclei))).astype(int)]
    corners = np.zeros((len(rows), 3), int)
    for i, axis in enumerate(scan.spatial_axes):
        corners[:, "zyx".index(axis)] = rows[f"bbox-{i}"]
    boxes = da.core.slices_from_chunks(chunks[1:])
    tiles = {
        (frame, number): (slice(frame, frame + 1), *box)
        for frame, corner in zip(frames_of(rows).tolist(), corners, strict=True)
        for number, box in enumerate(boxes)
        if all(side.start <= at < side.stop for side, at in zip(box, corner, strict=True))
    }
    return list(tiles.values())


def _stain_method(
    growth: StainGrowth, samples: list[np.ndarray], stain: str
) -> tuple[Callable, Decision]:
    """Return the function that grows one frame, and the decision of what the stain marks."""
    levels = typical_levels(samples)
    if stain != "auto":
        decision = Decision.given("stain", stain)
    elif levels.is_membrane:
        evidence = "The stain is dark next to the nuclei, so it is taken to mark the membrane."
        decision = Decision("membrane", evidence, "stain")
    elif samples and levels.rim <= NOISE_SIGMAS * levels.noise:
        evidence = "The stain is no brighter around the nuclei than the noise. Check its channel."
        decision = Decision("cytoplasm", evidence, "stain")
    else:
        decision = Decision("cytoplasm", "The stain is taken to fill the cytoplasm.", "stain")
    method = growth.within_membrane if decision.value == "membrane" else growth.over_cytoplasm
    return partial(method, levels), decision


def _with_columns_of_nuclei(cells: pd.DataFrame, nuclei: pd.DataFrame) -> pd.DataFrame:
    """Add the nuclei's class, and those of their columns that were not measured for the cells."""
    rows = nuclei.iloc[row_index(nuclei).get_indexer(row_index(cells))].reset_index(drop=True)
    quantities = {split_heading(name)[0] for name in cells} - {"class_id", "edited"}
    inherited = (
        name
        for name in rows
        if split_heading(name)[0] not in quantities
        and name.partition("_")[0] not in ("intensity", "mean", "std", "posterior")
    )
    return cells.assign(**{name: rows[name] for name in inherited})
