"""A pullback, read frame by frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...data import checks
from ...data.scan import Scan, as_array, as_scan
from ...engine.tiles import Named, Region, over_regions
from ...measurement.sizes import frame_places, heading, in_pixels, measurable, to_lengths
from .limits import stroke_limits
from .rays import Rays


def as_stored(image: Any, axes: str | None) -> Scan:
    """The image as a scan. A plain array of four axes that ends in colours is a pullback."""
    if isinstance(image, Scan):
        return image
    image = as_array(image)
    coloured = image.ndim == 4 and image.shape[-1] in (3, 4)
    return as_scan(image, axes or ("zyxc" if coloured else None))


def as_pullback(scan: Scan, frame_spacing: float | None) -> tuple[Scan, dict[str, np.ndarray]]:
    """The scan with its frames along t, and what is known of their times and distances, by heading.

    It is in plain pixels unless both their height and their width are known.
    """
    checks.real_values("image", scan.data.dtype)
    flat = min(scan.size("y"), scan.size("x")) < 2 or 0 in scan.data.shape
    if flat or min(scan.size("t"), scan.size("z")) > 1:
        raise ValueError(
            f"The image has shape {scan.data.shape} ({scan.axes}). Give one IVUS frame (yx), or "
            "one pullback (zyx or tyx)."
        )
    scan = measurable(scan)
    step = frame_spacing
    if "z" in scan.axes and scan.size("t") == 1:
        if step is None and scan.known_step("z"):
            step = to_lengths(scan)[0, 0]
        scan = as_scan(scan, scan.axes.translate(str.maketrans("tz", "zt")))
    places = frame_places(scan)
    if step is not None:
        places.pop("distance_mm", None)
        places[heading("distance", scan.unit)] = np.arange(scan.size("t")) * step
    return scan if scan.pixel_size("yx") else in_pixels(scan), places


@dataclass(frozen=True, eq=False)
class Frames:
    """Reads whole frames, and keeps only something small of each."""

    scan: Scan
    mask: Named | None
    strokes: Named | None

    def mean(self, frames: Sequence[int]) -> np.ndarray:
        greys = self._read(partial(_grey, self.scan.nodata), frames, [])
        return np.ma.masked_invalid(greys).mean(axis=0).filled(np.nan)

    def unwrapped(self, rays: Rays, frames: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The grey levels (frames, rays, samples), and the limits that the strokes set."""
        extras = {"mask": self.mask, "strokes": self.strokes}
        given = {name: named for name, named in extras.items() if named is not None}
        function = partial(_unwrap, self.scan.nodata, rays, list(given))
        grey, limits = zip(*self._read(function, frames, list(given.values())), strict=True)
        return np.array(grey), np.array(limits)

    def _read(self, function: Any, frames: Sequence[int], extras: list[Named]) -> list[Any]:
        plane = [slice(0, self.scan.size(axis)) for axis in "zyx"]
        regions = [(slice(frame, frame + 1), *plane) for frame in frames]
        return over_regions(function, [Named(self.scan.data, self.scan.axes), *extras], regions)


def _grey(nodata: float | None, region: Region, raw: np.ndarray) -> np.ndarray:
    """The mean of red, green and blue, with NaN where there is no data."""
    colours = raw.reshape(-1, *raw.shape[-2:])[:3]
    known = np.isfinite(colours) if nodata is None else np.isfinite(colours) & (colours != nodata)
    return np.where(known, colours, np.nan).mean(axis=0, dtype=np.float32)


def _unwrap(
    nodata: float | None,
    rays: Rays,
    names: list[str],
    region: Region,
    raw: np.ndarray,
    *extras: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    grey = _grey(nodata, region, raw)
    planes = {name: extra[0, 0] for name, extra in zip(names, extras, strict=True)}
    if "mask" in planes:
        grey[planes["mask"] == 0] = np.nan
    return rays.unwrap(grey), stroke_limits(rays, planes.get("strokes"))
