"""Predictions that were made elsewhere: what they are, which class each column stands for, and how they are spelt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from whyerr._core.arrays import Array, Floats, Indices, without_lone_column
from whyerr._core.errors import InputError
from whyerr._core.wording import count
from whyerr._data.columns import (
    MOST_CLASSES_INFERRED,
    as_numbers,
    as_vector,
    encode_labels,
    is_fractional,
    narrowed,
    refuse_rows,
)
from whyerr._data.rows import to_numpy
from whyerr._stats.calibration import fit_scores

ROUNDING = 0.02  # of a row's total, as half precision or two decimals leave it
MOST_ROWS = 20_000  # for guesses about the form
SCRAMBLED = 0.4  # of the rows, which another order of the columns would get right


@dataclass(frozen=True, eq=False)
class Given:
    """Predictions as an array, with a frame's column `names` or a series' `name`. `title` is for messages."""

    title: str
    cells: Array
    names: tuple[Any, ...] | None = None
    pandas: Any = None
    name: str = ""

    @classmethod
    def of(cls, predictions: Any, title: str = "predictions") -> "Given":
        """Also from a list of a label and a score for each class, as text classifiers give."""
        if hasattr(predictions, "predict") and not hasattr(predictions, "shape"):
            raise InputError(f"{title} is a model. For a fitted one, use diagnose(model, X, y, held_out=True).")
        first = predictions[0] if isinstance(predictions, list | tuple) and predictions else None
        if isinstance(first, list) and first and isinstance(first[0], dict) and {"label", "score"} <= set(first[0]):
            predictions = pd.DataFrame([{each["label"]: each["score"] for each in row} for row in predictions])
        elif isinstance(first, dict):
            predictions = [row["label"] for row in predictions] if "label" in first else pd.DataFrame(predictions)
        cells = to_numpy(predictions, title)
        if cells.dtype == object and cells.ndim == 1 and len(cells) and np.ndim(cells[0]):
            cells = to_numpy(cells.tolist(), title)
        if cells.ndim not in (1, 2) or not cells.size:
            raise InputError(f"{title} must hold a value, a label or a line of probabilities for each row.")
        cells = without_lone_column(cells)
        names = getattr(predictions, "column_names", getattr(predictions, "columns", None))
        names = tuple(names) if names is not None and cells.ndim == 2 else None
        pandas = predictions if isinstance(predictions, pd.Series | pd.DataFrame) else None
        name = getattr(predictions, "name", None)
        return cls(title, cells, names, pandas, name if isinstance(name, str) else "")

    def only(self, rows: Array) -> "Given":
        """The rows of a mask, which must all be there. Numbers get a type of numbers."""
        missing = pd.isna(self.cells).reshape(len(rows), -1).any(axis=1) & rows
        refuse_rows(missing, f"A value of {self.title} is missing", "Fill in what was used instead, or drop the rows.")
        return Given(self.title, narrowed(self.cells[rows]), self.names, name=self.name)

    @property
    def is_numeric(self) -> bool:
        return self.cells.dtype.kind in "biuf"


@dataclass(frozen=True, eq=False)
class Form:
    """How one model spells its predictions. In the standard form, labels are positions in the sorted `classes`, and
    probabilities have a column for each.

    `columns` holds the class of each given column, or of the only one. Scores, of which only the order counts, become
    probabilities by the increasing map whose constants are `squash`.
    """

    kind: Literal["value", "label", "proba", "score"]
    classes: Array | None = None
    columns: tuple[int, ...] = ()
    names: tuple[Any, ...] | None = None
    squash: tuple[float, ...] = ()

    def read(self, given: Given) -> Array:
        if self.classes is None:
            return as_numbers(given.cells, given.title, "For labels, use a loss for classes, such as 'zero_one'.")
        if self.kind == "label":
            return positions_of(as_vector(given.cells, given.title), self.classes, given.title)
        cells = as_numbers(given.cells, given.title, "Give probabilities, as before.")
        if self.names and given.names and set(self.names) == set(given.names):
            cells = cells[:, [given.names.index(name) for name in self.names]]
        elif self.names and given.names and self.names != tuple(range(len(self.names))):
            raise InputError(f"{given.title} has the columns {given.names[:12]}, but the log had {self.names[:12]}.")
        if (width := cells[0].size) != len(self.columns):
            raise InputError(f"{given.title} has {count(width, 'column')}, where the log had {len(self.columns)}.")
        if self.squash:
            centre, spread, slope, offset = self.squash
            cells = expit(slope * np.arcsinh((cells - centre) / spread) + offset)
        order = [1 - self.columns[0], self.columns[0]] if cells.ndim == 1 else list(self.columns)
        chances = np.zeros((len(cells), len(self.classes)))
        chances[:, order] = probabilities(cells, given.title)
        return chances

    def spell(self, standard: Array, like: Given) -> Any:
        """As they were given. Named columns come back as a pandas frame, so that none is taken for another."""
        cells, index = standard, getattr(like.pandas, "index", None)
        if self.classes is not None and self.kind == "label":
            cells = self.classes[standard]
        elif self.classes is not None:
            cells = standard[:, self.columns if len(self.columns) > 1 else self.columns[0]]
        if like.names is not None:
            names = self.names if self.names and set(self.names) == set(like.names) else like.names
            return pd.DataFrame(cells, index, list(names))[list(like.names)]
        if like.pandas is None or cells.ndim > 1:
            return cells
        return pd.Series(cells, index, name=getattr(like.pandas, "name", None))


def probabilities(cells: Floats, title: str) -> Floats:
    """Rows × classes, from those or from the second of two. Rounding is undone."""
    chances = np.column_stack([1 - cells, cells]) if cells.ndim == 1 else cells
    totals, low, high = chances.sum(axis=1, keepdims=True), cells.min(), cells.max()
    if chances.min() >= -1e-6 and np.abs(totals - 1).max() <= ROUNDING:
        return np.clip(chances / totals, 0, 1)
    if low >= 0 and high <= 1:
        row = int(np.abs(totals - 1).argmax())
        fault = f"row {row} adds up to {totals[row, 0]:.3g}. Give a column for every class, and scale each row to 1"
    elif low >= 0 and 20 < high <= 100:
        fault = f"they reach {high:.3g}. If they are percentages, divide them by 100"
    else:
        mend = "a sigmoid (scipy.special.expit)" if cells.ndim == 1 else "a softmax (scipy.special.softmax, axis=1)"
        fault = f"they run from {low:.3g} to {high:.3g}, as logits do. Apply {mend} first"
    scores = " Scores that only rank the rows suit loss='roc_auc', and quantities 'squared'." if cells.ndim == 1 else ""
    raise InputError(f"{title} must be probabilities, from 0 to 1 and adding up to 1, but {fault}.{scores}")


def positions_of(labels: Array, classes: Array, title: str) -> Indices:
    codes, distinct = pd.factorize(labels)
    places = _places(distinct.tolist(), classes)
    if (places < 0).any():
        stranger = distinct.tolist()[places.argmin()]
        raise InputError(f"{title} holds {stranger!r}, which is not among the classes {classes.tolist()[:12]}.")
    return places[codes]


def _places(labels: Sequence[Any], classes: Array) -> Indices:
    """Or −1. A file does not keep a label's type, nor a model its case."""
    known = {str(label).strip().casefold(): place for place, label in enumerate(classes.tolist())}
    exact = {label: place for place, label in enumerate(classes.tolist())}
    return np.array([exact.get(label, known.get(str(label).strip().casefold(), -1)) for label in labels], np.intp)


def is_for_classes(given: Given, y: Array) -> bool:
    """Where the loss does not say. Among many numbered classes, a hit is far commoner than a miss by one."""
    if y.dtype.kind not in "iuf" or given.cells.ndim == 2 or not given.is_numeric:
        return True
    y, said = y[:MOST_ROWS].astype(float), given.cells[:MOST_ROWS].astype(float)
    levels, counts = np.unique(y, return_counts=True)
    if is_fractional(levels) or is_fractional(said):
        return len(levels) <= 2 and (set(levels) <= {0, 1} or 0 <= said.min() <= said.max() <= 1)
    misses = np.abs(y - said)[y != levels[counts.argmax()]]
    few = len(levels) <= MOST_CLASSES_INFERRED
    return few or (len(levels) <= len(y) / 2 and np.sum(misses == 0) > max(3 * np.sum(misses == 1), len(misses) / 10))


def labels_of(given: Given, labels: Array, classes: Any, *, of_chances: bool, by_rank: bool) -> tuple[Any, list[Any]]:
    """The kind of predictions, and the label of each column or else those that were predicted. `labels` are y's."""
    listed = None if classes is None else as_vector(classes, "classes").tolist()
    if given.cells.ndim == 2:
        return "proba", _column_labels(given, labels, listed)
    known = labels.tolist() if listed is None else listed
    distinct = pd.unique(given.cells)
    if by_rank and given.is_numeric and len(known) == 2:
        return "proba" if 0 <= distinct.min() <= distinct.max() <= 1 else "score", known
    # A pure leaf's probabilities are whole numbers too.
    if (is_fractional(distinct) and not is_fractional(labels)) or (of_chances and distinct.dtype.kind == "f"):
        if len(known) > 2:
            raise InputError(
                f"{given.title} holds one fraction a row, but there are {len(known)} classes. Give a column of "
                "probabilities for each class, or labels. If y is a quantity, use a loss such as 'squared'."
            )
        return "proba", known
    strangers = distinct[_places(distinct.tolist(), np.array(known, dtype=object)) < 0].tolist()
    if strangers and pd.Series(given.cells).isin(strangers).mean() > 0.5:
        raise InputError(
            f"{given.title} holds labels such as {strangers[:4]}, but the classes of y are {known[:12]}. Spell both "
            "alike. If these are quantities or scores, give a loss such as 'squared' or 'roc_auc'."
        )
    return "label", [*known, *strangers]


def _column_labels(given: Given, labels: Array, listed: list[Any] | None) -> list[Any]:
    width, known = given.cells.shape[1], labels.tolist()
    named = given.names is not None and given.names != tuple(range(width))
    if listed is not None and not len(set(listed)) == len(listed) == width:
        raise InputError(f"{given.title} has {width} columns, but classes lists {len(set(listed))}. List one for each.")
    if names := listed or (list(given.names or ()) if named else None):
        # Names such as p_cat and p_dog share a start, which a label's own first letters may lengthen.
        texts = list(map(str, names))
        starts = [at for at in range(1, len(texts[0])) if len({text[:at] for text in texts}) == 1]
        for spelt in (names, *([text[at:] for text in texts] for at in starts)):
            places = _places(spelt, labels)
            if sorted(places[places >= 0]) == list(range(len(known))):
                numbered = labels.dtype.kind in "iuf" and all(str(each).isdigit() for each in spelt)
                return [
                    known[at] if at >= 0 else int(e) if numbered else e for e, at in zip(spelt, places, strict=True)
                ]
    elif width == len(known):
        return known
    elif labels.dtype.kind in "iu" and 0 <= known[0] <= known[-1] < width:
        return list(range(width))
    stands = f"the classes {names[:12]}" if names else f"{width} classes"
    raise InputError(
        f"The columns of {given.title} stand for {stands}, but y holds {count(len(known), 'class', 'classes')}: "
        f"{known[:12]}. Give a column for each class, and name them as y spells them, or list them as classes=."
    )


def all_classes(labels: Array, others: Sequence[Any]) -> Array:
    """Those of y, and those that only the predictions know."""
    strangers = [each for each, place in zip(others, _places(others, labels), strict=True) if place < 0]
    return encode_labels(np.array([*labels.tolist(), *strangers], dtype=object))[0] if strangers else labels


def form_of(given: Given, kind: Any, labels: list[Any], classes: Array, y: Indices, positive: int) -> Form:
    if kind == "label":
        return Form(kind, classes)
    if given.cells.ndim == 2:
        return Form(kind, classes, tuple(_places(labels, classes).tolist()), given.names)
    if len(classes) != 2:
        raise InputError(f"{given.title} holds one probability a row, which takes two classes. List both as classes=.")
    if kind == "proba":
        return Form(kind, classes, (positive,))
    some = slice(None, None, len(y) // MOST_ROWS + 1)
    scores = as_numbers(given.cells[some], given.title, "")
    centre = float(np.median(scores))
    spread = float(np.mean(np.abs(scores - centre))) or 1.0
    terms = np.outer(np.arcsinh((scores - centre) / spread), [0, 1])[None]
    slope, below, above = fit_scores(terms, 1 * (y[some] == positive), np.ones(len(scores)))
    return Form(kind, classes, (positive,), squash=(centre, spread, float(np.clip(slope, 0.1, 3)), above - below))


def refuse_scrambled(given: Given, form: Form, chances: Floats, y: Indices) -> None:
    """Columns that nothing names were taken in sorted order. Refuse that, if another order is far better."""
    n_classes, said, y = chances.shape[1], chances[:MOST_ROWS].argmax(axis=1), y[:MOST_ROWS]
    table = np.bincount(said * n_classes + y, minlength=n_classes**2).reshape(n_classes, -1)
    # Each class counts the same, so that a model which always names one class is not taken for scrambled.
    rates = table / np.maximum(table.sum(axis=0), 1)
    columns, better = linear_sum_assignment(rates, maximize=True)
    gained = min(np.mean(rates[columns, better] - rates.diagonal()), np.mean(better[said] == y) - np.mean(said == y))
    if gained > max(SCRAMBLED, 4 * np.sqrt(n_classes / len(y))):
        classes = np.asarray(form.classes)
        if len(form.columns) == 1:
            taken, other = classes.tolist()[form.columns[0]], classes.tolist()[1 - form.columns[0]]
            mend = (
                f"It was read as the chance of {taken!r}, and seems to be that of {other!r}. Say which, as pos_label="
            )
        else:
            mend = f"Its columns seem to be in the order {classes[better].tolist()[:12]}. List them as classes="
        raise InputError(
            f"As read, {given.title} is right on {np.mean(said == y):.0%} of the rows, where other classes for it "
            f"would give {np.mean(better[said] == y):.0%}. {mend}."
        )
