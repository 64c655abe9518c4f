"""What the Vessel dock holds of one pullback, and the Python that repeats it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ....data.progress import Progress, part
from ....samples.ivus import beating_pullback
from ....ultrasound.vessel.api import trace_vessel
from ....ultrasound.vessel.calibration import Calibration, calibrate
from ....ultrasound.vessel.contours import Contours
from ....ultrasound.vessel.lesion import Report
from ....ultrasound.vessel.long_view import LongView, all_angles, long_view
from ....ultrasound.vessel.result import Vessel
from ...layers.scans import LayerData, layer_data
from ...loading import wait_for
from ...panels.picker import Picked
from ...scripts import Code


@dataclass(frozen=True, eq=False)
class Study:
    """A traced pullback. `timing` holds the keywords for any frame rate and speed that were typed.

    `centre` is any that the user pointed at.
    """

    picked: Picked
    vessel: Vessel
    view: LongView
    timing: dict[str, Any]
    centre: tuple[float, ...] | None = None

    @classmethod
    def traced(
        cls, picked: Picked, timing: dict[str, Any], centre: Any, progress: Progress
    ) -> Self:
        """Trace the picked pullback, without any drawn contours."""
        options = {"mask": picked.mask, "centre": centre, **timing}
        vessel = trace_vessel(picked.scan, progress=part(progress, 0, 0.8), **options)
        frames = np.arange(len(vessel.doubtful))
        view = long_view(vessel, all_angles(len(frames)), frames, part(progress, 0.8, 1))
        return cls(picked, vessel, view, timing, centre)

    def updated(self, drawn: Contours, timing: dict[str, Any], progress: Progress) -> Self:
        """A copy with these contours and this timing, which need no new tracing."""
        _, calibration, places = calibrate(
            self.picked.scan, Calibration(), None, None, centre=self.centre, **timing
        )
        vessel = self.vessel.redrawn(drawn, progress)
        drawn = replace(vessel.drawn, calibration=calibration)
        vessel = replace(vessel, places=places, drawn=drawn)
        vessel.model  # noqa: B018  It is fitted here, off the main thread.
        return replace(self, vessel=vessel, timing=timing)

    @property
    def frames(self) -> np.ndarray:
        """The frames that are shown and reported: all, or one for each heartbeat."""
        return np.asarray(self.vessel.drawn.beats or self.view.frames)

    def nearest(self, frame: float) -> int:
        """The nearest of the `frames`."""
        return int(self.frames[np.abs(self.frames - frame).argmin()])

    def stepped(self, before: int | None, frame: int) -> int:
        """The next of the `frames` after a step of one from `before`, or else the nearest."""
        if before is not None and abs(frame - before) == 1 and before in self.frames:
            index = np.searchsorted(self.frames, before) + frame - before
            return int(self.frames.take(index, mode="clip"))
        return self.nearest(frame)

    @cached_property
    def report(self) -> Report:
        return self.vessel.report()

    @property
    def script(self) -> str:
        options, drawn = dict(self.timing), self.vessel.drawn
        options |= {"centre": self.centre} if self.centre else {}
        if not drawn.untouched:
            options["contours"] = Code(f"nm.Contours.from_json({drawn.to_json()!r})")
        return self.picked.python("trace_vessel", **options) + "report = result.report()\n"


def sample() -> list[LayerData]:
    """A pullback to try the dock on, for napari's File > Open Sample menu."""
    return wait_for(lambda: layer_data(beating_pullback(frames=360, size=256, shadow=True).scan))
