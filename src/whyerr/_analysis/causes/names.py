"""An encoded column, and its values, in the table's own words."""

import calendar
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from whyerr._analysis.privacy import MOST_LEVELS, identifies, private_levels
from whyerr._analysis.study.study import Study
from whyerr._core.arrays import Floats, Indices
from whyerr._core.private import Private
from whyerr._engine.inputs.rows import take_rows
from whyerr._models.encoding import EncodedTable, Kind

_CYCLE = re.compile(r"(.*) \((month|weekday|hour)\)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Feature:
    """One column of the encoded table. A date gives several: its trend, and a `cycle` for each that it has."""

    table: EncodedTable
    position: int
    X: Any
    groups: Indices | None

    @classmethod
    def of(cls, study: Study, position: int) -> "Feature":
        assert study.table is not None
        return cls(study.table, position, study.data.X, study.data.groups)

    @property
    def name(self) -> str:
        return self.table.names[self.position]

    @property
    def kind(self) -> Kind:
        return self.table.kinds[self.position]

    @property
    def column(self) -> str:
        """The column of X that it comes from."""
        return self._parts[0]

    @property
    def cycle(self) -> str | None:
        return self._parts[1]

    @cached_property
    def values(self) -> Floats:
        column = self.table.values[:, self.position]
        return column.toarray().ravel() if sparse.issparse(column) else column

    @cached_property
    def identifies(self) -> bool:
        """Whether none of its values may be saved."""
        if self.kind == "category":
            return pd.Series(self.values).nunique() > MOST_LEVELS
        return identifies(self.name, self.values, self.groups)

    def show(self, value: float) -> str:
        text = self._text(value)
        return Private(text) if self.identifies or text in self._private_levels else text

    @cached_property
    def _private_levels(self) -> set[str]:
        if self.kind != "category":
            return set()
        codes, places = np.unique(self.values, return_inverse=True)
        levels = np.array([None if np.isnan(code) else self._level(code) for code in codes])
        return private_levels(self.name, levels[places], self.groups)

    def _text(self, value: float) -> str:
        if self.kind == "category":
            return self._level(value)
        if self.cycle in ("month", "weekday"):
            return (calendar.month_name if self.cycle == "month" else calendar.day_name)[int(value)]
        if self.kind == "date" and self.cycle is None:
            moment = np.datetime64(round(value * 86_400), "s")
            return str(moment).replace("T", " ").removesuffix(":00").removesuffix(" 00:00")
        if value in (0, 1) and isinstance(self.table.values, np.ndarray) and self._level(value) == str(bool(value)):
            return str(bool(value))
        return f"{value:z.12g}"

    @property
    def _parts(self) -> tuple[str, str | None]:
        found = _CYCLE.fullmatch(self.name) if self.kind == "date" else None
        return (found[1], found[2]) if found else (self.name, None)

    def _level(self, code: float) -> str:
        """The cell of the first row that has this code."""
        row = take_rows(self.X, np.argmax(self.table.values[:, self.position] == code, keepdims=True))
        if isinstance(row, pd.DataFrame | pd.Series):
            cells = {str(name): own.iloc[0] for name, own in pd.DataFrame(row).items()}
        elif isinstance(frame := nw.from_native(row, eager_only=True, pass_through=True), nw.DataFrame):
            cells = frame.rows(named=True)[0]
        elif isinstance(row[0], dict):
            cells = {str(name): cell for name, cell in row[0].items()}
        elif isinstance(row[0], np.void):
            cells = dict(zip(row.dtype.names, row[0].tolist(), strict=True))
        else:
            cells = {f"x{j}": cell for j, cell in enumerate(np.ravel(np.asarray(row, dtype=object)))}
        return str(cells.get(self.name, code))
