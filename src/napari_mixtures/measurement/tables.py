"""Tables as CSV files that a spreadsheet opens safely."""

from os import PathLike

import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(table: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write a table without its index. Text that a spreadsheet would run gets a leading quote."""
    # The byte-order mark is what tells Excel that "µm²" is UTF-8.
    table.map(_as_text).rename(columns=_as_text).to_csv(path, index=False, encoding="utf-8-sig")


def _as_text(cell: object) -> object:
    runs = isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{cell}" if runs else cell
