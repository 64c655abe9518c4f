"""`trace_vessel`: find the catheter, fit echo classes about it, and trace frames in batches."""

from typing import Any

import numpy as np

from ...data.grid import carried
from ...data.progress import Progress, part
from ...data.scan import Spacing, as_scan
from ...prepare.source import on_grid
from ..rf.arrays import require_positive
from .borders import HALO, trace_borders
from .catheter import Catheter
from .echoes import Echoes
from .frames import Frames, as_pullback, as_stored
from .rays import Rays
from .result import Vessel

SURVEYED = 8
"""How many frames show where the catheter is, and what the echo classes are."""
BATCH = 64
"""How many unwrapped frames are in memory at once."""


def trace_vessel(
    image: Any,
    *,
    axes: str | None = None,
    spacing: Spacing | None = None,
    unit: str | None = None,
    frame_spacing: float | None = None,
    mask: Any = None,
    scribbles: Any = None,
    centre: tuple[float, float] | None = None,
    catheter_radius: float | None = None,
    progress: Progress | None = None,
) -> Vessel:
    """Trace the lumen and the vessel in an IVUS frame, or in a pullback along z or t.

    Parameters
    ----------
    image : array or Scan
        Grey or RGB: a NumPy, dask or zarr array, or a `Scan`.
    axes, spacing, unit : optional
        As in `Scan`. Areas are in pixels unless the spacing along both y and x is known.
    frame_spacing : float, optional
        The distance between frames, in the scan's unit. By default distances are the scan's
        `pullback_mm`, or follow its spacing along z, or are left out.
    mask : array or Scan, optional
        Non-zero where the echoes may be used. One frame's mask serves all.
    scribbles : array or Scan, optional
        Corrections, with 1 outside the vessel, 2 in its wall and plaque, 3 in its lumen.
    centre : (float, float), optional
        The catheter's axis as (row, column), if it is not to be found from the image.
    catheter_radius : float, optional
        Its radius in the scan's unit, likewise.
    progress : callable, optional
        Called with the share done.

    Returns
    -------
    Vessel

    Examples
    --------
    >>> from napari_mixtures.samples.ivus import pullback
    >>> trace_vessel(pullback(frames=2, size=128).scan).table["frame"].tolist()
    [0, 1]
    """
    given: dict[str, Any] = {"frame_spacing": frame_spacing, "catheter_radius": catheter_radius}
    require_positive(**{name: value for name, value in given.items() if value is not None})
    stored = as_stored(image, axes)
    scan, places = as_pullback(as_scan(stored, axes, spacing, unit), frame_spacing)
    laid = (
        None if one is None else on_grid(name, carried(one, stored, scan, name), scan)
        for name, one in (("mask", mask), ("scribbles", scribbles))
    )
    frames = Frames(scan, *laid)
    count = scan.size("t")
    surveyed = np.unique(np.linspace(0, count - 1, SURVEYED).round().astype(int)).tolist()
    pixel = (scan.step("y"), scan.step("x"))
    rays = Rays(Catheter.find(frames.mean(surveyed), pixel, centre, catheter_radius))
    echoes = Echoes.fitted(frames.unwrapped(rays, surveyed)[0])

    batches = []
    for start in range(0, count, BATCH):
        report = part(progress, start / count, min(start + BATCH, count) / count)
        report(0)
        first, last = max(start - HALO, 0), min(start + BATCH + HALO, count)
        grey, limits = frames.unwrapped(rays, range(first, last))
        report(0.5)
        borders, seen = trace_borders(echoes.levels(grey), limits)
        traced = (rays.radius(borders), seen, echoes.composition(grey, borders, rays))
        batches.append([one[start - first :][:BATCH] for one in traced])
    radii, seen, composition = map(np.concatenate, zip(*batches, strict=True))
    if np.isnan(radii).all():
        raise ValueError(
            "Nothing round the catheter is brighter than what lies next to it, so there is no "
            "wall to trace. Give an IVUS image in which blood is dark."
        )
    part(progress, 0, 1)(1)
    return Vessel(scan, frames.mask, rays, radii, seen, echoes.classes, composition, places)
