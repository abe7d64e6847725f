"""Rows that `acquire` sent for labels, and that the user has since added to a table."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from whyerr._core.notes import Guess
from whyerr._core.wording import BOOKKEEPING
from whyerr._tables.cells import holds_text, is_missing, is_quantity
from whyerr._tables.reading import Reading

if TYPE_CHECKING:
    from whyerr._tables.read import Table

COLUMNS = ACTION, FILE, _, CHOSEN, WEIGHT = [
    BOOKKEEPING + name for name in ("action", "file", "file_row", "chosen", "weight")
]
AS_DRAWN = {CHOSEN: 0, WEIGHT: 1}
"""What these columns hold for a row that was drawn at random."""

# A spreadsheet runs a cell that starts with one of these, in either width, as a formula.
_FORMULA = r"[\t\r\n]|\s*[-=+@＝＋－＠]"
_NAMELESS = re.compile(r"(column|Unnamed:) \d+")


def escaped(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell


def as_sent(cell: Any) -> Any:
    """A quantity or a gap keeps its spelling, so that it is read back as one."""
    return cell if isinstance(cell, str) and (is_quantity(cell) or is_missing(cell)) else escaped(cell)


def with_sent_rows(table: "Table", reading: Reading) -> "Table":
    """Their bookkeeping declares the chosen rows and the weights. A row to relabel must not stand in a table twice."""
    frame = _with_pasted_names(table.frame)
    if not (names := [name for name in frame if name.startswith(BOOKKEEPING)]):
        return table
    reading.note(Guess.BOOKKEEPING, names)
    roles = dict(table.roles)
    for role, name in (("chosen", CHOSEN), ("weight", WEIGHT)):
        if name in frame:
            frame[name] = frame[name].astype(object).where(frame[name].notna(), AS_DRAWN[name]).infer_objects()
            if frame[name].ne(AS_DRAWN[name]).any():
                roles[role] = name
                reading.note(Guess.PICKED_ROWS if name == CHOSEN else Guess.WEIGHTS, name)
    for name in [name for name, cells in frame.items() if holds_text(cells)]:
        frame[name] = frame[name].str.replace(re.compile(f"^'(?={_FORMULA})"), "", regex=True)
    for name in [name for name in frame if name != escaped(name) and escaped(name) in frame]:
        frame[name] = frame[name].fillna(frame.pop(escaped(name)))
    table = replace(table, frame=frame, roles=roles)
    return without_repeats(table, reading) if _actions(table).hasnans else table


def without_repeats(table: "Table", reading: Reading) -> "Table":
    """For rows that stand beside those of the table that they were sent from."""
    if not (again := _actions(table).isin(["relabel"]).to_numpy()).any():
        return table
    reading.note(Guess.RELABELLED_ROWS, table.rows[again].tolist())
    return table.only(~again)


def _actions(table: "Table") -> pd.Series:
    return pd.concat([table.frame, table.dropped], axis=1).get(ACTION, pd.Series())


def _with_pasted_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows that were pasted below a table leave the bookkeeping without its header."""
    nameless = list(filter(_NAMELESS.fullmatch, frame.columns))
    for at, name in enumerate(nameless):
        if holds_text(frame[name]) and set(frame[name].dropna()) in ({"label"}, {"label", "relabel"}):
            return frame.rename(columns=dict(zip(nameless[at:], COLUMNS, strict=False)))
    return frame
