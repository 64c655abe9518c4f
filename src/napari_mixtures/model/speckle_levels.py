"""The speckle that `despeckle` has measured, which a model carries to other frames."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from typing import Annotated

from annotated_types import Interval, Len

from ..data.fields import Grain, NotNegative, Positive, Share, Value

NODES = 17
"""A grain field has this many along y and along x."""
Stretch = Annotated[float, Interval(ge=-1, le=1)]
Nodes = Annotated[tuple[Stretch, ...], Len(NODES**2, NODES**2)]


@dataclass(frozen=True)
class SpeckleLevel:
    """How strong one channel's speckle is, once a few grains of it have been averaged.

    At a brightness of `origin` + b · `knee`, its deviation is `deviation` · (1 + b)^`growth`
    knees. A `deviation` of 0 means that there is none. `sharpness` is how many times that a pixel
    departs from the pixels that touch it, or 0 if that is not known.
    """

    origin: Value
    knee: Positive
    growth: Share
    deviation: NotNegative
    sharpness: NotNegative = 0.0


@dataclass(frozen=True)
class GrainField:
    """How the grain varies over a plane of this `shape`, as in a sector or round a catheter.

    `yy`, `yx` and `xx` are the logarithm of the symmetric matrix that stretches the usual grain
    into the local one, row by row, at nodes that are evenly spread from corner to corner.
    """

    shape: tuple[Annotated[int, Interval(ge=2)], Annotated[int, Interval(ge=2)]]
    yy: Nodes
    yx: Nodes
    xx: Nodes


@dataclass(frozen=True)
class Speckle:
    """What `despeckle` measures: the `grain` in pixels along z, y and x, and each channel's level.

    `share` is its part of the variance at the scale of a few grains, the rest being anatomy, in the
    channel where that is greatest. If `painted`, the model's classes guide the filter.
    Grey stored as RGB has one level, and pixels whose channels part by more than `tint` are colour
    drawn over it. With a `dynamic_range_db`, from 0 to `white`, the levels are those of amplitudes.
    """

    grain: Grain
    levels: tuple[SpeckleLevel, ...]
    share: Annotated[float, Interval(ge=0.01, le=1)] = 1.0
    tint: NotNegative | None = None
    dynamic_range_db: Annotated[float, Interval(gt=0, le=200)] | None = None
    white: Positive = 255.0
    field: GrainField | None = dataclass_field(default=None, repr=False)
    painted: bool = False

    def rearranged(self, moved: Mapping[int, int], count: int) -> "Speckle":
        """For an image of `count` channels, of which each key in `moved` was at that value."""
        if self.tint is not None:
            return self
        none = SpeckleLevel(0.0, 1.0, 0.0, 0.0)
        levels = (self.levels[moved[c]] if c in moved else none for c in range(count))
        return replace(self, levels=tuple(levels))
