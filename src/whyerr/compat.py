"""Drop-in replacements for other libraries' functions."""

import secrets
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import FitError, InputError, unknown_name
from whyerr._data.columns import (
    DOUBLES_HELD,
    as_column,
    as_numbers,
    check_weights,
    encode_labels,
    index_notes,
    refuse_many_classes,
    refuse_target_scale,
)
from whyerr._data.rows import as_table, copy_rows, count_columns, count_rows, take_columns, take_fit_params, take_rows
from whyerr._engine import Engine, Job, Key, Schedule, Split, Task, check_model, model_role
from whyerr._engine.fit.cautions import validates_itself
from whyerr._engine.fit.models import is_pairwise
from whyerr._engine.fit.outputs import Network, is_network, predict

Parts = tuple[np.float64, np.float64, np.float64]
_LOSSES = ("0-1_loss", "mse")
MANY_TEST_ROWS = 500_000
MOST_CLASS_CODES = 5

__all__ = ["bias_variance_decomp"]


@dataclass(eq=False)
class Resamples:
    """Round r is the r-th draw of one random stream. A worker replays the stream, so no round's rows are stored."""

    X: Any
    y: Array
    X_test: Any
    seed: Any
    weights: Floats | None
    fit_params: dict[str, Any]
    pairwise: bool
    _stream: Any = field(default=None, init=False)
    _next_round: int = field(default=0, init=False)

    def size(self, sample: Key) -> int:
        return len(self.y)

    def split(self, sample: Key) -> Split:
        rows = self._rows(sample[0])
        X, X_test = take_rows(self.X, rows), copy_rows(self.X_test)
        if self.pairwise:
            X, X_test = take_columns(X, rows), take_columns(X_test, rows)
        params = take_fit_params(self.fit_params, rows, len(self.y))
        return Split(X, self.y[rows], X_test, None if self.weights is None else self.weights[rows], fit_params=params)

    def _rows(self, round_: int) -> Array:
        if self._stream is None or round_ < self._next_round:
            self._stream, self._next_round = np.random.RandomState(self.seed), 0
        while True:
            rows = self._stream.randint(0, len(self.y), len(self.y))
            self._next_round += 1
            if self._next_round > round_:
                return rows


class _UnknownLoss(InputError, NotImplementedError):
    """Code written for mlxtend catches the second."""


def bias_variance_decomp(
    estimator: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    loss: str = "0-1_loss",
    num_rounds: int = 200,
    random_seed: int | None = None,
    *,
    n_jobs: int | None = -1,
    **fit_params: Any,
) -> tuple[np.float64, np.float64, np.float64]:
    """The average loss, bias and variance over bootstrap refits, with the numbers of mlxtend's function of this name.

    The bias is the loss of the mean prediction (`"mse"`) or of the majority vote (`"0-1_loss"`) against the observed
    targets, so it includes the noise. The variance is the mean loss of single refits against that prediction; under
    0-1 loss the two need not add up to the loss. `whyerr.diagnose` separates the noise and gives intervals.

    `estimator` is copied for each round and keeps its own seed. It may be a function that builds a new model.
    `fit_params` go to its `fit`; those with a value for each training row follow their rows.

    With L the loss, f a refit and f̄ the mean or the vote, each averaged over test rows and rounds:

        loss = L(y, f)    bias = L(y, f̄)    variance = L(f̄, f)

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(300)
    >>> loss, bias, variance = whyerr.compat.bias_variance_decomp(
    ...     LinearRegression(), X[:200], y[:200], X[200:], y[200:], loss="mse", num_rounds=20, random_seed=0
    ... )
    >>> print(bias > variance, abs(bias + variance - loss) < 1e-12)
    True True
    """
    if loss not in _LOSSES:
        raise _UnknownLoss(str(unknown_name("loss", loss, _LOSSES)))
    if not isinstance(num_rounds, Integral) or num_rounds < 2:
        raise InputError(f"num_rounds must be a whole number of at least 2 to show any variance, not {num_rounds!r}.")
    seed = secrets.randbits(32) if random_seed is None else random_seed
    try:
        engine_seed = int(np.random.RandomState(seed).randint(2**31 - 1))
    except (TypeError, ValueError) as error:
        raise InputError(f"random_seed must be None or a whole number from 0 to 2³² − 1, not {seed!r}.") from error
    example, classify = check_model(estimator), loss == "0-1_loss"
    X, X_new = as_table(X_train, "X_train"), as_table(X_test, "X_test")
    y, y_new, classes = _targets(y_train, y_test, X, X_new, classify)
    weights = fit_params.pop("sample_weight", None)
    notes = index_notes({"X_train": X_train, "y_train": y_train, "sample_weight": weights})
    notes += index_notes({"X_test": X_test, "y_test": y_test})
    weights = None if weights is None else check_weights(weights, len(y))
    source = Resamples(X, y, X_new, seed, weights, fit_params, is_pairwise(example))

    job = Job(estimator, source, "label" if classify else "value", classes, reseed=False)
    if is_network(example):
        positions = None if classes is None else np.arange(len(classes))
        job = replace(job, model=partial(Network, estimator, classify=classify), classes=positions)
    elif not classify and model_role(example) == "classifier":
        job = replace(job, extract=partial(predict, output="value", labels=None, y_shape=y.shape))
    if n_jobs == -1 and len(y_new) >= max(MANY_TEST_ROWS, len(y)):
        # Each worker would hold its own copy of the test rows, and send back as much as it computes.
        n_jobs = 1

    parts, remarks = _refit(job, _forms(source), y_new, num_rounds, engine_seed, Schedule(n_jobs=n_jobs))
    for note in (*map(str, notes), *_cautions(example, y, classify), *remarks):
        warnings.warn(note, UserWarning, stacklevel=2)
    return parts


def _refit(
    job: Job, forms: list[Resamples], y: Array, n_rounds: int, seed: int, schedule: Schedule
) -> tuple[Parts, tuple[str, ...]]:
    """The loss, bias and variance on the first form of the table that the model takes, and the engine's notes."""
    failures: dict[Any, FitError] = {}
    for form in forms:
        with Engine({"rounds": replace(job, source=form)}, seed=seed, schedule=schedule) as engine:
            rounds = (fit.predictions for _, fit in engine.stream(Task("rounds", (r,)) for r in range(n_rounds)))
            try:
                parts = _squared(rounds, y) if job.classes is None else _zero_one(rounds, y, len(job.classes))
            except FitError as error:
                failures[form] = error
                if engine.n_fits:
                    raise
            else:
                return parts, tuple(map(str, engine.notes))
    raise failures[job.source]


def _targets(y: Any, y_test: Any, X: Any, X_test: Any, classify: bool) -> tuple[Array, Array, Array | None]:
    y = as_column(y, "y_train", count_rows(X), several=not classify)
    y_test = as_column(y_test, "y_test", count_rows(X_test), several=not classify)
    if not len(y) or not len(y_test):
        raise InputError(f"{'X_test' if len(y) else 'X_train'} has no rows. Give some.")
    if hasattr(X, "shape") and hasattr(X_test, "shape") and count_columns(X) != count_columns(X_test):
        raise InputError(f"X_train has {count_columns(X):,} columns but X_test has {count_columns(X_test):,}.")
    if classify:
        alike = (y.dtype.kind in "biuf") == (y_test.dtype.kind in "biuf")
        classes, positions = encode_labels(np.concatenate([y, y_test], dtype=None if alike else object))
        refuse_many_classes(len(classes), len(positions))
        return positions[: len(y)], positions[len(y) :], classes
    if y.shape[1:] != y_test.shape[1:]:
        raise InputError(f"y_train has shape {y.shape} but y_test has {y_test.shape}. Give both the same outputs.")
    mend = "Use loss='0-1_loss' for labels."
    doubles = as_numbers(y, "y_train", mend)
    refuse_target_scale(doubles, power=2, held=DOUBLES_HELD, name="y_train")
    # A model may compute in the precision of its targets.
    return doubles if y.dtype == object else y, as_numbers(y_test, "y_test", mend), None


def _forms(source: Resamples) -> list[Resamples]:
    """The tables to try in turn. mlxtend turns frames into arrays; some models rely on that and others need names."""
    frames = [table for table in (source.X, source.X_test) if hasattr(table, "iloc")]
    if not frames:
        return [source]
    X, X_test = (table.to_numpy() if hasattr(table, "iloc") else table for table in (source.X, source.X_test))
    arrays = replace(source, X=X, X_test=X_test)
    kinds = frames[0].dtypes if frames[0].ndim == 2 else [frames[0].dtype]
    return [arrays, source] if all(kind.kind in "biuf" for kind in kinds) else [source, arrays]


def _squared(rounds: Iterable[Array], y: Floats) -> Parts:
    """Welford's update keeps the variance exact when predictions are large beside their spread."""
    mean, loss, spread, n = np.zeros_like(y), 0.0, 0.0, 0
    for n, predictions in enumerate(rounds, start=1):
        miss = predictions - y
        loss += np.vdot(miss, miss)
        miss -= mean
        spread += np.vdot(miss, miss) * (n - 1) / n
        mean += miss / n
    return np.float64(loss / (n * y.size)), np.vdot(mean, mean) / y.size, np.float64(spread / (n * y.size))


def _zero_one(rounds: Iterable[Array], y: Array, n_classes: int) -> Parts:
    """A tied vote goes to the smallest label."""
    votes, rows = np.zeros((len(y), n_classes), dtype=np.int32), np.arange(len(y))
    for predictions in rounds:
        votes[rows, predictions] += 1
    total = votes.sum(dtype=np.int64)
    wrong, dissenting = total - votes[rows, y].sum(dtype=np.int64), total - votes.max(axis=1).sum(dtype=np.int64)
    return wrong / total, np.mean(votes.argmax(axis=1) != y), dissenting / total


def _cautions(model: Any, y: Array, classify: bool) -> Iterator[str]:
    if not classify and (model_role(model) == "classifier" or _looks_like_codes(y)):
        yield "The targets look like class codes, which 'mse' treats as numbers. Use loss='0-1_loss' for classes."
    if validates_itself(model):
        yield (
            "This model validates on some of its training rows. A bootstrap sample repeats rows, so they leak into "
            "that validation and the model tunes itself badly. whyerr.diagnose samples without repeats."
        )


def _looks_like_codes(y: Array) -> bool:
    codes = np.unique(y) if y.dtype.kind in "iu" else ()
    return 3 <= len(codes) <= MOST_CLASS_CODES and np.array_equal(codes, np.arange(len(codes)))
