"""The speckle statistics that `despeckle` measures and a model stores for other frames."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from typing import Annotated

from annotated_types import Interval, Len

from ..data.fields import Grain, NotNegative, Positive, Share, Value

NODES = 17
"""The number of grid nodes of a `GrainField` along y, and along x."""
Stretch = Annotated[float, Interval(ge=-1, le=1)]
Nodes = Annotated[tuple[Stretch, ...], Len(NODES**2, NODES**2)]


@dataclass(frozen=True)
class SpeckleLevel:
    """The strength of one channel's speckle as a function of brightness.

    At the brightness `origin` + b · `knee`, the speckle's standard deviation after averaging a few
    grains is `knee` · `deviation` · (1 + b) ** `growth`.

    Attributes
    ----------
    origin, knee : float
        The offset and scale of brightness, in the image's units.
    growth : float
        0 for additive noise, 0.5 for photon noise, and 1 for multiplicative speckle.
    deviation : float
        0 if the channel has no speckle.
    sharpness : float
        How far a pixel differs from its adjacent pixels, as a multiple of that standard deviation.
        0 if it is unknown.
    """

    origin: Value
    knee: Positive
    growth: Share
    deviation: NotNegative
    sharpness: NotNegative = 0.0


@dataclass(frozen=True)
class GrainField:
    """How the speckle's size and orientation vary over a plane, as in a sector scan.

    Attributes
    ----------
    shape : tuple of int
        The plane's height and width, in pixels.
    yy, yx, xx : tuple of float
        The entries of the matrix logarithm of the symmetric 2 x 2 transform from the typical grain
        to the local one. Each is given row by row on a regular grid from corner to corner.
    """

    shape: tuple[Annotated[int, Interval(ge=2)], Annotated[int, Interval(ge=2)]]
    yy: Nodes
    yx: Nodes
    xx: Nodes


@dataclass(frozen=True)
class Speckle:
    """The speckle of an image, as `despeckle` measures it.

    Attributes
    ----------
    grain : tuple of float
        The speckle's correlation length along z, y and x, in pixels.
    levels : tuple of SpeckleLevel
        One for each channel, or a single one for a grey image stored as RGB.
    share : float
        The fraction of the variance at the scale of a few grains that is speckle and not anatomy,
        in the channel where it is largest.
    tint : float or None
        For grey stored as RGB, the largest difference between channels that still counts as grey.
        Pixels beyond it are a colour overlay.
    dynamic_range_db : float or None
        If set, values from 0 to `white` are log-compressed over this range, and `levels` describe
        the linear amplitudes.
    white : float
    field : GrainField or None
        How the grain varies over the plane.
    painted : bool
        Whether the model's classes were painted, and so guide the filter.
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
        """Return a copy for `count` channels. `moved` maps each new index to its old one."""
        if self.tint is not None:
            return self
        no_speckle = SpeckleLevel(0.0, 1.0, 0.0, 0.0)
        levels = (self.levels[moved[c]] if c in moved else no_speckle for c in range(count))
        return replace(self, levels=tuple(levels))
