"""Trace the two borders in every frame of an IVUS pullback, and measure them, in batches.

A border is its radius on each of `RAYS` rays from the catheter. An axis of length 2 holds the
lumen's border, then the vessel's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.decision import Decision
from ...data.progress import Progress, part
from ...measurement.sizes import to_lengths
from ...model.api import Model
from . import borders, plaque_echoes
from .border_network import BorderProbabilities, predict_borders
from .catheter import locate_catheter
from .contours import Contours
from .corrections import outline_of
from .cross_sections import CrossSection, measure_section
from .frames import BATCH, Frames, in_parallel, plane_of
from .lumen_refinement import refine_lumen
from .parts import BORDERS
from .polar_frame import PolarFrame
from .rays import ANGLES, RAYS, Rays
from .stroke_limits import stroke_limits


class TracedBorders(NamedTuple):
    """The automatic result, before any drawn contour is applied. A blank frame has NaN.

    Attributes
    ----------
    radii : ndarray of shape (frames, 2, rays)
        In the scan's unit.
    spreads : ndarray of shape (frames, 2, rays)
        The expected error of each radius, as a share of it.
    errors : ndarray of shape (frames, 2)
        One minus each border's expected Dice overlap with the true one.
    shadow : bool ndarray of shape (frames, rays)
        Whether calcium casts a shadow along the ray.
    ivus : ndarray of shape (frames,)
        The probability that the frame is an IVUS frame.
    """

    radii: np.ndarray
    spreads: np.ndarray
    errors: np.ndarray
    shadow: np.ndarray
    ivus: np.ndarray


class MeasuredBorders(NamedTuple):
    """The final borders and their measurements, in the scan's unit.

    Attributes
    ----------
    radii : ndarray of shape (frames, 2, rays)
    sections : ndarray of shape (frames, 9)
        The fields of `CrossSection`.
    composition : ndarray of shape (frames, 3)
        The plaque's dark, medium and bright area.
    seen : ndarray of shape (frames,)
        The share of the vessel's border that lies on a rise in brightness.
    """

    radii: np.ndarray
    sections: np.ndarray
    composition: np.ndarray
    seen: np.ndarray


@dataclass(frozen=True, eq=False)
class Tracer:
    """A pullback's `frames`, the `rays` about its catheter, and the `model` of its echo classes."""

    frames: Frames
    rays: Rays
    model: Model

    def trace(self, progress: Progress) -> tuple[TracedBorders, MeasuredBorders]:
        """Trace and measure every frame."""
        count, batches = self.frames.count, []
        for start in range(0, count, BATCH):
            stop = min(start + BATCH, count)
            batches.append(
                self._batch(range(start, stop), part(progress, start / count, stop / count))
            )
        traced, measured = (
            [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
            for parts in zip(*batches, strict=True)
        )
        return TracedBorders(*traced), MeasuredBorders(*measured)

    def unwrapped(self, frames: Sequence[int]) -> tuple[list[PolarFrame], list[np.ndarray]]:
        """These frames in polar form, and the `stroke_limits` (2, 2, rays) of each."""
        pairs = self.frames.read(partial(_unwrap, self.rays), frames)
        return [frame for frame, _ in pairs], [limits for _, limits in pairs]

    def measure(
        self,
        frames: Sequence[int],
        unwrapped: Sequence[PolarFrame],
        radii: np.ndarray,
        shadow: np.ndarray,
        drawn: Contours,
    ) -> MeasuredBorders:
        """Measure some `frames`, given their `radii` (frames, 2, rays) and `shadow` (frames, rays).

        A border that is `drawn` is measured on its own spline, and not at the rays.
        """
        lengths, sections = to_lengths(plane_of(self.frames.scan))[1:, 1:].T, []
        for frame, frame_radii, shadowed in zip(frames, radii, shadow, strict=True):
            outlines = (
                outline_of(self.rays, {frame: frame_radii}, drawn, name, frame) for name in BORDERS
            )
            ends = (frame_radii[0] + np.roll(frame_radii[0], -1)) / 2
            ends = self.rays.points(ends, ANGLES + np.pi / RAYS)
            pieces = np.stack([np.roll(ends, 1, axis=0), ends], axis=1)[shadowed]
            sections.append(measure_section(*(points @ lengths for points in (*outlines, pieces))))
        seen = map(partial(plaque_echoes.border_seen, rays=self.rays), unwrapped, radii[:, 1])
        composition = plaque_echoes.composition(unwrapped, radii, self.rays, self.model)
        sizes = np.array(sections).reshape(-1, len(CrossSection._fields))
        return MeasuredBorders(radii, sizes, composition, np.array(list(seen)))

    def _batch(self, wanted: range, progress: Progress) -> tuple[TracedBorders, MeasuredBorders]:
        """Trace and measure the `wanted` frames, reading the neighbours that they depend on."""
        neighbours = borders.PARAMETERS.neighbours
        predicted = self._around(wanted, neighbours)
        read = self._around(predicted, 1)
        progress(0)
        unwrapped, strokes = self.unwrapped(read)
        frames = dict(zip(read, unwrapped, strict=True))
        limits = dict(zip(read, strokes, strict=True))

        def predict(frame: int) -> BorderProbabilities | None:
            if frames[frame].blank:
                return None
            adjacent = [frames[other] for other in (frame - 1, frame + 1) if other in frames]
            return refine_lumen(frames[frame], predict_borders(frames[frame].features(adjacent)))

        results = in_parallel(predict, predicted, part(progress, 0.2, 0.8))
        predictions = dict(zip(predicted, results, strict=True))

        def trace(frame: int) -> tuple:
            if (prediction := predictions[frame]) is None:
                unknown = np.full((2, RAYS), np.nan)
                return unknown, unknown, unknown[:, 0], np.zeros(RAYS, bool), 0.0
            near = self._around(range(frame, frame + 1), neighbours)
            others = list(filter(None, (predictions[other] for other in near if other != frame)))
            positions = borders.trace_borders(prediction, others, limits[frame])
            return (
                self.rays.radius(positions),
                borders.spreads(prediction, positions),
                borders.expected_errors(prediction, positions),
                borders.shadowed(prediction, positions[1]),
                prediction.ivus,
            )

        traced = TracedBorders(*map(np.array, zip(*in_parallel(trace, wanted), strict=True)))
        polar = [frames[frame] for frame in wanted]
        return traced, self.measure(wanted, polar, traced.radii, traced.shadow, Contours())

    def _around(self, frames: range, margin: int) -> range:
        """A range of frames, widened by `margin` at each end as far as the pullback goes."""
        return range(max(frames.start - margin, 0), min(frames.stop + margin, self.frames.count))


def prepare_tracer(
    frames: Frames, centre: tuple[float, float] | None, radius: float | None
) -> tuple[Tracer, dict[str, Decision]]:
    """Find the catheter and fit the echo classes in a few frames. Returns the decisions too.

    `centre` is the catheter's (row, column) and `radius` is in the scan's unit, if they are known.
    """
    plane = plane_of(frames.scan)
    catheter, centre_decision = locate_catheter(
        frames.mean(), (plane.step("y"), plane.step("x")), centre
    )
    rays, decisions = Rays(catheter), {"centre": centre_decision}
    unwrapped = [frame for frame, _ in frames.read(partial(_unwrap, rays), frames.surveyed)]
    if radius is None:
        radius = _catheter_radius(unwrapped, rays)
        evidence = "Its disc and ring-down end here, or else the wall touches it."
        decisions["catheter_radius"] = Decision(float(f"{radius:.4g}"), evidence, "catheter_radius")
    elif radius < catheter.field / 2:
        decisions["catheter_radius"] = Decision.given("catheter_radius", radius)
    else:
        raise ValueError(
            f"catheter_radius={radius:g} must be above 0 and below half the field's radius, "
            f"which is {catheter.field:g}."
        )
    if frames.tint is not None:
        evidence = "Red, green and blue mostly agree, so any coloured pixels are left out."
        decisions["overlay"] = Decision("colour", evidence, "image")
    rays = Rays(replace(catheter, radius=float(radius)))
    return Tracer(frames, rays, plaque_echoes.fit_classes(unwrapped, rays)), decisions


def _catheter_radius(frames: Sequence[PolarFrame], rays: Rays) -> float:
    """The radius of the catheter and its ring-down artefact, in the scan's unit.

    Ring-down may hide a wall that touches the catheter, so the nearest wall bounds the radius.
    """
    predictions = in_parallel(
        lambda frame: predict_borders(frame.features()),
        [frame for frame in frames if not frame.blank],
    )
    ring = np.median([borders.medians(prediction.catheter) for prediction in predictions] or 0)
    walls = [
        np.quantile(borders.medians(prediction.borders[0]), 0.05) for prediction in predictions
    ]
    return min(float(rays.radius(np.min([ring, *walls]))), rays.catheter.field / 3)


def _unwrap(
    rays: Rays, grey: np.ndarray, strokes: np.ndarray | None
) -> tuple[PolarFrame, np.ndarray]:
    return PolarFrame.of(rays.unwrap(grey)), stroke_limits(rays, strokes)
