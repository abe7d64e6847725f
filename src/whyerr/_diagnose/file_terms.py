"""A diagnosis in the terms of the file that its table was read from."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from whyerr._core.arrays import Array
from whyerr._core.wording import WITHHELD, Private, either, shared
from whyerr._data.privacy import private_levels
from whyerr._diagnose.advice import outlier_headline
from whyerr._diagnose.results import Diagnosis, Pattern


def in_file_terms(found: Diagnosis, X: pd.DataFrame, as_read: pd.DataFrame, file_rows: Array) -> Diagnosis:
    """With rows numbered as in the file, and the levels that `X` holds as codes named as they were read."""
    outliers = tuple(replace(each, file_row=int(file_rows[each.row])) for each in found.outliers)
    headline = found.headline.removesuffix(outlier_headline(found.outliers)) + outlier_headline(outliers)
    named = {column for each in (*found.patterns, *found.slices) for column in getattr(each, "columns", ())}
    levels = {
        name: {str(X[name].iloc[row]): str(as_read[name].iloc[row]) for row in np.flatnonzero(~X[name].duplicated())}
        for name in named.intersection(X.columns, as_read.columns)
        if X[name].dtype.kind == "f" and as_read[name].dtype.kind == "O"
    }

    for name, own in levels.items():
        hidden = private_levels(name, as_read[name])
        levels[name] = {code: Private(level) if level in hidden else level for code, level in own.items()}

    def spelt(text: str, quote: Callable[[str], str]) -> str:
        for name, own in levels.items():
            for verb in ("is", "is not"):
                first, *others = text.split(f"{name} {verb} '")
                pieces = (each.partition("'") for each in others)
                text = first + "".join(f"{name} {verb} {quote(own.get(code, code))}{rest}" for code, _, rest in pieces)
        return text

    def worded(text: str) -> str:
        return spelt(text, repr)

    def rule(text: str) -> str:
        return either(
            worded(text), spelt(shared(text), lambda each: WITHHELD if isinstance(each, Private) else repr(each))
        )

    def level(code: str, own: dict[str, str]) -> str:
        label = own.get(code, code)
        return Private(label) if isinstance(code, Private) else label

    def labelled(pattern: Pattern) -> Pattern:
        along, lines = (levels.get(name, {}) for name in (pattern.features[0], pattern.features[-1]))
        profile = (
            replace(point, label=level(point.label, along), line=level(point.line, lines)) for point in pattern.profile
        )
        return replace(pattern, profile=tuple(profile))

    columns = dict(found._row_columns or {})
    return replace(
        found,
        headline=headline,
        outliers=outliers,
        causes=tuple(map(worded, found.causes)),
        advice=tuple(map(worded, found.advice)),
        patterns=tuple(map(labelled, found.patterns)),
        slices=tuple(replace(each, rule=rule(each.rule)) for each in found.slices),
        _row_columns={"row": columns.pop("row"), "file_row": np.asarray(file_rows), **columns},
    )
