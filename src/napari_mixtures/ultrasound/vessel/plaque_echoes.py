"""Classify the plaque's grey levels, and measure how much of the vessel's border is visible."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...model.api import Model
from ...segmentation.api import fit, segment
from .parts import ECHO_CLASSES
from .polar_frame import PolarFrame
from .rays import LOG_RADIUS_STEP, RAYS, SAMPLES, Rays


@dataclass(frozen=True)
class PlaqueEchoParameters:
    """Tuned values of the echo classes and of `border_seen`. All are empirical."""

    smoothing_sigmas: tuple[float, float] = (0.6, 0.8)
    """In rays and samples: the Gaussian that averages speckle before classification."""
    edge_samples: int = 4
    """How many samples on each side of the vessel's border are compared."""
    min_rise: float = 0.05
    """As a share of the grey range: the least rise across the border that counts as visible."""
    min_relative_rise: float = 0.25
    """The least visible rise, as a share of the upper quartile of the rises in its frame."""


PARAMETERS = PlaqueEchoParameters()


def fit_classes(frames: Sequence[PolarFrame], rays: Rays) -> Model:
    """Fit dark, medium and bright classes by k-means to the smoothed grey levels of frames."""
    grey = _smoothed_grey(frames, rays)
    if len(np.unique(grey[np.isfinite(grey)])) < len(ECHO_CLASSES):
        raise ValueError(
            "There are no echoes round the catheter to trace. Check the image and the mask."
        )
    model = fit(
        grey, classes=len(ECHO_CLASSES), axes="tyx", padding=None, method="kmeans", smoothing=0
    )
    return model.renamed(dict(enumerate(ECHO_CLASSES, 1)))


def composition(
    frames: Sequence[PolarFrame], radii: np.ndarray, rays: Rays, model: Model
) -> np.ndarray:
    """The plaque's area of each echo class, (frames, 3), in the scan's unit squared.

    `radii` (frames, 2, rays) are the lumen's and the vessel's. `model` is from `fit_classes`.
    """
    grey, samples = _smoothed_grey(frames, rays), np.arange(SAMPLES)
    if np.isnan(grey).all():
        return np.zeros((len(frames), len(ECHO_CLASSES)))
    posteriors = segment(grey, model, axes="tyx", padding=None).posteriors
    areas = rays.radius(samples + 0.5) ** 2 * LOG_RADIUS_STEP * 2 * np.pi / RAYS
    class_areas = []
    for probabilities, borders in zip(posteriors.swapaxes(0, 1), rays.position(radii), strict=True):
        lumen, vessel = (borders[..., None] - samples).clip(0, 1)
        class_areas.append(
            np.sum(probabilities * np.nan_to_num(vessel - lumen).clip(0) * areas, axis=(1, 2))
        )
    return np.array(class_areas)


def border_seen(frame: PolarFrame, vessel: np.ndarray, rays: Rays) -> float:
    """The share of rays on which brightness rises across the `vessel` radii (rays,), or NaN."""
    if np.isnan(vessel).any():
        return np.nan
    steps = np.arange(-PARAMETERS.edge_samples, PARAMETERS.edge_samples) + 0.5
    samples = (rays.position(vessel)[:, None] + steps).astype(int).clip(0, SAMPLES - 1)
    levels = np.take_along_axis(frame.level, samples, axis=1)
    within, beyond = np.split(levels, 2, axis=1)
    rise = beyond.mean(axis=1) - within.mean(axis=1)
    rise = ndimage.median_filter(rise, 5, mode="wrap")
    return float(
        np.mean(
            rise > max(PARAMETERS.min_rise, PARAMETERS.min_relative_rise * np.quantile(rise, 0.75))
        )
    )


def _smoothed_grey(frames: Sequence[PolarFrame], rays: Rays) -> np.ndarray:
    """Smoothed grey levels (frames, rays, samples), and NaN in the catheter or where unknown."""
    grey = np.array([frame.grey for frame in frames])
    known = np.isfinite(grey) & (np.arange(SAMPLES) >= rays.position(rays.catheter.radius))
    total, weight = ndimage.gaussian_filter(
        [np.where(known, grey, 0), known],
        PARAMETERS.smoothing_sigmas,
        mode=("wrap", "nearest"),
        axes=(2, 3),
    )
    return total / np.where(known, weight, np.nan)
