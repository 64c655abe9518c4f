"""Read an IVUS pullback frame by frame, and find the frames' times and distances."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import dask.array as da
import numpy as np

from ...data import checks
from ...data.block import Block
from ...data.progress import Progress, silent
from ...data.scan import Array, Scan, Spacing, arrange, as_array, as_scan
from ...engine.running import in_parallel
from ...engine.tiles import GRID, NamedArray, Output, Region, Tile, map_regions, map_tiles
from ...measurement.sizes import frame_places, heading, measurable, to_lengths, without_scale
from ...prepare.overlay import grey_tolerance
from ...prepare.source import on_grid
from ..rf.arrays import require_positive

T = TypeVar("T")
SURVEYED_FRAMES = 8
"""How many frames are read to find the catheter."""
BATCH = 64
"""How many frames are in memory at once."""


def as_stored(image: Any, axes: str | None) -> Scan:
    """The image as a `Scan`. A plain 4-D array whose last axis has 3 or 4 values is "zyxc"."""
    if isinstance(image, Scan):
        return image
    image = as_array(image)
    coloured = image.ndim == 4 and image.shape[-1] in (3, 4)
    return as_scan(image, axes or ("zyxc" if coloured else None))


def as_pullback(
    stored: Scan, axes: str | None, spacing: Spacing | None = None, unit: str | None = None
) -> Scan:
    """The scan with the user's axes, spacing and unit.

    Raises `ValueError` unless it is one frame, or frames along only one of z and t.
    """
    scan = as_scan(stored, axes, spacing, unit)
    checks.real_values("image", scan.data.dtype)
    flat = min(scan.size("y"), scan.size("x")) < 2 or 0 in scan.data.shape
    if flat or min(scan.size("t"), scan.size("z")) > 1:
        raise ValueError(
            f"The image has shape {scan.data.shape} ({scan.axes}). Give one IVUS frame (yx), or "
            "one pullback (zyx or tyx)."
        )
    return scan


def align_mask(mask: Any, scan: Scan) -> NamedArray:
    """Align a mask with a pullback. One that is a single picture applies to every frame."""
    dimensions = len(mask.label_axes) if isinstance(mask, Scan) else np.ndim(mask)
    if dimensions == 2 and scan.size("z") > 1:
        axes = "".join(axis for axis in scan.axes if axis in "yx")
        steps = tuple(scan.known_step(axis) for axis in axes)
        unit = scan.unit if any(steps) else None
        scan = Scan(arrange(scan.data, scan.axes, axes), axes, spacing=steps, unit=unit)
    return on_grid("mask", mask, scan)


def frame_axis(scan: Scan) -> str:
    """The axis, "z" or "t", that a pullback's frames lie along."""
    return "z" if "z" in scan.axes and scan.size("t") == 1 else "t"


def plane_of(scan: Scan) -> Scan:
    """The scan whose spacing measures a frame. It is in pixels unless both y and x have a scale."""
    return measurable(scan) if scan.pixel_size("yx") else without_scale(scan)


def frame_positions(
    scan: Scan,
    frame_spacing: float | None = None,
    frame_rate: float | None = None,
    pullback_speed: float | None = None,
) -> dict[str, np.ndarray]:
    """Each frame's time and distance along the pullback, as far as they are known.

    Parameters
    ----------
    scan : Scan
    frame_spacing, frame_rate, pullback_speed : float, optional
        In the scan's unit, in frames a second and in mm a second. They override the scan's own.

    Returns
    -------
    dict of str to ndarray of shape (frames,)
        By column heading, such as "time_s" and "distance_mm".
    """
    given: dict[str, Any] = {
        "frame_spacing": frame_spacing,
        "frame_rate": frame_rate,
        "pullback_speed": pullback_speed,
    }
    require_positive(**{name: value for name, value in given.items() if value is not None})
    if frame_spacing and pullback_speed:
        raise ValueError("Give frame_spacing or pullback_speed, and not both.")
    scan, along = measurable(scan), frame_axis(scan)
    frames = np.arange(scan.size(along))
    places = frame_places(scan) if along == "t" else {}
    if frame_rate:
        stored, places["time_s"] = places.get("time_s"), frames / frame_rate
        if "distance_mm" in places and stored is not None and len(frames) > 1:
            # The file's distances are its speed times the times that were just overruled.
            places["distance_mm"] = places["distance_mm"] * (places["time_s"][-1] / np.ptp(stored))
    distance = None
    if pullback_speed:
        if "time_s" not in places:
            raise ValueError("A pullback's speed gives distances only with its frame rate.")
        distance = {"distance_mm": (places["time_s"] - places["time_s"][0]) * pullback_speed}
    elif frame_spacing or (along == "z" and scan.known_step("z")):
        step = frame_spacing or to_lengths(scan)[0, 0]
        distance = {heading("distance", scan.unit): frames * step}
    if distance is not None:
        places.pop("distance_mm", None)
    return dict(sorted(places.items(), reverse=True)) | (distance or {})


@dataclass(frozen=True, eq=False)
class Frames:
    """Reads a pullback's frames as grey images, and applies a function to each.

    Attributes
    ----------
    scan : Scan
    mask : NamedArray or None
        Non-zero where pixels may be used.
    strokes : NamedArray or None
        Painted corrections.
    tint : float or None
        A pixel whose red, green and blue differ by more than this is an overlay, and is left out.
    """

    scan: Scan
    mask: NamedArray | None = None
    strokes: NamedArray | None = None
    tint: float | None = None

    @property
    def count(self) -> int:
        return self.scan.size(frame_axis(self.scan))

    @property
    def shape(self) -> tuple[int, int, int]:
        """The number of frames, rows and columns."""
        return self.count, self.scan.size("y"), self.scan.size("x")

    @property
    def surveyed(self) -> list[int]:
        """The indices of a few frames that are evenly spread along the pullback."""
        return np.unique(
            np.linspace(0, self.count - 1, SURVEYED_FRAMES).round().astype(int)
        ).tolist()

    def without_overlay(self) -> Self:
        """A reader that leaves out coloured pixels, if the scan is grey stored as RGB."""
        if self.scan.size("c") not in (3, 4):
            return self
        stored = map_regions(_thinned, [self._image], self.regions(self.surveyed))
        values = np.nan_to_num(np.stack(stored, axis=1))[:, :, None]
        sample = Block(values, np.ones(values.shape[1:], bool), np.ones(3))
        return replace(self, tint=grey_tolerance(sample))

    def mean(self) -> np.ndarray:
        """The mean (y, x) of the `surveyed` frames, without the mask. It is NaN where all are."""
        greys = replace(self, mask=None).read(_grey_only, self.surveyed)
        return np.ma.masked_invalid(greys).mean(axis=0).filled(np.nan)

    def read(
        self,
        function: Callable[[np.ndarray, np.ndarray | None], T],
        frames: Sequence[int],
        progress: Progress = silent,
    ) -> list[T]:
        """List ``function(grey, strokes)`` for each of the `frames`.

        `grey` is float32 (y, x), with NaN where pixels are left out. `strokes` is (y, x) or None.
        """
        extras = {"mask": self.mask, "strokes": self.strokes}
        given = {name: named for name, named in extras.items() if named is not None}
        call = partial(_call_on_grey, function, self.scan.nodata, self.tint, list(given))
        inputs, regions = [self._image, *given.values()], self.regions(frames)
        if self.scan.lazy:
            return map_regions(call, inputs, regions, progress)
        return in_parallel(lambda region: map_regions(call, inputs, [region])[0], regions, progress)

    def draw(
        self, function: Callable[..., np.ndarray], output: Output, lazy: bool, *, from_grey: bool
    ) -> Array:
        """Assemble a map on the scan's grid from ``function(frame)``, which gives (..., y, x).

        With `from_grey`, the function also gets the grey frame, as in `read`. The map is 0 outside
        the mask. It is lazy if `lazy` is true, or if an array that it reads is.
        """
        chunks = da.core.normalize_chunks((1, 1, -1, -1), [self.scan.size(axis) for axis in GRID])
        mask = self.mask or NamedArray(np.ones(self.shape[1:], bool), "yx")
        if lazy and isinstance(mask.array, np.ndarray):
            mask = NamedArray(da.from_array(mask.array, name=False), mask.axes)
        to_grey = partial(_call_on_grey, _grey_only, self.scan.nodata, self.tint, ["mask"])
        draw = partial(_draw_tile, function, to_grey, GRID.index(frame_axis(self.scan)))
        inputs = [mask, self._image] if from_grey else [mask]
        return map_tiles(draw, inputs, chunks, (0, 0, 0), output)

    @property
    def _image(self) -> NamedArray:
        return NamedArray(self.scan.data, self.scan.axes)

    def regions(self, frames: Sequence[int]) -> list[Region]:
        """The box along t, z, y and x of each of the `frames`."""
        along, whole = frame_axis(self.scan), {a: slice(0, self.scan.size(a)) for a in "tzyx"}
        return [
            tuple((whole | {along: slice(frame, frame + 1)}).values()) for frame in map(int, frames)
        ]


def _draw_tile(
    function: Callable[..., np.ndarray],
    to_grey: Callable[..., np.ndarray],
    along: int,
    tile: Tile,
    mask: np.ndarray,
    raw: np.ndarray | None = None,
) -> np.ndarray:
    """The one frame in a `tile` of `Frames.draw`. `along` indexes the frames' axis in tzyx."""
    greys = [] if raw is None else [to_grey(tile.region, raw, mask)]
    return function(tile.region[along].start, *greys)[..., None, None, :, :] * (mask != 0)


def _thinned(region: Region, raw: np.ndarray) -> np.ndarray:
    """A strided float32 copy (3, y, x) of one colour frame, up to 256 pixels a side."""
    step = 1 + max(raw.shape[-2:]) // 256
    return raw[:3, 0, 0, ::step, ::step].astype(np.float32)


def _grey_only(grey: np.ndarray, strokes: np.ndarray | None) -> np.ndarray:
    return grey


def _call_on_grey(
    function: Callable[[np.ndarray, np.ndarray | None], T],
    nodata: float | None,
    tint: float | None,
    names: list[str],
    region: Region,
    raw: np.ndarray,
    *extras: np.ndarray,
) -> T:
    """Convert one `raw` frame to grey, and call `function` as `Frames.read` describes.

    `names` says which of "mask" and "strokes" each of the `extras` is.
    """
    stored = raw.reshape(-1, *raw.shape[-2:])[:3]
    colours = np.array(stored, np.float32, order="C")
    unknown = ~np.isfinite(colours).all(axis=0)
    colours[:, unknown] = 0
    if nodata is not None:
        unknown |= (stored == nodata).any(axis=0)
    if tint is not None:
        unknown |= np.ptp(colours, axis=0) > tint
    planes = {name: extra[0, 0] for name, extra in zip(names, extras, strict=True)}
    if "mask" in planes:
        unknown |= planes["mask"] == 0
    grey = colours.mean(axis=0)
    grey[unknown] = np.nan
    return function(grey, planes.get("strokes"))
