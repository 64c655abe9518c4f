"""The echoes in and behind the plaque: their classes, and whether they show the vessel's border."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ...model.api import Model
from ...segmentation.api import fit, segment
from .cues import Unwrapped
from .parts import ECHO_CLASSES
from .rays import GROWTH, RAYS, SAMPLES, Rays

SPECKLE = (0.6, 0.8)
"""The width of the window that evens out the speckle, in rays and samples."""
EDGE = 4
"""In samples: how far on either side of the vessel's border its echoes are compared."""
SEEN = 0.05
"""The least rise there, as a share of the grey range, that counts as seeing the adventitia."""
FAINT = 0.25
"""Nor does a rise count that is below this share of the clear ones in its frame."""


def fit_classes(frames: Sequence[Unwrapped], rays: Rays) -> Model:
    """Three classes of grey level. Speckle has been averaged, so they need no spatial prior."""
    grey = _evened(frames, rays)
    if len(np.unique(grey[np.isfinite(grey)])) < len(ECHO_CLASSES):
        raise ValueError(
            "There are no echoes round the catheter to trace. Check the image and the mask."
        )
    model = fit(
        grey, classes=len(ECHO_CLASSES), axes="tyx", padding=None, method="kmeans", smoothing=0
    )
    return model.renamed(dict(enumerate(ECHO_CLASSES, 1)))


def composition(
    frames: Sequence[Unwrapped], radii: np.ndarray, rays: Rays, model: Model
) -> np.ndarray:
    """(frames, classes): the area between the borders that is of each class."""
    grey, samples = _evened(frames, rays), np.arange(SAMPLES)
    if np.isnan(grey).all():
        return np.zeros((len(frames), len(ECHO_CLASSES)))
    posteriors = segment(grey, model, axes="tyx", padding=None).posteriors
    areas = rays.radius(samples + 0.5) ** 2 * GROWTH * 2 * np.pi / RAYS
    shares = []
    for own, borders in zip(posteriors.swapaxes(0, 1), rays.position(radii), strict=True):
        lumen, vessel = (borders[..., None] - samples).clip(0, 1)
        shares.append(np.sum(own * np.nan_to_num(vessel - lumen).clip(0) * areas, axis=(1, 2)))
    return np.array(shares)


def border_seen(frame: Unwrapped, vessel: np.ndarray, rays: Rays) -> float:
    """The share of the vessel's border that lies on a rise in echo."""
    if np.isnan(vessel).any():
        return np.nan
    steps = np.arange(-EDGE, EDGE) + 0.5
    samples = (rays.position(vessel)[:, None] + steps).astype(int).clip(0, SAMPLES - 1)
    levels = np.take_along_axis(frame.level, samples, axis=1)
    rise = levels[:, EDGE:].mean(axis=1) - levels[:, :EDGE].mean(axis=1)
    rise = ndimage.median_filter(rise, 5, mode="wrap")
    return float(np.mean(rise > max(SEEN, FAINT * np.quantile(rise, 0.75))))


def _evened(frames: Sequence[Unwrapped], rays: Rays) -> np.ndarray:
    """(frames, rays, samples), with NaN in the catheter and wherever else it is unknown."""
    grey = np.array([one.grey for one in frames])
    known = np.isfinite(grey) & (np.arange(SAMPLES) >= rays.position(rays.catheter.radius))
    total, weight = ndimage.gaussian_filter(
        [np.where(known, grey, 0), known], SPECKLE, mode=("wrap", "nearest"), axes=(2, 3)
    )
    return total / np.where(known, weight, np.nan)
