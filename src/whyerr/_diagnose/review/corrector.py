"""What corrects a fixed model's predictions. Users' saved correctors name these classes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from whyerr._changes.corrections import Correction, corrected_by
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._data.encoding import EncodedTable, TableEncoder
from whyerr._data.predictions import Form, Given
from whyerr._data.rows import as_table, count_rows
from whyerr._learners.references import input_for
from whyerr._learners.stacking import belief_of
from whyerr._stats.blend import Blend, blend_for
from whyerr._stats.calibration import chances_at, fit_scores, scores_of
from whyerr._study.evidence import Design, relative_weights
from whyerr._study.outcomes import check_length

OF_RESIDUALS = "residuals: "
MOST_CLASSES_SHOWN = 20
MOST_CELLS = 60_000  # rows × classes, from which the members' weights are learned
ROWS_FOR_AN_OFFSET = 40  # of each class
LEAST_WEIGHT = 0.03  # A lighter member is not worth its time, or its room in a saved corrector.

Outputs = dict[str, Floats]  # by a member's name, for each row


def as_belief(predictions: Array, n_classes: int) -> Floats:
    """A label is a class that is held certain."""
    return np.eye(n_classes)[predictions] if n_classes and predictions.ndim == 1 else predictions


def beside_predictions(tables: Sequence[EncodedTable], belief: Floats, n_classes: int) -> tuple[Any, Array]:
    """What a model of the residuals reads: the columns and then the predictions. With a flag for each category."""
    said, flags = belief.reshape(len(belief), -1), np.zeros(belief[0].size, bool)
    if n_classes > MOST_CLASSES_SHOWN:
        said, flags = np.column_stack([belief.argmax(axis=1), belief.max(axis=1)]), np.array([True, False])
    elif n_classes:
        logs = scores_of(belief)[1]
        said, flags = logs[:, 1:] - logs.mean(axis=1, keepdims=True), flags[1:]
    blocks, flags = [*(each.values for each in tables), said], np.r_[*(each.categorical for each in tables), flags]
    return sparse.hstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.hstack(blocks), flags


@dataclass(frozen=True, eq=False)
class Mix:
    """Joins the predictions with the `terms` of some members: a `blend` for values, or a `point` for `chances_at`."""

    names: tuple[str, ...]
    blend: Blend | None = None
    point: Floats | None = None

    @classmethod
    def learn(cls, design: Design, belief: Floats, outputs: Outputs, rows: Indices) -> "Mix":
        """The weights with the least loss. Members that get next to none are dropped, and the others weighed again."""
        rows, n_classes = rows[:: len(rows) * belief[0].size // MOST_CELLS + 1], design.n_classes
        y, weights, names = design.data.y[rows], relative_weights(design.data)[rows], tuple(outputs)
        with_offsets = n_classes == 2 or len(rows) >= ROWS_FOR_AN_OFFSET * n_classes
        while True:
            terms = terms_of(belief[rows], {name: outputs[name][rows] for name in names}, classify=bool(n_classes))
            if n_classes:
                free = np.r_[np.ones(len(terms), bool), np.full(n_classes, with_offsets)]
                mix = cls(names, point=(point := fit_scores(terms, y, weights, free=free)))
                # These weights are free, so a negative one may only offset another. They go one at a time.
                kept = (shares := point[2 : len(terms)]) >= LEAST_WEIGHT
                kept |= shares > shares.min(initial=np.inf)
            else:
                mix = cls(names, blend=(blend := blend_for(design.loss, terms, y, weights)))
                kept = blend.weights[1:] >= LEAST_WEIGHT
            if kept.all():
                return mix
            names = tuple(compress(names, kept))

    def __call__(self, belief: Floats, outputs: Outputs, rows: Any = slice(None)) -> Floats:
        terms = terms_of(belief[rows], {name: outputs[name][rows] for name in self.names}, classify=self.blend is None)
        return chances_at(np.asarray(self.point), terms) if self.blend is None else self.blend(terms)


def terms_of(belief: Floats, outputs: Outputs, *, classify: bool) -> Floats:
    """Terms × rows (× classes). The predictions come first: as they are, or as the two scores of a recalibration."""
    if not classify:
        return np.stack([belief, *(each + belief * name.startswith(OF_RESIDUALS) for name, each in outputs.items())])
    terms = list(scores_of(belief))
    for name, each in outputs.items():
        if name.startswith(OF_RESIDUALS):  # A step along the gradient, at about the scale of log odds.
            terms.append(4 * (np.column_stack([0 * each, each]) if each.ndim == 1 else each))
        else:
            terms.append(scores_of(each)[1])
    return np.stack(terms)


@dataclass(frozen=True, eq=False, repr=False)
class Corrector:
    """Corrects the predictions of one fixed model. `diagnose_predictions` makes it, and joblib or pickle can save it.

    It may hold models that were fitted on the log, and those may hold some of its rows. Share it as you would the log.

    Examples
    --------
    >>> import numpy as np
    >>> import whyerr
    >>> predictions, noise = np.random.default_rng(0).normal(size=(2, 400))
    >>> review = whyerr.diagnose_predictions(predictions, predictions + 3 + 0.1 * noise)
    >>> review.corrector.correct([0.0, 1.0]).round(1).tolist()
    [3.0, 4.0]
    """

    _form: Form
    _steps: tuple[Correction, ...] = ()
    _mix: Mix | None = None
    _gains: Floats | None = None
    _members: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    _encoder: TableEncoder | None = None
    _features: tuple[str, ...] = ()

    def correct(self, predictions: Any, X: Any = None) -> Any:
        """The corrected predictions, in the form that the log had: values, labels or probabilities.

        `X` holds the same columns as the log did, and is needed only if the corrector reads them. Under a score of
        labels such as F1, probabilities are tilted so that the likeliest class is the best decision.
        """
        corrected = self._corrected(given := Given.of(predictions), X)
        return self._form.spell(corrected.argmax(axis=1) if self._form.kind == "label" else corrected, given)

    def decide(self, predictions: Any, X: Any = None) -> Array:
        """For classes, the label to act on in each row."""
        if self._form.classes is None:
            raise InputError("These predictions are numbers, so there is no class to decide on. Use correct.")
        return self._form.classes[self._corrected(Given.of(predictions), X).argmax(axis=1)]

    def __repr__(self) -> str:
        parts = [step.name for step in self._steps] + [*(self._mix.names or ["rescaling"] if self._mix else ())]
        return f"Corrector({'; '.join(parts if self._gains is None else [*parts, 'the best decision']) or 'no change'})"

    @property
    def _n_classes(self) -> int:
        return 0 if self._form.classes is None else len(self._form.classes)

    def _corrected(self, given: Given, X: Any) -> Floats:
        belief = as_belief(self._form.read(given.only(np.ones(len(given.cells), bool))), self._n_classes)
        if not self._n_classes and belief.ndim > 1:
            raise InputError(
                f"predictions must hold one number a row, as in the log, but has the shape {belief.shape}."
            )
        table = self._table(X, len(belief))
        stepped = corrected_by(self._steps, belief)
        beside = beside_predictions([table] if table else [], stepped, self._n_classes)[0] if self._members else None

        def output(name: str, model: Any) -> Floats:
            if name.startswith(OF_RESIDUALS) or table is None:
                return model.predict(beside)
            return belief_of(model, input_for(model, table), self._n_classes)

        outputs = {name: np.mean([output(name, each) for each in fits], axis=0) for name, fits in self._members.items()}
        return self._joined(belief, outputs)

    def _table(self, X: Any, n_rows: int) -> EncodedTable | None:
        if self._encoder is None:
            return None
        if X is None:
            raise InputError("This corrector reads the rows' columns. Give them, as in correct(predictions, X).")
        check_length("X", count_rows(X := as_table(X)), n_rows, "predictions")
        table = self._encoder.transform(X)
        return table.only(np.isin(table.names, self._features))

    def _joined(self, belief: Floats, outputs: Outputs, rows: Any = slice(None)) -> Floats:
        belief = corrected_by(self._steps, belief[rows])
        belief = self._mix(belief, {name: outputs[name][rows] for name in self._mix.names}) if self._mix else belief
        if self._gains is None:
            return belief
        # Less each class's worst outcome, the expected gains are in the same order, and none is negative.
        tilted = belief @ (self._gains - self._gains.min(axis=1, keepdims=True)) + 1e-300
        return tilted / tilted.sum(axis=1, keepdims=True)
