"""Convert between pixels and the plaque's echo classes: draw their maps, and bin the strokes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from .composition import BINS, UNKNOWN, plaque_bins
from .outlines import inside
from .parts import BORDERS, COMPOSITION, ECHO_CLASSES
from .plaque_strokes import decode
from .polar_frame import PolarFrame
from .rays import RAYS, SAMPLES, Rays, look_up
from .tracing import PlaqueReader, Tracer


@dataclass(frozen=True, eq=False)
class PlaqueMaps:
    """Draws the composition of single frames.

    Attributes
    ----------
    reader : PlaqueReader
    outline : callable
        Gives the rows and columns (points, 2) of a border, from its name and frame.
    radii : ndarray of shape (frames, 2, rays)
    shadows : ndarray of shape (frames, rays)
    code_posteriors : ndarray of shape (4, codes)
    """

    reader: PlaqueReader
    outline: Callable[[str, int], np.ndarray]
    radii: np.ndarray
    shadows: np.ndarray
    code_posteriors: np.ndarray

    def posteriors(self, frame: int, grey: np.ndarray) -> np.ndarray:
        """Each class's probability (4, y, x) in a `grey` frame, or 0 for all outside the plaque."""
        rays = self.reader.rays
        lumen, vessel = (inside(self.outline(name, frame), grey.shape) for name in BORDERS)
        rows, columns = np.nonzero(vessel & ~lumen)
        codes = self.reader.codes(
            PolarFrame.of(rays.unwrap(grey)), self.radii[frame], self.shadows[frame]
        )
        polar = self.code_posteriors[:, np.concatenate([codes, codes[:1]])]
        points = _polar_points(rays, rows, columns)
        values = np.array([look_up(plane, points) for plane in polar])
        posteriors = np.zeros((len(COMPOSITION), *grey.shape), np.float32)
        posteriors[:, rows, columns] = values / values.sum(axis=0).clip(1e-9)
        return posteriors

    def labels(self, frame: int, grey: np.ndarray) -> np.ndarray:
        """The ID (y, x) of the most probable class, or 0 outside the plaque."""
        posteriors = self.posteriors(frame, grey)
        plaque, labels = posteriors.any(axis=0), np.zeros(grey.shape, np.uint8)
        labels[plaque] = 1 + posteriors[:, plaque].argmax(axis=0)
        return labels


def painted_bins(
    tracer: Tracer, radii: np.ndarray, strokes: Mapping[int, np.ndarray]
) -> np.ndarray:
    """How many painted pixels of each echo class fall in each bin of echo, (3, BINS).

    `radii` (frames, 2, rays) are the borders, and `strokes` are as in `Contours`.
    """
    counts = np.zeros((len(ECHO_CLASSES), UNKNOWN + 1), int)
    for frame, runs in strokes.items():
        labels = decode(runs, tracer.frames.shape[1:])
        rows, columns = np.nonzero(labels)
        (polar,), _ = tracer.unwrapped([frame])
        decibels = tracer.reader.decibels(polar, radii[frame])
        bins = plaque_bins(decibels, tracer.rays.position(radii[frame]), np.full(RAYS, SAMPLES))
        ray, sample = np.rint(_polar_points(tracer.rays, rows, columns)).astype(int).T
        np.add.at(counts, (labels[rows, columns] - 1, bins[ray % RAYS, sample]), 1)
    return counts[:, :BINS]


def _polar_points(rays: Rays, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The fractional indices (pixels, 2) of pixels among the rays and the samples."""
    angle, radius = rays.polar(rows, columns)
    return np.stack([angle, (rays.position(radius) - 0.5).clip(0, SAMPLES - 1)], axis=-1)
