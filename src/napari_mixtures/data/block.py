"""The form in which every array function gets its pixels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

BLOCK_AXES = "ctzyx"


@dataclass(frozen=True, eq=False)
class Block:
    """Pixels `values` (C, T, Z, Y, X), and which of them are `valid` (T, Z, Y, X).

    Nothing is smoothed across T, so it holds a time-lapse's frames or a fit's patches alike.
    Values are floating point, and finite even where they are not valid. `ratios` is how many
    pixels along z, y and x are as long as one along the finest axis; 0 along an axis of length 1.
    """

    values: np.ndarray
    valid: np.ndarray
    ratios: np.ndarray

    @property
    def pixels(self) -> np.ndarray:
        """The valid values, (C, N), which may be a view."""
        return self.flat if self.valid.all() else self.flat.compress(self.valid.ravel(), axis=1)

    @property
    def flat(self) -> np.ndarray:
        """All values, (C, N)."""
        return self.values.reshape(len(self.values), -1)

    def frame(self, index: int) -> Self:
        """One frame or patch."""
        one = slice(index, index + 1)
        return replace(self, values=self.values[:, one], valid=self.valid[one])

    def with_values(self, values: np.ndarray) -> Self:
        return replace(self, values=values)
