"""Tables: how long they may be, and as CSV files that a spreadsheet opens safely."""

import re
from os import PathLike
from pathlib import Path

import pandas as pd

from ..data.atomic import staged

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
NEWLINE = "\r\n"
"""As in RFC 4180. With it, Python's writer also quotes a cell that holds either character."""
ENCODING = "utf-8-sig"
"""The byte-order mark is what tells Excel that "µm²" is UTF-8."""
MAX_ROWS = 2**24
"""Sixteen times what a spreadsheet holds, and about 2 GB while the table is made."""


def require_few_rows(labels: int, places: int) -> None:
    """Refuse a table with a row for every label in every frame or slice, if it is too long."""
    if labels * places > MAX_ROWS:
        raise ValueError(
            f"{labels:,} labels in each of {places:,} frames or slices make {labels * places:,} "
            f"rows, and the limit is {MAX_ROWS:,}. Measure fewer at a time."
        )


def write_csv(table: pd.DataFrame, path: str | PathLike[str], *, overwrite: bool = True) -> None:
    """Write a table without its index, whole or not at all.

    Text that a spreadsheet would run gets a leading quote. An existing file is replaced, as after
    a file dialog has asked, unless `overwrite` is false.
    """
    with staged(Path(path).expanduser(), overwrite) as stand_in:
        guarded(table).to_csv(stand_in, index=False, encoding=ENCODING, lineterminator=NEWLINE)


def guarded(table: pd.DataFrame) -> pd.DataFrame:
    """The table with every heading and cell `as_text`."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.copy(deep=False)
    for name in texts:
        table[name] = texts[name].map(as_text)
    return table.rename(columns=as_text)


def as_text(cell: object) -> object:
    """A cell as it is written: with a leading quote if a spreadsheet would run it."""
    runs = isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{cell}" if runs and not NUMBER.fullmatch(str(cell)) else cell
