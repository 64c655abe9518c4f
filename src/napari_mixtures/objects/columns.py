"""Which columns of a table of objects are measurements."""

import re

import pandas as pd

NOT_MEASUREMENTS = re.compile(
    r"id|.+_id|frame|slice|time_s|distance_mm|bbox-\d|centre_.+|orientation.*|posterior_mean"
)
"""The numeric columns that say which object it is or where it lies, and not what it is like."""


def measurement_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of a table of objects that can be averaged, plotted or classified by."""
    numeric = table.select_dtypes("number")
    return [str(name) for name in numeric if not NOT_MEASUREMENTS.fullmatch(str(name))]
