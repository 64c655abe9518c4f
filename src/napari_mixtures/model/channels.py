"""Which of an image's channels a model reads, and what it expects of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from annotated_types import Interval

from ..data.block import Block
from ..data.checks import MAX_CHANNELS
from ..data.fields import Index, Name, Positive, Vector
from ..data.scan import Scan
from ..data.units import METRES, Length, symbol


@dataclass(frozen=True, eq=False)
class Channels:
    """How an image's channels become the values that features are made from.

    Attributes
    ----------
    count : int
        How many channels the image has.
    used : tuple of int
        Those that are read, in the order of the mixture's dimensions.
    offset, low, high : ndarray
        Each one used is held between `low` and `high`, and has `offset` taken away.
    names : tuple of str
        The names of those used, if the image gave any.
    pixel_size, unit : float and str, or None
        The image's finest spacing.
    """

    count: Annotated[int, Interval(ge=1, le=MAX_CHANNELS)]
    used: tuple[Index, ...]
    offset: Vector
    low: Vector
    high: Vector
    names: tuple[Name, ...] = ()
    pixel_size: Positive | None = None
    unit: Name | None = None

    def __call__(self, block: Block) -> Block:
        """The channels that are used, within their bounds and less their offset, as float32."""
        values = np.empty((len(self.used), *block.valid.shape), np.float32)
        for i, channel in enumerate(self.used):
            held = np.clip(block.values[channel], float(self.low[i]), float(self.high[i]))
            np.subtract(held, float(self.offset[i]), out=values[i], casting="same_kind")
        return block.with_values(values)

    def beyond(self, block: Block) -> np.ndarray:
        """(channels used, T, Z, Y, X): 1 above the bounds, -1 below them, and 0 within."""
        bounds = zip(self.used, self.low.tolist(), self.high.tolist(), strict=True)
        sides = [(block.values[c] > high, block.values[c] < low) for c, low, high in bounds]
        return np.array([above.view(np.int8) - below.view(np.int8) for above, below in sides])

    def only(self, index: int) -> Self:
        """With just one of the channels that are used."""
        kept = ("used", "offset", "low", "high", "names")
        return replace(self, **{name: getattr(self, name)[index : index + 1] for name in kept})

    def unbounded(self) -> Self:
        largest = np.full(len(self.used), np.finfo(np.float32).max, float)
        return replace(self, low=-largest, high=largest)

    def of_scan(self, scan: Scan) -> Self:
        """With this scan's channel names and pixel size."""
        named = len(scan.channel_names) == self.count > 1
        names = tuple(scan.channel_names[c] for c in self.used) if named else ()
        return replace(self, names=names, pixel_size=_finest(scan), unit=scan.unit)

    def found_in(self, names: Sequence[str], count: int, alpha: bool) -> Self:
        """For an image of `count` channels: by name where it has the same names, or else by order.

        If its last channel is `alpha`, that does not count.
        """
        wanted, given = ([name.casefold() for name in some] for some in (self.names, names))
        if wanted and all(given.count(name) == wanted.count(name) == 1 for name in wanted):
            return replace(self, count=count, used=tuple(map(given.index, wanted)))
        if count > 1 and 0 < len(set(wanted) & set(given)) < len(set(wanted)):
            raise ValueError(
                f"The model is for the channels {', '.join(self.names)}, but the image has "
                f"{', '.join(names)}. Pick the same channels, or fit a new model."
            )
        had_alpha = self.count == 4 and 3 not in self.used
        if self.count not in (count, count - alpha, count + had_alpha):
            raise ValueError(
                f"The model is for {self.count} channel{'s' * (self.count != 1)}, but the image "
                f"has {count}. Check its axes, pick the same channels, or fit a new model."
            )
        return replace(self, count=count)

    def zoom(self, scan: Scan) -> float:
        """How many of a scan's pixels are as long as one of the model's; 1 if unknown."""
        own, other, finest = symbol(self.unit), symbol(scan.unit), _finest(scan)
        if not (self.pixel_size and finest and (own == other or {own, other} <= set(METRES))):
            return 1.0
        return Length(self.pixel_size, own).to(other) / finest


def _finest(scan: Scan) -> float | None:
    steps = (scan.known_step(axis) for axis in scan.spatial_axes if scan.size(axis) > 1)
    return min(filter(None, steps), default=None)
