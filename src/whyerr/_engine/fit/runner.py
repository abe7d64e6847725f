"""One fit of one job, from its key to checked predictions, under the same conditions in any process."""

import random
import re
import sys
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Any

import joblib
import numpy as np
import sklearn

from whyerr._core.arrays import Array
from whyerr._core.errors import FitError, InputError
from whyerr._core.notes import Note, Remark
from whyerr._core.wording import failure_kind, failure_text, message_of, shortened
from whyerr._data.rows import count_rows
from whyerr._engine.fit.cautions import refuse_failed_training, refuse_warm_start
from whyerr._engine.fit.cloning import WeightWatch, confine, private_files, reseed, seed_for, seed_globals, unfitted
from whyerr._engine.fit.models import is_factory, model_role, needs_codes
from whyerr._engine.fit.outputs import Labels, constant_class, form_for, method_for, predict, standardise
from whyerr._engine.fit.shortcuts import LeastSquares, are_counts, as_arrays, closed_forms, has_stages, last_step
from whyerr._engine.fit.training import (
    fit_as_refitted,
    fit_by_row,
    ignores_groups,
    inner_boosters,
    outer_booster,
)
from whyerr._engine.isolation import TURN, interruptible, one_thread, recorded_warnings, silenced
from whyerr._engine.tasks import Fit, Job, Key, Outcome, Split, Task
from whyerr._libraries import adapter_for, imported_adapters

LONGEST_WARNING = 240


class Fitter:
    """Works out once what a job's model needs, so that each fit costs little beyond the model's own time."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._template = template = unfitted(job.model)
        if not is_factory(job.model):
            refuse_warm_start(template)
        self._classify = job.classes is not None and job.output != "value"
        self._recode = self._classify and needs_codes(template, np.asarray(job.classes))
        self._stopping: tuple[bool, bool] | None = None
        self._watch = WeightWatch()
        self._ignores_groups = ignores_groups(template)
        plain = job.shortcuts and job.extract is None and not is_factory(job.model)
        self._least_squares = _least_squares(template, job) if plain and job.output == "value" else None
        self._staged = bool(plain and job.stages and are_counts(job.stages[1]) and has_stages(template, job.stages[0]))

    def __call__(self, sample: Key, seed: int, remarks: list[Note]) -> Array:
        job = self._job
        split = job.source.split(sample)
        split = as_arrays(split) if self._least_squares else split
        known = closed_forms(self._least_squares, split) if self._least_squares else [None]
        if job.stages is None and known[0] is not None:
            return known[0]
        y, labels = self._labelled(split.y)
        if labels and len(labels.present) == 1 and job.extract is None:
            remarks.append(Remark.ONE_CLASS())
            constant = constant_class(labels.present[0], labels.n_classes, count_rows(split.X_test), job.output)
            return np.stack([constant] * len(job.stages[1])) if job.stages else constant
        if split.groups is not None and self._ignores_groups:
            remarks.append(Remark.LEAKY_FOLDS())
        if split.groups is not None and self._stops_early(split)[1]:
            remarks.append(Remark.LEAKY_STOPPING())
        if job.stages is None:
            return self._output(self._fit(split, y, seed, {}), split, labels)

        param, values = job.stages
        if self._staged and not self._stops_early(split)[0]:
            known = list(map(self._from_one_fit(split, y, labels, seed, param, list(values)).get, values))
        rows = []
        for value, predictions in zip_longest(values, known):
            if predictions is None:
                split = job.source.split(sample)
                model = self._fit(split, self._labelled(split.y)[0], seed, {param: value})
                predictions = self._output(model, split, labels)
            rows.append(predictions)
        return np.stack(rows)

    def fitted(self, split: Split, seed: int) -> Any:
        """A model to be kept, with its own seeds, threads and labels."""
        y = self._job.classes[split.y] if self._job.classes is not None and self._classify else split.y
        if y.ndim > 1 and split.y_form and model_role(self._template) == "classifier":
            y = y.astype(split.y_form.dtype or bool)
        elif split.y_form and split.y_form.is_column and not form_for(self._template, split.y_form):
            y = y[:, None]  # Some models then predict a column, too.
        with TURN, _borrowed_globals(), silenced():
            return self._fit(split, y, seed, {}, to_keep=True)

    def _stops_early(self, split: Split) -> tuple[bool, bool]:
        """Whether it has an outer booster, and inner ones. Every split asks the same of `fit`."""
        if self._stopping is None:
            model, params = self._template, split.fit_params
            self._stopping = outer_booster(model, params) is not None, bool(inner_boosters(model, params))
        return self._stopping

    def _labelled(self, y: Array) -> tuple[Array, Labels | None]:
        """The target as the model should see it: the user's own labels, since `class_weight` refers to them."""
        classes = self._job.classes
        if classes is None or not self._classify:
            return y, None
        present = np.flatnonzero(np.bincount(y, minlength=len(classes)))
        if self._recode:
            return np.searchsorted(present, y), Labels(dict(enumerate(present.tolist())), present, len(classes))
        meaning = {label: position for position, label in enumerate(classes.tolist())}
        return classes[y], Labels(meaning, present, len(classes))

    def _fit(self, split: Split, y: Array, seed: int, settings: dict[str, Any], *, to_keep: bool = False) -> Any:
        job = self._job
        seed_globals(seed)
        model = unfitted(job.model if is_factory(job.model) else self._template)
        if is_factory(job.model) and model is self._template:
            raise InputError("The model's factory returns the same object each time. Make it build a new model.")
        if settings:
            model.set_params(**{name: _private_copy(value) for name, value in settings.items()})
        if not to_keep:
            confine(model)
        if job.reseed and not to_keep:
            reseed(model, seed, only_unseeded=split.keeps_seeds)
        outer, inner = self._stops_early(split)
        form = None if outer else form_for(model, split.y_form)
        target = form.restore(y, split.X) if form else y
        # Seeking boosters anew would cost as much as a small fit.
        fit = partial(fit_as_refitted, seed=seed) if outer or inner else fit_by_row
        self._watch.before_fit(model, copied=not is_factory(job.model))
        with private_files(model, split.fit_params or {}) as params:
            fit(model, split.X, target, params, split.weights, split.groups, split.time)
        self._watch.after_fit(model)
        if _generators():
            refuse_failed_training(model)
        return model

    def _output(self, model: Any, split: Split, labels: Labels | None) -> Array:
        if self._job.extract is None:
            return predict(model, split.X_test, self._job.output, labels, split.y.shape)
        extracted = np.asarray(self._job.extract(model, split.X_test))
        if extracted.dtype.hasobject:
            raise TypeError("extract must give an array of numbers")
        return extracted

    def _from_one_fit(
        self, split: Split, y: Array, labels: Labels | None, seed: int, param: str, values: list[int]
    ) -> dict[int, Array]:
        output, shape = self._job.output, (count_rows(split.X_test), *split.y.shape[1:])
        last, X = last_step(self._fit(split, y, seed, {param: max(values)}), split.X_test)
        method = method_for(last, output)
        return {
            value: standardise(raw, method, last, output, labels, shape)
            for value, raw in adapter_for(last).staged(last, X, y, method, values)
        }


def _least_squares(model: Any, job: Job) -> list[LeastSquares] | None:
    if job.stages:
        return LeastSquares.along(model, *job.stages)
    settings = LeastSquares.recognise(model)
    return [settings] if settings else None


def _private_copy(value: Any) -> Any:
    return unfitted(value) if hasattr(value, "fit") and not isinstance(value, type) else value


class Runner:
    """All that a worker needs: the jobs, the seed, and the caller's scikit-learn and warning settings."""

    def __init__(self, jobs: Mapping[str, Job], seed: int) -> None:
        self.jobs = dict(jobs)
        self.seed = seed
        self.config = sklearn.get_config()
        self._filters = [_portable(*each[:4]) for each in warnings.filters]
        self._fitters: dict[str, Fitter] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fitters": {}}

    def run(self, tasks: Sequence[Task]) -> list[Outcome]:
        """The outcomes in order, up to the first failure that ends the run."""
        outcomes: list[Outcome] = []
        with (
            TURN,
            sklearn.config_context(**self.config),
            _borrowed_globals(),
            recorded_warnings(self._is_wanted) as caught,
            silenced(),
        ):
            seeded = _generators()
            for task in tasks:
                with interruptible():
                    outcome = self._attempt(task, caught)
                if _generators() != seeded:
                    break
                outcomes.append(outcome)
                if outcome.fit is None and not self.jobs[task.job].optional:
                    return outcomes
            else:
                return outcomes
        # The fit itself imported a library, which could not be seeded beforehand. Now it can.
        return outcomes + self.run(tasks[len(outcomes) :])

    def _attempt(self, task: Task, caught: list[warnings.WarningMessage]) -> Outcome:
        remarks: list[Note] = []
        try:
            if task.job not in self._fitters:
                self._fitters[task.job] = Fitter(self.jobs[task.job])
            caught.clear()
            start = time.perf_counter()
            predictions = self._fitters[task.job](task.sample, seed_for(self.seed, task.sample), remarks)
        except SystemExit as error:
            failure = f"It tried to end the program, with SystemExit({error.code!r})."
            return Outcome(task, None, failure=failure, traceback=traceback.format_exc())
        except Exception as error:
            bad_input = isinstance(error, InputError)
            failure = message_of(error) if bad_input or isinstance(error, FitError) else failure_text(error)
            return Outcome(task, None, failure=failure, bad_input=bad_input, traceback=traceback.format_exc())
        fit = Fit(predictions, time.perf_counter() - start)
        remarks += map(_remark, caught)
        return Outcome(task, fit, tuple(dict.fromkeys(remarks)))

    def _is_wanted(self, warning: warnings.WarningMessage) -> bool:
        """Whether the caller's filters would let it through. They are matched by name, which travels anywhere."""
        kinds = {f"{kind.__module__}.{kind.__qualname__}" for kind in warning.category.__mro__}
        for ignore, message, category, module in self._filters:
            matches = category in kinds and re.match(message, str(warning.message), re.IGNORECASE)
            if matches and (not module or re.match(module, _module_at(warning.filename))):
                return not ignore
        return True


def _generators() -> list[str]:
    return [adapter.package for adapter in imported_adapters() if adapter.has_generator]


def _portable(action: str, message: Any, category: Any, module: Any) -> tuple[bool, str, str, str]:
    def pattern(given: Any) -> str:
        return re.escape(given) + "$" if isinstance(given, str) else getattr(given, "pattern", "")

    return action == "ignore", pattern(message), f"{category.__module__}.{category.__qualname__}", pattern(module)


@lru_cache(maxsize=256)
def _module_at(filename: str) -> str:
    loaded = list(sys.modules.items())
    return next((name for name, module in loaded if getattr(module, "__dict__", {}).get("__file__") == filename), "")


def _remark(warning: warnings.WarningMessage) -> Note:
    paragraph = " ".join(str(warning.message).strip().split("\n\n")[0].split()).rstrip(".:")
    return Remark.WARNING(failure_kind(warning.message), shortened(paragraph, LONGEST_WARNING))


@contextmanager
def _borrowed_globals() -> Iterator[None]:
    """One thread for every library, and the caller's random streams put back."""
    with ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        stack.callback(random.setstate, random.getstate())
        for adapter in imported_adapters():
            stack.enter_context(adapter.borrow_globals())
        stack.enter_context(one_thread())
        stack.enter_context(joblib.parallel_config("sequential", n_jobs=1))
        yield
