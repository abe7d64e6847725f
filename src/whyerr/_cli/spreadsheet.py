"""A frame as a CSV file in which users' text stays text."""

import csv

import pandas as pd

from whyerr._core.files import StrPath, write_atomically

# A spreadsheet runs a cell that starts with one of these, in either width, as a formula.
_FORMULA_MARKS = tuple("=+-@＝＋－＠")


def save_csv(frame: pd.DataFrame, path: StrPath) -> None:
    """Text is quoted, so that no separator splits it. The byte order mark tells a spreadsheet that it is UTF-8."""
    text = {name: column.map(_as_text) for name, column in frame.items() if column.dtype.kind == "O"}
    write_atomically(path, "\ufeff" + frame.assign(**text).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC))


def _as_text(cell: object) -> object:
    risky = isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_MARKS) or cell.startswith(("\t", "\r", "\n")))
    return f"'{cell}" if risky else cell
