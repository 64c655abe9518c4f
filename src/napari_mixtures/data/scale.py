"""A pixel size and frame interval that a person gives in place of a file's own."""

import math
from dataclasses import dataclass, replace

from .scan import Scan, as_scan, in_unit

GIVEN_SPACING = "given_spacing"
"""The key in `Scan.metadata` that is true if a person gave the spacing."""


@dataclass(frozen=True)
class Scale:
    """Corrections to a scan's calibration. What is None stays as the scan has it.

    Attributes
    ----------
    spacing : tuple or dict, optional
        The step along every spatial axis in turn, or along some by name, as in ``{"z": 2}``. A step
        of None is not known.
    unit : str, optional
        The unit of `spacing`. The scan's other lengths, its origin included, are converted to it.
    frame_interval : float, optional
        In seconds.
    """

    spacing: tuple[float | None, ...] | dict[str, float | None] | None = None
    unit: str | None = None
    frame_interval: float | None = None

    def __post_init__(self) -> None:
        if self.frame_interval is not None and not 0 < self.frame_interval < math.inf:
            raise ValueError(
                f"frame_interval={self.frame_interval!r} must be a positive number of seconds."
            )

    def applied_to(self, scan: Scan) -> Scan:
        """The same pixels with this scale."""
        if self.unit is not None:
            scan = in_unit(scan, self.unit)
        if (steps := self.spacing) is not None:
            if isinstance(steps, dict):
                steps = tuple(steps.get(axis, scan.known_step(axis)) for axis in scan.spatial_axes)
            scan = as_scan(scan, spacing=steps)
            scan = replace(scan, metadata={**scan.metadata, GIVEN_SPACING: True})
        if self.frame_interval is not None and "t" in scan.axes:
            scan = replace(scan, frame_interval=self.frame_interval, frame_times=())
        return scan
