"""`find_spots`: small bright spots, such as foci, vesicles or single transcripts."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...data import checks
from ...data.progress import Progress, part
from ...data.scan import Spacing, as_scan
from ...engine.label_cache import cached
from ...engine.tiles import NamedArray, Output, Tile, map_tiles
from ...measurement.labelled import LabelImage
from ..api import find_objects
from ..result import Objects
from ..tiling import tile_chunks
from .channels import (
    as_floats,
    channel_of,
    checked_channel,
    grid_shape,
    list_by_tile,
    relative_steps,
    smoothed,
)
from .spot_detection import Peaks, SpotDetector

DEFAULT_SIGMAS = 2 ** np.arange(0, 2.5, 0.5)
"""In pixels: the scales for spots from about 2 to 9 pixels across."""
RELATIVE_SIGMAS = 2 ** np.arange(-0.5, 1.5, 0.5)
"""The scales as multiples of that of a given diameter."""
SIGMAS_ACROSS = 8**0.5
"""A disc's diameter, in the sigma at which its Laplacian is greatest."""
MAX_DIAMETER = 64
"""In pixels. Anything larger is no spot, and would need too wide a halo."""
HALO_SIGMAS = 5
"""In sigmas of the largest scale: how far around a tile the image is read."""
OUTLINE_SIGMAS = 2.0
"""In its own sigmas: how far from its peak a spot may reach."""


@dataclass(frozen=True)
class SpotOptions:
    """How spots are found. `find_spots` describes each field."""

    channel: int | str | None = None
    diameter: float | None = None
    threshold: float = 5.0

    def __post_init__(self) -> None:
        if self.channel is not None:
            object.__setattr__(self, "channel", checked_channel("channel", self.channel))
        for name in ("diameter", "threshold"):
            if (value := getattr(self, name)) is not None or name == "threshold":
                if not 0 < checks.number(name, value, 0, np.inf) < np.inf:
                    raise ValueError(f"{name}={value!r} must be a number above 0.")
                object.__setattr__(self, name, float(value))


def find_spots(
    image: Any,
    channel: int | str | None = None,
    *,
    diameter: float | None = None,
    threshold: float = SpotOptions.threshold,
    mask: Any = None,
    axes: str | None = None,
    spacing: Spacing | None = None,
    unit: str | None = None,
    progress: Progress | None = None,
) -> Objects:
    """Find and measure the small bright spots in one channel.

    A spot must stand out from the noise and texture around it, so one threshold serves bright and
    dim cells, and a channel without spots has none. docs/cells.md describes the method.

    Parameters
    ----------
    image : Scan or array
        A lazy one gives lazy labels.
    channel : int or str, optional
        Its index or name. It is needed if there are several. All of them are measured.
    diameter : float, optional
        A typical spot's, in the scan's unit. By default spots are 2 to 9 pixels across.
    threshold : float, default 5
        The least signal-to-noise ratio.
    mask : array or Scan, optional
        Non-zero where to look.
    axes, spacing, unit, progress
        As in `segment`.

    Returns
    -------
    Objects
        A spot is the pixels above half of its height. The table adds each spot's "contrast" over
        its "background", and its "signal_to_noise".

    References
    ----------
    .. [1] T. Lindeberg, "Feature detection with automatic scale selection", International Journal
           of Computer Vision 30(2), 79-116, 1998.

    Examples
    --------
    >>> y, x = np.mgrid[:40, :60]
    >>> spot = 50 * np.exp(-((y - 20) ** 2 + (x - 25) ** 2) / 4)
    >>> photons = np.random.default_rng(0).poisson(20 + x + spot)
    >>> find_spots(photons).table[["centre_y", "centre_x"]].round().values.tolist()
    [[20.0, 25.0]]
    """
    options = SpotOptions(channel, diameter, threshold)
    scan = as_scan(image, axes, spacing, unit)
    checks.real_values("image", scan.data.dtype)
    if channel is None and scan.size("c") > 1:
        raise ValueError(f"The image has {scan.size('c')} channels. Choose that of the spots.")
    values = NamedArray(channel_of(scan, options.channel or 0, "spots"), scan.label_axes)
    inputs = [values]
    if mask is not None:
        inputs.append(LabelImage.of(scan.with_labels(values.array)).other(mask, "mask"))
    steps, finest = relative_steps(scan)
    sigmas = DEFAULT_SIGMAS
    if options.diameter is not None:
        if not 1 <= (pixels := options.diameter / finest) <= MAX_DIAMETER:
            raise ValueError(
                f"Spots of diameter {diameter:g} would be {pixels:.3g} pixels across, and must be "
                f"from 1 to {MAX_DIAMETER}. Check the diameter and the image's scale."
            )
        sigmas = max(pixels / SIGMAS_ACROSS, 1) * RELATIVE_SIGMAS
    least_noise = float(scan.data.dtype.kind != "f")
    detector = SpotDetector(steps, sigmas, options.threshold, least_noise)

    reach = detector.widths(sigmas[-1]) * HALO_SIGMAS
    halo = np.ceil(reach).astype(int).tolist()
    chunks = tile_chunks(grid_shape(scan), halo)
    detect = partial(_detect, detector, scan.nodata)
    peaks = pd.concat(list_by_tile(detect, inputs, chunks, halo, part(progress, 0, 0.7)))
    peaks = peaks.sort_values(list("tzyx"), ignore_index=True)

    output = Output(values.axes, np.min_scalar_type(len(peaks)))
    outline = partial(_outline, detector, scan.nodata, peaks)
    outlining = part(progress, 0.7, 0.8)
    labels = cached(map_tiles(outline, inputs, chunks, halo, output, outlining), scan, outlining)
    spots = find_objects(
        scan.with_labels(labels),
        image=scan,
        numbered=True,
        shapes=False,
        progress=part(progress, 0.8, 1),
    )
    table = pd.concat([spots.table, peaks[["background", "contrast", "signal_to_noise"]]], axis=1)
    settings = {**spots.settings, **vars(options)}
    chosen = {"class_id": spots.chosen["class_id"]}
    return replace(
        spots, table=table, settings=settings, chosen=chosen, sources=[], table_inputs=None
    )


def _detect(
    detector: SpotDetector,
    nodata: float | None,
    tile: Tile,
    values: np.ndarray,
    mask: np.ndarray | None = None,
) -> pd.DataFrame:
    """The peaks in one tile, with their indices in the whole scan."""
    frames = [detector(frame) for frame in as_floats(values, nodata)]
    peaks = Peaks(*map(np.concatenate, zip(*frames, strict=True)))
    times = np.repeat(np.arange(len(frames)), [len(frame.sigmas) for frame in frames])
    places = np.column_stack([times, peaks.positions])
    low, high = np.array([(side.start, side.stop) for side in tile.keep]).T
    kept = ((places >= low) & (places < high)).all(axis=1)
    if mask is not None:
        kept &= mask[tuple(places.T)] != 0
    table = pd.DataFrame(places + [side.start for side in tile.region], columns=list("tzyx"))
    columns = zip(("sigma", "background", "contrast", "signal_to_noise"), peaks[1:], strict=True)
    return table.assign(**{name: column.astype(float) for name, column in columns})[kept]


def _outline(
    detector: SpotDetector,
    nodata: float | None,
    peaks: pd.DataFrame,
    tile: Tile,
    values: np.ndarray,
    mask: np.ndarray | None = None,
) -> np.ndarray:
    """Label the pixels of one tile that are above half the height of the nearest of the `peaks`."""
    places = peaks[list("tzyx")].to_numpy(int) - [side.start for side in tile.region]
    rows = np.flatnonzero(((places >= 0) & (places < values.shape)).all(axis=1))
    if not len(rows):
        return tile.crop(np.zeros(values.shape, np.uint8))
    sigmas, halves = peaks["sigma"].to_numpy(), peaks["background"] + peaks["contrast"] / 2
    blur = detector.widths(detector.sigmas[0]) * [0, 0.5, 0.5]
    levels = np.stack([smoothed(frame, blur) for frame in as_floats(values, nodata)])
    labels, nearest = np.zeros(values.shape, np.int64), np.full(values.shape, np.inf, np.float32)
    for row, half in zip(rows, halves.to_numpy()[rows], strict=True):
        (t, *centre), widths = places[row], detector.widths(sigmas[row])
        radii = (OUTLINE_SIGMAS * widths).astype(int)
        ends = np.minimum(centre + radii + 1, values.shape[1:])
        box = tuple(map(slice, np.maximum(centre - radii, 0), ends))
        offsets = zip(np.ogrid[box], centre, widths, strict=True)
        distance = np.sqrt(sum(((index - at) / width) ** 2 for index, at, width in offsets))
        claimed = ((levels[t][box] >= half) & (distance <= OUTLINE_SIGMAS)) | (distance == 0)
        claimed &= distance < nearest[t][box]
        labels[t][box][claimed], nearest[t][box][claimed] = row + 1, distance[claimed]
    return tile.crop(labels if mask is None else labels * (mask != 0))
