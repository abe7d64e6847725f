"""The changes to a model's settings, and the wrappers around it, that are worth trying. Each comes with its code."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from sklearn import ensemble, linear_model, preprocessing

from whyerr._core.errors import InputError
from whyerr._libraries.param_specs import Shape
from whyerr._models.tuning import calls
from whyerr._models.tuning.bound_params import bound_params
from whyerr._models.tuning.calls import Call, Reset
from whyerr._models.tuning.equivalents import PENALTIES, Preparation
from whyerr._models.tuning.families import predictor
from whyerr._models.tuning.settings import with_settings
from whyerr._models.tuning.subject import Subject

# What a step is called, towards the stiff side and towards the flexible one. None: not worth trying.
_WORDS = {
    "complexity": ("less complexity", "more complexity"),
    "regularisation": ("more regularisation", "less regularisation"),
    "training": ("shorter training", "longer training"),
    "solver": (None, "longer training"),
    "averaging": (None, "more bagging"),
}
UNKNOWN_BAGS = 10


@dataclass(frozen=True, eq=False)
class Change:
    """`code` is None where only the object itself will do. A `costly` change takes several times as long to fit.

    `found_among` is the number of alternatives from which it was chosen by looking at the test rows.
    """

    name: str
    kind: str
    model: Any
    code: str | None
    settings: Mapping[str, Any] = field(default_factory=dict)
    costly: bool = False
    takes_fit_params: bool = False
    found_among: int = 1

    @classmethod
    def of(cls, name: str, kind: str, call: Call | Reset, *, costly: bool = False, found_among: int = 1) -> "Change":
        return cls(name, kind, calls.build(call), calls.code(call), costly=costly, found_among=found_among)

    @classmethod
    def of_setting(cls, kind: str, subject: Subject, key: str, value: Any, *, costly: bool = False) -> "Change":
        settings = {key: value}
        changed, code = with_settings(subject.model, settings), calls.code(Reset(subject.whole, settings))
        name = f"{kind}: {key.rpartition('__')[2]}={value!r}"
        return cls(name, kind, changed, code, settings, costly, takes_fit_params=True)


def setting_changes(subject: Subject, shape: Shape) -> Iterator[Change]:
    """Steps along every known setting, in both directions."""
    for param in bound_params(subject.model):
        for words, values, flexible in zip(_WORDS[param.spec.role], param.steps(shape), (False, True), strict=True):
            costly = flexible and (param.spec.role in ("training", "averaging") or param.name == "max_features")
            for value in values if words else ():
                try:
                    yield Change.of_setting(str(words), subject, param.key, value, costly=costly)
                except InputError:  # The table's step is outside what this model allows.
                    continue


def wrapping_changes(subject: Subject, preparation: Preparation | None, *, leaks_repeats: bool) -> Iterator[Change]:
    """Bagging, scaling, and a penalty for plain least squares. A self-validating model gets no repeats."""
    last = predictor(subject.model)
    if bags := UNKNOWN_BAGS if last is None else last.family.bags:
        bagging = ensemble.BaggingClassifier if subject.classify else ensemble.BaggingRegressor
        sampling = {"bootstrap": False, "max_samples": 0.6} if leaks_repeats else {}
        bagged = Call(bagging, subject.last, n_estimators=bags, **sampling, random_state=0)
        # scikit-learn's bagging hands on plain arrays, so categories must be numbers by then.
        encoding = preparation.steps if subject.head is None and preparation and preparation.encodes else ()
        name = f"bagging: {bags} copies" + ", on encoded columns" * bool(encoding)
        yield Change.of(name, "bagging", subject.ending_in(*encoding, bagged), costly=True)
    if last is None or preparation is None:
        return
    if last.family.needs_scaling and subject.head is None:
        yield Change.of("standardised features", "features", preparation.then(subject.last, scaled=True))
    if type(subject.last.thing) is linear_model.LinearRegression and not preparation.is_sparse:
        ridge = subject.ending_in(Call(preprocessing.StandardScaler), Call(linear_model.RidgeCV, PENALTIES))
        yield Change.of("more regularisation: a tuned ridge penalty", "more regularisation", ridge)
