"""Types with limits, for the fields of anything that is read from a model or signature file."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Gt, Interval, MaxLen

FLOAT32_MAX = float(np.finfo(np.float32).max)
"""The largest float32."""
MAX_WIDTH = 16.0
"""In pixels: the widest window. Its width sets a tile's overlap, and so the memory that is needed.
"""
MAX_STRENGTH = 25
"""The greatest strength of a spatial prior, whose windows grow as the square root of its strength.
"""


@dataclass(frozen=True)
class ReadAs:
    """An annotation that has pydantic validate a field as the `stored` type, and give an array."""

    stored: Any

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema  # slow to import

        schema = handler.generate_schema(self.stored)
        return core_schema.no_info_after_validator_function(lambda v: np.array(v, float), schema)


Value = Annotated[float, Interval(ge=-FLOAT32_MAX, le=FLOAT32_MAX)]
Positive = Annotated[Value, Gt(0)]
NotNegative = Annotated[Value, Ge(0)]
Share = Annotated[float, Interval(ge=0, le=1)]
Width = Annotated[float, Interval(ge=0, le=MAX_WIDTH)]
Grain = tuple[Width, Width, Width]
Index = Annotated[int, Ge(0)]
Name = Annotated[str, MaxLen(1000)]
Vector = Annotated[np.ndarray, ReadAs(list[Value])]
Matrix = Annotated[np.ndarray, ReadAs(list[list[Value]])]
