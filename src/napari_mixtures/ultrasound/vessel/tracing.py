"""Tracing a whole pullback, a batch of frames at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.decision import Decision
from ...data.progress import Progress, part
from ...measurement.sizes import to_lengths
from ...model.api import Model
from . import borders, echoes
from .border_network import Evidence, weigh
from .catheter import locate
from .contours import Contours
from .corrections import outline_of
from .cues import Unwrapped
from .frames import BATCH, Frames, in_parallel, plane_of
from .limits import stroke_limits
from .parts import BORDERS
from .rays import ANGLES, RAYS, Rays
from .refining import refined
from .sections import Section, measure_section


class Traced(NamedTuple):
    """What the tracer made of each frame, before anything was drawn. It is NaN in a blank one.

    `radii` and `spreads` are (frames, 2, rays), `errors` is (frames, 2) and `shadow` is
    (frames, rays): see `borders`. `ivus` is the probability that each frame is an IVUS frame.
    """

    radii: np.ndarray
    spreads: np.ndarray
    errors: np.ndarray
    shadow: np.ndarray
    ivus: np.ndarray


class Measured(NamedTuple):
    """Each frame's final `radii`, its `Section`, its plaque's area of each echo class, and the
    share of its vessel's border that is seen."""

    radii: np.ndarray
    sections: np.ndarray
    composition: np.ndarray
    seen: np.ndarray


@dataclass(frozen=True, eq=False)
class Tracer:
    """A pullback's frames, the rays about its catheter, and its echo classes."""

    frames: Frames
    rays: Rays
    model: Model

    def trace(self, progress: Progress) -> tuple[Traced, Measured]:
        count, batches = self.frames.count, []
        for start in range(0, count, BATCH):
            stop = min(start + BATCH, count)
            batches.append(
                self._batch(range(start, stop), part(progress, start / count, stop / count))
            )
        traced, measured = (
            [np.concatenate(one) for one in zip(*parts, strict=True)]
            for parts in zip(*batches, strict=True)
        )
        return Traced(*traced), Measured(*measured)

    def unwrapped(self, frames: Sequence[int]) -> tuple[list[Unwrapped], list[np.ndarray]]:
        """Some frames along the rays, and the limits that strokes set on their borders."""
        both = self.frames.read(partial(_unwrap, self.rays), frames)
        return [one for one, _ in both], [limits for _, limits in both]

    def measure(
        self,
        frames: Sequence[int],
        unwrapped: Sequence[Unwrapped],
        radii: np.ndarray,
        shadow: np.ndarray,
        drawn: Contours,
    ) -> Measured:
        lengths, sections = to_lengths(plane_of(self.frames.scan))[1:, 1:].T, []
        for frame, own, dark in zip(frames, radii, shadow, strict=True):
            outlines = (outline_of(self.rays, {frame: own}, drawn, name, frame) for name in BORDERS)
            ends = (own[0] + np.roll(own[0], -1)) / 2
            ends = self.rays.points(ends, ANGLES + np.pi / RAYS)
            pieces = np.stack([np.roll(ends, 1, axis=0), ends], axis=1)[dark]
            sections.append(measure_section(*(one @ lengths for one in (*outlines, pieces))))
        seen = map(partial(echoes.border_seen, rays=self.rays), unwrapped, radii[:, 1])
        composition = echoes.composition(unwrapped, radii, self.rays, self.model)
        sizes = np.array(sections).reshape(-1, len(Section._fields))
        return Measured(radii, sizes, composition, np.array(list(seen)))

    def _batch(self, wanted: range, progress: Progress) -> tuple[Traced, Measured]:
        weighed = self._around(wanted, borders.NEIGHBOURS)
        read = self._around(weighed, 1)
        progress(0)
        unwrapped, strokes = self.unwrapped(read)
        frames, limits = (
            dict(zip(read, unwrapped, strict=True)),
            dict(zip(read, strokes, strict=True)),
        )

        def evidence_in(frame: int) -> Evidence | None:
            beside = [frames[other] for other in (frame - 1, frame + 1) if other in frames]
            own = frames[frame]
            return None if own.blank else refined(own, weigh(own.cues(beside)))

        found = in_parallel(evidence_in, weighed, part(progress, 0.2, 0.8))
        evidence = {frame: one for frame, one in zip(weighed, found, strict=True) if one}

        def trace(frame: int) -> tuple:
            if frame not in evidence:
                unknown = np.full((2, RAYS), np.nan)
                return unknown, unknown, unknown[:, 0], np.zeros(RAYS, bool), 0.0
            near = self._around(range(frame, frame + 1), borders.NEIGHBOURS)
            own, others = evidence[frame], [evidence.get(one) for one in near if one != frame]
            at = borders.trace_borders(own, list(filter(None, others)), limits[frame])
            doubts = borders.spreads(own, at), borders.expected_errors(own, at)
            return self.rays.radius(at), *doubts, borders.shadowed(own, at[1]), own.ivus

        traced = Traced(*map(np.array, zip(*in_parallel(trace, wanted), strict=True)))
        own = [frames[frame] for frame in wanted]
        return traced, self.measure(wanted, own, traced.radii, traced.shadow, Contours())

    def _around(self, frames: range, reach: int) -> range:
        return range(max(frames.start - reach, 0), min(frames.stop + reach, self.frames.count))


def survey(
    frames: Frames, centre: tuple[float, float] | None, radius: float | None
) -> tuple[Tracer, dict[str, Decision]]:
    """Find the catheter and the echo classes in a few frames, and say what was chosen."""
    plane = plane_of(frames.scan)
    catheter, found = locate(frames.mean(), (plane.step("y"), plane.step("x")), centre)
    rays, decisions = Rays(catheter), {"centre": found}
    unwrapped = [one for one, _ in frames.read(partial(_unwrap, rays), frames.surveyed)]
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
    return Tracer(frames, rays, echoes.fit_classes(unwrapped, rays)), decisions


def _catheter_radius(frames: Sequence[Unwrapped], rays: Rays) -> float:
    """Ring-down may hide a wall that touches the catheter, which is then smaller than the ring."""
    found = in_parallel(lambda one: weigh(one.cues()), [one for one in frames if not one.blank])
    ring = np.median([borders.medians(one.catheter) for one in found] or 0)
    walls = [np.quantile(borders.medians(one.borders[0]), 0.05) for one in found]
    return min(float(rays.radius(np.min([ring, *walls]))), rays.catheter.field / 3)


def _unwrap(
    rays: Rays, grey: np.ndarray, strokes: np.ndarray | None
) -> tuple[Unwrapped, np.ndarray]:
    return Unwrapped.of(rays.unwrap(grey)), stroke_limits(rays, strokes)
