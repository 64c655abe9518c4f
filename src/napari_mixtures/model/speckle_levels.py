"""The speckle that `despeckle` has measured, which a model carries to other frames."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated

from annotated_types import Interval

from ..data.fields import Grain, NotNegative, Positive, Share, Value


@dataclass(frozen=True)
class SpeckleLevel:
    """How strong one channel's speckle is, once a few grains of it have been averaged.

    At a brightness of `origin` + b · `knee`, its deviation is `deviation` · (1 + b)^`growth`
    knees. A `deviation` of 0 means that there is none.
    """

    origin: Value
    knee: Positive
    growth: Share
    deviation: NotNegative


@dataclass(frozen=True)
class Speckle:
    """What `despeckle` measures: the `grain` in pixels along z, y and x, and each channel's level.

    `contrast` is its deviation over the whole image's, in the channel where that is greatest.
    Grey stored as RGB has one level, and pixels whose channels part by more than `tint` are colour
    drawn over it. With a `dynamic_range_db`, from 0 to `white`, the levels are those of amplitudes.
    """

    grain: Grain
    levels: tuple[SpeckleLevel, ...]
    contrast: NotNegative = 1.0
    tint: NotNegative | None = None
    dynamic_range_db: Annotated[float, Interval(gt=0, le=200)] | None = None
    white: Positive = 255.0

    def rearranged(self, moved: Mapping[int, int], count: int) -> "Speckle":
        """For an image of `count` channels, of which each key in `moved` was at that value."""
        if self.tint is not None:
            return self
        none = SpeckleLevel(0.0, 1.0, 0.0, 0.0)
        levels = (self.levels[moved[c]] if c in moved else none for c in range(count))
        return replace(self, levels=tuple(levels))
