"""Pictures of a traced pullback: single frames, and the long view along it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...data.progress import Progress, part
from .frames import BATCH
from .rays import ANGLES, look_up
from .result import Vessel

DEPTHS = 256
"""How many points a long view has across the field."""
MOST_BYTES = 2**26
"""What the cuts at all angles may take: one a degree for up to 1,400 frames."""


@dataclass(frozen=True, eq=False)
class LongView:
    """Cuts through the catheter's axis, in every one of some `frames`.

    `grey` is (frames, angles, depths), from 0 for black to 255. A cut starts at the field's edge
    in the direction of its angle, in degrees clockwise from 12 o'clock, and ends opposite.
    """

    frames: np.ndarray
    degrees: np.ndarray
    grey: np.ndarray


def all_angles(frames: int) -> np.ndarray:
    """Half a turn in degrees, as finely as a pullback of this length allows."""
    return np.linspace(0, 180, np.clip(MOST_BYTES // (frames * DEPTHS), 4, 180), endpoint=False)


def long_view(
    vessel: Vessel,
    degrees: Sequence[float] | np.ndarray,
    frames: Sequence[int] | np.ndarray,
    progress: Progress | None = None,
) -> LongView:
    """Read the cuts at some angles from some frames."""
    reach = vessel.rays.catheter.field * (1 - (2 * np.arange(DEPTHS) + 1) / DEPTHS)
    points = vessel.rays.points(reach, np.radians(degrees)[:, None])
    cut, frames = partial(_cut, points, grey_range(vessel)), np.asarray(frames)
    grey = np.empty((len(frames), *points.shape[:-1]), np.uint8)
    for start in range(0, len(frames), BATCH):
        part(progress, 0, 1)(start / len(frames))
        batch = slice(start, start + BATCH)
        grey[batch] = vessel.tracer.frames.read(cut, frames[batch].tolist())
    return LongView(frames, np.asarray(degrees), grey)


def borders_in_cut(vessel: Vessel, degrees: float, frames: np.ndarray) -> np.ndarray:
    """(border, side, frames): where the lumen and the vessel cross a cut, from the catheter.

    The first side is towards the angle, and positive.
    """
    rays = np.array([degrees, degrees + 180]) / 360 * len(ANGLES)
    whole, share = np.divmod(rays, 1)
    radii = vessel.measured.radii[frames]
    first, second = (radii[..., (whole.astype(int) + i) % len(ANGLES)] for i in (0, 1))
    return np.moveaxis((first + share * (second - first)) * [1, -1], 0, -1)


def pictures(vessel: Vessel, frames: Sequence[int]) -> list[np.ndarray]:
    """Some frames in 8 bits. What lies beyond the field, such as a patient's name, is black."""
    shape = vessel.shape[1:]
    in_view = vessel.rays.polar(*np.ogrid[: shape[0], : shape[1]])[1] <= vessel.rays.catheter.field
    whole = vessel.tracer.frames.read(partial(_bytes, grey_range(vessel)), frames)
    return [one * in_view for one in whole]


def grey_range(vessel: Vessel) -> tuple[float, float]:
    """The values that are shown as black and as white."""
    frames = vessel.tracer.frames
    greys = np.array([one.grey for one in vessel.tracer.unwrapped(frames.surveyed)[0]])
    black, white = np.nanquantile(greys, [0, 0.999])
    return float(black), float(white)


def _cut(
    points: np.ndarray, shown: tuple[float, float], grey: np.ndarray, strokes: object
) -> np.ndarray:
    return _bytes(shown, look_up(grey, points), None)


def _bytes(shown: tuple[float, float], grey: np.ndarray, strokes: object) -> np.ndarray:
    return np.rint(np.nan_to_num(np.interp(grey, shown, (0, 255)))).astype(np.uint8)
