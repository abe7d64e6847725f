"""The changes to a model that are worth trying, each with the code that makes it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from sklearn import ensemble, feature_selection, linear_model, pipeline, preprocessing
from sklearn.pipeline import Pipeline

from whyerr._core.errors import InputError
from whyerr._libraries.param_specs import Shape
from whyerr._models.adapters import AdaptedClassifier, AdaptedRegressor
from whyerr._models.tuning import calls
from whyerr._models.tuning.bound_params import bound_params
from whyerr._models.tuning.calls import Call, Given
from whyerr._models.tuning.equivalents import PENALTIES, Preparation
from whyerr._models.tuning.families import FEATURE_MAKERS, members, predictor
from whyerr._models.tuning.settings import with_settings

# What a step is called, towards the stiff side and towards the flexible one. None: not worth trying.
_WORDS = {
    "complexity": ("less complexity", "more complexity"),
    "regularisation": ("more regularisation", "less regularisation"),
    "training": ("shorter training", "longer training"),
    "solver": (None, "longer training"),
    "averaging": (None, "more bagging"),
}
MOST_SQUARED_FOR_LINEAR, MOST_SQUARED = 40, 10
MOST_CELLS = 100_000_000
UNKNOWN_BAGS = 10


@dataclass(frozen=True, eq=False)
class Change:
    """`code` is None where only the object itself will do. A `costly` change takes several times as long to fit."""

    name: str
    kind: str
    model: Any
    code: str | None
    settings: Mapping[str, Any] = field(default_factory=dict)
    costly: bool = False

    @classmethod
    def of(cls, name: str, kind: str, call: Call, *, costly: bool = False) -> "Change":
        return cls(name, kind, calls.build(call), calls.code(call), costly=costly)


@dataclass(frozen=True, eq=False)
class Subject:
    """An unfitted copy of the model, and how code refers to it. `adapted` stands in for a plain object."""

    model: Any
    source: str
    classify: bool
    adapted: Any = None

    @classmethod
    def of(cls, model: Any, *, factory: Any, classify: bool) -> "Subject":
        native = hasattr(model, "get_params") and hasattr(model, "__sklearn_tags__")
        adapted = None if native else (AdaptedClassifier if classify else AdaptedRegressor)(factory or model)
        return cls(model, "model()" if factory else "model", classify, adapted)

    @property
    def head(self) -> Given | None:
        """All but the last step of a pipeline."""
        has_head = isinstance(self.model, Pipeline) and len(self.model) > 1
        return Given(self.model[:-1], f"{self.source}[:-1]") if has_head else None

    @property
    def last(self) -> Given:
        if isinstance(self.model, Pipeline):
            return Given(self.model[-1], f"{self.source}[-1]")
        return Given(self.model, self.source) if self.adapted is None else Given(self.adapted, None)

    def ending_in(self, *steps: Any) -> Any:
        every = (*([self.head] if self.head else []), *steps)
        return Call(pipeline.make_pipeline, *every) if len(every) > 1 else every[0]


def setting_changes(subject: Subject, shape: Shape) -> Iterator[Change]:
    """Steps along every known setting, in both directions."""
    for param in bound_params(subject.model):
        for words, values, flexible in zip(_WORDS[param.spec.role], param.steps(shape), (False, True), strict=True):
            for value in values if words else ():
                try:
                    changed = with_settings(subject.model, {param.key: value})
                except InputError:  # The table's step is outside what this model allows.
                    continue
                code = f"model = {subject.source}.set_params({param.key}={value!r})"
                if not param.key.isidentifier():
                    code = f"model = {subject.source}.set_params(**{ ({param.key: value})!r})"
                costly = flexible and (param.spec.role in ("training", "averaging") or param.name == "max_features")
                yield Change(f"{words}: {param.name}={value!r}", str(words), changed, code, {param.key: value}, costly)


def wrapping_changes(subject: Subject, preparation: Preparation | None, *, leaks_repeats: bool) -> Iterator[Change]:
    """Bagging, scaling, and a penalty for plain least squares. A self-validating model gets no repeats."""
    last = predictor(subject.model)
    if bags := UNKNOWN_BAGS if last is None else last.family.bags:
        bagging = ensemble.BaggingClassifier if subject.classify else ensemble.BaggingRegressor
        sampling = {"bootstrap": False, "max_samples": 0.6} if leaks_repeats else {}
        bagged = Call(bagging, subject.last, n_estimators=bags, **sampling, random_state=0)
        yield Change.of(f"bagging: {bags} copies", "bagging", subject.ending_in(bagged), costly=True)
    if last is None or preparation is None:
        return
    if last.family.needs_scaling and subject.head is None:
        yield Change.of("standardised features", "features", preparation.then(subject.last, scaled=True))
    if type(subject.last.thing) is linear_model.LinearRegression and not preparation.is_sparse:
        ridge = subject.ending_in(Call(preprocessing.StandardScaler), Call(linear_model.RidgeCV, PENALTIES))
        yield Change.of("more regularisation: a tuned ridge penalty", "more regularisation", ridge)


def can_square(subject: Subject) -> bool:
    """Whether products of features would be new to the model."""
    return not any(
        member.family.name in (*FEATURE_MAKERS, "polynomial", "constant", "smoothness penalty")
        and member.settings.get("degree") != 1
        for member in members(subject.model)
    )


def quadratic_change(subject: Subject, preparation: Preparation | None, shape: Shape) -> Change:
    """Squares and products of the dense `shape.columns` features that reach the last step, or of the strongest few."""
    last = predictor(subject.model)
    linear = last is not None and last.family.linear
    most = min(MOST_SQUARED_FOR_LINEAR if linear else MOST_SQUARED, int((2 * MOST_CELLS / shape.rows) ** 0.5))
    terms = Call(preprocessing.PolynomialFeatures, 2, include_bias=False)
    name = "quadratic and interaction features"
    if shape.columns > most:
        score = feature_selection.f_classif if subject.classify else feature_selection.f_regression
        strongest = Call(pipeline.make_pipeline, Call(feature_selection.SelectKBest, score, k=MOST_SQUARED), terms)
        terms = Call(pipeline.make_union, "passthrough", strongest)
        name += f" of the {MOST_SQUARED} strongest columns"
    steps = (Call(preprocessing.StandardScaler), terms, subject.last)
    whole = preparation.then(*steps) if preparation and subject.head is None else subject.ending_in(*steps)
    return Change.of(name, "features", whole, costly=not linear)
