"""`trace_vessel`: find the catheter, trace the borders, and apply any drawn contours."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ...data.grid import align_as_stored
from ...data.progress import Progress, part
from ...data.scan import Spacing
from ...prepare.source import on_grid
from ..rf.arrays import require_positive
from .calibration import calibrate
from .contours import Contours
from .frames import Frames, align_mask, as_pullback, as_stored
from .result import Vessel
from .tracing import prepare_tracer


def trace_vessel(
    image: Any,
    *,
    axes: str | None = None,
    spacing: Spacing | None = None,
    unit: str | None = None,
    frame_spacing: float | None = None,
    frame_rate: float | None = None,
    pullback_speed: float | None = None,
    contours: Any = None,
    mask: Any = None,
    scribbles: Any = None,
    plaque_scribbles: Any = None,
    centre: tuple[float, float] | None = None,
    catheter_radius: float | None = None,
    progress: Progress | None = None,
) -> Vessel:
    """Trace the lumen and the vessel in an IVUS frame, or in a pullback along z or t.

    Parameters
    ----------
    image : array or Scan
        Grey or RGB: a NumPy, dask or zarr array, or a `Scan`. Colour drawn on grey is left out.
    axes, spacing, unit : optional
        As in `Scan`. Areas are in pixels unless the spacing along both y and x is known.
    frame_spacing : float, optional
        The distance between frames, in the scan's unit. By default distances are the scan's
        `pullback_mm`, or follow its spacing along z, or are left out.
    frame_rate : float, optional
        Frames a second, in place of the scan's own times.
    pullback_speed : float, optional
        In mm a second. With the frames' times it gives their distances, as `frame_spacing` does.
    contours : mapping or Contours, optional
        Drawn borders, as ``{"lumen": {frame: points}, "vessel": {frame: points}}``. The points
        are (N, 2) rows and columns, and the border is the closed spline through them. It is
        final, and nearby frames get a share of the correction. `Contours` also hold arcs, strokes,
        marked frames and a calibration, which counts before the scan's and after the keywords here.
    mask : array or Scan, optional
        Non-zero where the echoes may be used. One frame's mask serves all.
    scribbles : array or Scan, optional
        Corrections, with 1 outside the vessel, 2 in its wall and plaque, 3 in its lumen.
    plaque_scribbles : array or Scan, optional
        Examples that retrain the echo classes: 1 on soft, 2 on fibrous and 3 on calcified plaque.
        They replace any strokes in `contours`.
    centre : (float, float), optional
        The catheter's axis as (row, column), if it is not to be found from the image.
    catheter_radius : float, optional
        Its radius in the scan's unit, likewise.
    progress : callable, optional
        Called with the share done.

    Returns
    -------
    Vessel

    Notes
    -----
    A small U-Net [1]_, trained on simulated frames alone, gives the probability of each border
    along rays from the catheter. Each border is the most probable closed path. Sizes follow the
    ACC consensus on IVUS [2]_. Plaque outside the shadows is classified by a Gamma mixture [3]_ of
    its echoes relative to the adventitia's. These are classes of echo, and not histology.

    References
    ----------
    .. [1] Ronneberger, Fischer and Brox (2015). U-Net: convolutional networks for biomedical image
           segmentation.
    .. [2] Mintz et al. (2001). American College of Cardiology clinical expert consensus document on
           standards for acquisition, measurement and reporting of intravascular ultrasound studies.
    .. [3] Vegas-Sánchez-Ferrero, Martín-Fernández and Sanches (2014). A Gamma mixture model for
           IVUS imaging.

    Examples
    --------
    >>> from napari_mixtures.samples.ivus import pullback
    >>> trace_vessel(pullback(frames=2, size=128).scan).table["frame"].tolist()
    [0, 1]
    """
    if catheter_radius is not None:
        require_positive(catheter_radius=catheter_radius)
    stored = as_stored(image, axes)
    drawn = Contours.of({} if contours is None else contours)
    scan, calibration, places = calibrate(
        as_pullback(stored, axes),
        drawn.calibration,
        spacing,
        unit,
        frame_spacing=frame_spacing,
        frame_rate=frame_rate,
        pullback_speed=pullback_speed,
        centre=centre,
    )
    if mask is not None:
        mask = align_mask(align_as_stored(mask, stored, scan, "mask"), scan)
    if scribbles is not None:
        aligned = align_as_stored(scribbles, stored, scan, "scribbles")
        scribbles = on_grid("scribbles", aligned, scan)
    frames = Frames(scan, mask, scribbles).without_overlay()
    drawn = drawn.on(frames.shape)
    # Frames already run on every core, and BLAS threads within those would only spin.
    with threadpool_limits(1, "blas"):
        tracer, decisions = prepare_tracer(frames, calibration.centre, catheter_radius)
        traced, measured = tracer.trace(part(progress, 0, 0.98))
    untouched = Contours(calibration=calibration)
    vessel = Vessel(tracer, traced, measured, places, decisions, measured.code_areas, untouched)
    vessel = vessel.redrawn(drawn, part(progress, 0.98, 1))
    if np.isnan(vessel.measured.radii[:, 0]).all():
        raise ValueError(
            "Every frame is blank round the catheter, so there is no wall to trace. Check the "
            "image and the mask."
        )
    if plaque_scribbles is not None:
        aligned = align_as_stored(plaque_scribbles, stored, scan, "plaque_scribbles")
        vessel = vessel.retrained(aligned)
    part(progress, 0, 1)(1)
    return vessel
