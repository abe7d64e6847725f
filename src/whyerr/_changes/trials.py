"""Changes fitted on the model's own samples, each with its paired gain, its model and its code."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import FixedThresholdClassifier

from whyerr._changes import corrections
from whyerr._changes.changes import Change
from whyerr._changes.corrected import CorrectedClassifier, CorrectedRegressor
from whyerr._changes.corrections import Correction, Examples, Threshold
from whyerr._changes.subject import (
    UNCHANGED,
    Call,
    Original,
    Reset,
    Script,
    Sourced,
    build,
    chained,
    clonable,
    script_of,
)
from whyerr._checks.gate import ids_to_ignore
from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._engine import Dataset, Task
from whyerr._engine.fit.models import needs_codes
from whyerr._engine.fit.training import stops_on_held_rows, takes_groups, takes_plain_keywords
from whyerr._stats.differences import Difference
from whyerr._stats.means import Rows
from whyerr._stats.subsamples import FitKey
from whyerr._study.evidence import Evidence, Predictions
from whyerr._study.paired import fits_of, for_the_next_stretch, paired_difference, paired_gain
from whyerr._study.plan import thinned
from whyerr._study.readings import HeldOutPredictions
from whyerr._study.study import Study

HALVES = (FitKey(0, 1, 0), FitKey(0, 1, 1))
# Test rows that settle a paired gain. Where classes are uneven, a fifth as many must lie outside the commonest.
AMPLE_ROWS = {"quick": 20_000, "standard": 40_000, "thorough": np.inf}


@dataclass(frozen=True, eq=False)
class Delivered:
    """A change as the user gets it: with its corrections learned, from these `examples`, and built in."""

    model: Any
    script: Script | None
    corrections: list[Correction]
    examples: Examples

    @property
    def code(self) -> str | None:
        return None if self.script is None else self.script.line


@dataclass(eq=False)
class _Fitted:
    """One model's job. `model` is held so that its id stays its own."""

    job: str
    model: Any
    held: dict[FitKey, HeldOutPredictions]
    seconds: list[float]
    failure: str | None = None


class Trials:
    """`evidence` is that of the `subject`, which got `data`. Changes that differ only in corrections share fits.

    `tops` are the training folds on which changes are measured: all of them, or on a large table the first few.
    """

    def __init__(
        self, study: Study, evidence: Evidence, subject: Original, data: Dataset | None = None, **fields: Any
    ) -> None:
        """`fields` are those of every `Job`."""
        self.study, self.evidence, self.subject, self.original = study, evidence, subject, Change.none(subject)
        self.tops = _ample_folds(evidence, AMPLE_ROWS[study.options.effort])
        self._data, self._fields, self._rows = data, fields, evidence.most_doubtful_rows()
        self._ignored = ids_to_ignore([subject.model], study.findings)
        self._fitted: dict[tuple[int, str], _Fitted] = {}
        self._held: dict[tuple[Change, tuple[FitKey, ...], bool], Predictions] = {}
        self._errors: dict[int, tuple[Floats, Rows]] = {}
        self.know(self.original, evidence.held, evidence.seconds[:1])

    def know(self, change: Change, held: Predictions, seconds: Iterable[float] = ()) -> None:
        """Predictions that were made elsewhere."""
        held = {key: HeldOutPredictions(thinned(m.at, key), thinned(m.predictions, key)) for key, m in held.items()}
        self._fitted[self._key(change)] = _Fitted("", change.model, held, list(seconds))

    def run(self, changes: Iterable[Change], keys: Sequence[FitKey], *, optional: bool = False) -> list[Change]:
        """Fit what is missing, and give the changes that have never failed, for failures are not random.

        A failure on an `optional` sample is not held against a change.
        """
        changes, wanted = list(changes), dict[Task, _Fitted]()
        for change in sorted(changes, key=lambda each: -each.cost):
            if (fitted := self._fitted.get(self._key(change)) or self._enter(change)).job and not fitted.failure:
                wanted |= {Task(fitted.job, key): fitted for key in keys if key not in fitted.held}
        fits = self.study.fit(wanted) if wanted else {}
        for task, fitted in wanted.items():
            if task not in fits:
                fitted.failure = fitted.failure or (None if optional else self.study.engine.failures[task])
                continue
            key = FitKey(*task.sample)
            fitted.held[key] = HeldOutPredictions(
                thinned(self.evidence.subsamples.test(key), key), fits[task].predictions
            )
            fitted.seconds += [fits[task].seconds] if key.rung == 0 else []
        return [change for change in changes if optional or self._is_sound(change, keys)]

    def is_fitted(self, change: Change) -> bool:
        return self._key(change) in self._fitted

    def failure(self, change: Change) -> str | None:
        return self._fitted[self._key(change)].failure

    def fit_time(self, change: Change) -> float:
        """As a multiple of the model's own."""
        changed, base = (
            np.median(self._fitted[self._key(each)].seconds or [np.nan]) for each in (change, self.original)
        )
        return float(changed / max(base, 1e-9))

    def held(self, change: Change, keys: Sequence[FitKey], *, as_corrected: bool = False) -> Predictions:
        """Those that it has of these fits on one rung. `as_corrected`: only on the rows that corrections test."""
        fitted = self._fitted[self._key(change)]
        keys = tuple(key for key in keys if key in fitted.held)
        crossed = bool(keys and (change.corrections or (as_corrected and self.evidence.data.time is not None)))
        if (change, keys, crossed) not in self._held:
            held = {key: fitted.held[key] for key in keys}
            made = corrections.cross_fit(change.corrections, self.evidence, held) if crossed else held
            self._held[change, keys, crossed] = made
        return self._held[change, keys, crossed]

    def beliefs(self, change: Change) -> Floats | None:
        """Its value, or its probabilities, for each scored row. None where some tested row would lack them."""
        if self.subject.classify and not hasattr(change.model, "predict_proba"):
            return None
        if self.evidence.metric.output in ("value", "proba"):
            held = self.held(change, self.tops) if self.run([change], self.tops) else {}
        else:
            asked = replace(change, corrections=(Threshold,))
            self.run([asked], self.tops, optional=True)
            held = {key: each for key, each in self._fitted[self._key(asked)].held.items() if key in self.tops}
        if sum(len(each.at) for each in held.values()) < sum(len(self.evidence.held[key].at) for key in self.tops):
            return None
        beliefs = np.full((len(self._rows.y), *held[self.tops[0]].predictions.shape[1:]), np.nan)
        for each in held.values():
            beliefs[each.at] = each.predictions
        return beliefs

    def error(self, change: Change, keys: Sequence[FitKey]) -> Difference:
        return Difference.of(*self._values(self.held(change, keys)))

    def estimate(self, change: Change) -> Estimate:
        """Its error on the training folds that it ran."""
        return self.evidence.estimate(*self._values(self.held(change, self.tops)))

    def seen_lead(self, change: Change, over: Change, keys: Sequence[FitKey]) -> tuple[Difference, float]:
        """By how much it errs less, with only the doubt that the test rows show. And the error of the other."""
        (after, rows), (before, _) = map(self._values, self._pair(change, over, keys))
        return Difference.of(before - after, rows), rows.mean(before)[0]

    def lead(self, change: Change, over: Change, keys: Sequence[FitKey], *, one_fit: bool = False) -> Difference:
        """The same on these top folds, with all its doubt. With `one_fit`, that is the doubt about what a user gets."""
        after, before = self._with_halves(change, over, keys)

        def measure(part: Predictions) -> Difference:
            signed = [(1, fits_of(part)), (-1, fits_of(after))]
            return paired_difference(self.evidence, signed, self._rows, one_fit=one_fit)

        return for_the_next_stretch(measure(before), self.evidence, before, measure) if one_fit else measure(before)

    def gain(
        self, change: Change, over: Change, keys: Sequence[FitKey], among: Array | None = None, *, one_fit: bool = False
    ) -> Difference:
        """The `lead` as a share of the other's error, on all the scored rows or `among` a mask of them."""
        after, before = self._with_halves(change, over, keys)
        if among is not None:
            after, before = ({key: _among(among, model) for key, model in each.items()} for each in (after, before))
        return paired_gain(self.evidence, before, after, self._rows, one_fit=one_fit)

    def deliver(self, change: Change) -> Delivered:
        held = self._fitted[self._key(change)].held
        examples = corrections.examples_of(self.evidence, {key: held[key] for key in self.tops if key in held})
        learned = corrections.learn(change.corrections, self.evidence, examples.only(examples.weights > 0))
        model, script = change.model, change.script
        settings = {name: each for one in learned for name, each in one.settings.items()}
        if self._ignored and change.action != "family":
            settings["ignore"] = self._ignored
        if settings or self._needs_codes(model) or (script != UNCHANGED and not self.fits_plainly(model)):
            given = self.subject.as_given if script == UNCHANGED else Sourced(model, "model")
            wrapped = self._wrapped(given, settings)
            model, script = build(wrapped), chained(script, script_of(wrapped))
        return Delivered(model, script, learned, examples)

    def fits_plainly(self, model: Any) -> bool:
        """Whether its own `fit` needs nothing but the labels, weights and groups as the user has them."""
        data = self.evidence.data
        by_row = {"weights": data.weights is not None, "groups": data.groups is not None}
        return takes_plain_keywords(model, **by_row) and not self._needs_help(model)

    def _needs_help(self, model: Any) -> bool:
        """With what the engine did for it in every trial: numbered classes, or rows to stop early on."""
        return self._needs_codes(model) or stops_on_held_rows(model, self.evidence.data.fit_params)

    def _needs_codes(self, model: Any) -> bool:
        classes = self.evidence.data.classes
        return classes is not None and classes.tolist() != list(range(len(classes))) and needs_codes(model, classes)

    def _wrapped(self, given: Sourced, settings: dict[str, Any]) -> Call | Reset:
        """scikit-learn's own wrapper where it will do. It hands on nothing but X and y."""
        data, native = self.evidence.data, hasattr(given.thing, "__sklearn_tags__") and self.subject.source
        bare = data.weights is None and not data.fit_params and (data.groups is None or not takes_groups(given.thing))
        if (
            "threshold" not in settings
            or "ignore" in settings
            or not (native and bare)
            or self._needs_help(given.thing)
        ):
            return Call(CorrectedClassifier if self.subject.classify else CorrectedRegressor, given, **settings)
        if isinstance(given.thing, FixedThresholdClassifier):
            return Reset(given, settings | {"response_method": "auto"})
        return Call(FixedThresholdClassifier, clonable(given), **settings)

    def _key(self, change: Change) -> tuple[int, str]:
        output = self.evidence.metric.output
        if Threshold in change.corrections:
            output = "proba" if hasattr(change.model, "predict_proba") else "score"
        return id(change.model), output

    def _enter(self, change: Change) -> _Fitted:
        key, job = self._key(change), self.study.unused_name("change")
        fields = {"data": self._data, "output": key[1], "probed": False, "thinned": True, **self._fields}
        self.study.add_rival(job, change.model, takes_fit_params=change.takes_fit_params, **fields)
        return self._fitted.setdefault(key, _Fitted(job, change.model, {}, []))

    def _is_sound(self, change: Change, keys: Sequence[FitKey]) -> bool:
        fitted = self._fitted[self._key(change)]
        if fitted.failure or not self.held(change, keys):
            return False
        try:
            self._values(self.held(change, keys))
        except InputError as error:  # Its loss is not finite.
            fitted.failure = None if change.corrections else str(error)
            return False
        return True

    def _pair(self, change: Change, over: Change, keys: Sequence[FitKey]) -> tuple[Predictions, Predictions]:
        keys = [key for key in keys if all(key in self._fitted[self._key(each)].held for each in (change, over))]
        trimmed = bool(change.corrections or over.corrections)
        return self.held(change, keys, as_corrected=trimmed), self.held(over, keys, as_corrected=trimmed)

    def _with_halves(self, change: Change, over: Change, keys: Sequence[FitKey]) -> tuple[Predictions, Predictions]:
        tops, halves = self._pair(change, over, keys), self._pair(change, over, HALVES)
        return {**tops[0], **halves[0]}, {**tops[1], **halves[1]}

    def _values(self, held: Predictions) -> tuple[Floats, Rows]:
        """Every `held` is kept, so its id stays its own."""
        if id(held) not in self._errors:
            self._errors[id(held)] = self.evidence.errors(list(held.values()), self._rows)
        return self._errors[id(held)]


def _ample_folds(evidence: Evidence, n_rows: float) -> list[FitKey]:
    tops = [key for key in sorted(evidence.held) if key.rung == 0]
    if not evidence.independent:
        return tops
    uncommon = 1 - np.bincount(evidence.rows.y).max() / len(evidence.rows.y) if evidence.n_classes else 1.0
    tested = np.cumsum([len(evidence.held[key].at) for key in tops]) * min(5 * uncommon, 1)
    return tops[: np.searchsorted(tested, n_rows) + 1]


def _among(chosen: Array, model: HeldOutPredictions) -> HeldOutPredictions:
    return HeldOutPredictions(model.at[chosen[model.at]], model.predictions[chosen[model.at]])
