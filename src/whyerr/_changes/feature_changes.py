"""Changes to what the predictor is given: products of features, terms for a missed pattern, or fewer features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import compose, ensemble, feature_selection, impute, linear_model, pipeline, preprocessing

from whyerr._changes.changes import Change
from whyerr._changes.equivalents import MOST_LEVELS, PENALTIES, Preparation
from whyerr._changes.subject import Call, Original, Sourced
from whyerr._core.arrays import Floats
from whyerr._learners.families import FEATURE_MAKERS, members, predictor
from whyerr._libraries.family import Shape

PATTERN, FEWER = "missed pattern", "fewer features"
MOST_SQUARED_FOR_LINEAR, MOST_SQUARED = 40, 10
MOST_CELLS = 100_000_000
MOST_LEVELS_IN_A_PAIR = 12
SMOOTH_UP_TO = 7  # knots; a curve that needs more has corners
FEWEST_TO_DROP_FROM, WIDE = 3, 200


@dataclass(frozen=True, eq=False)
class Term:
    """A column of X by its `label`, or the `cycle` of a date there, with the `values` that were read from it.

    With a `period`, they are what is left of the column's after whole periods.
    """

    label: str | int
    values: Floats
    n_knots: int
    categorical: bool = False
    cycle: str | None = None
    only_gaps: bool = False
    period: float | None = None


def can_square(subject: Original) -> bool:
    """Whether products of features would be new to the model."""
    return not any(
        member.family.name in (*FEATURE_MAKERS, "polynomial", "constant", "smoothness penalty")
        and member.settings.get("degree") != 1
        for member in members(subject.model)
    )


def quadratic_change(
    subject: Original, preparation: Preparation | None, shape: Shape, *, has_gaps: bool = False
) -> Change:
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
    filling = [Call(impute.SimpleImputer, strategy="median", add_indicator=True)] if has_gaps else []
    steps = (*_to_numbers(subject, preparation), *filling, Call(preprocessing.StandardScaler), terms, subject.last)
    return Change.of(name, "features", subject.made_of(*steps), cost=1 if linear else 3)


def dropping_changes(subject: Original, preparation: Preparation | None, shape: Shape) -> Iterator[Change]:
    """Each fit chooses its features from its own training rows, so the choice cannot flatter the gain."""
    if shape.columns < FEWEST_TO_DROP_FROM:
        return
    scout = Call(
        ensemble.ExtraTreesClassifier if subject.classify else ensemble.ExtraTreesRegressor,
        n_estimators=16,
        max_features=0.7 if shape.columns <= WIDE else 0.1,
        max_leaf_nodes=min(max(shape.rows // 20, 4), 64),
        random_state=0,
    )
    for words, threshold in (("drop the idle columns", "0.25*mean"), ("keep only the strong columns", "mean")):
        selection = Call(feature_selection.SelectFromModel, scout, threshold=threshold)
        yield Change.of(
            f"{FEWER}: {words}", FEWER, subject.made_of(*_to_numbers(subject, preparation), selection, subject.last)
        )


def pattern_change(
    subject: Original, preparation: Preparation, name: str, patterns: Sequence[Sequence[Term]], **more: Any
) -> Change:
    """The model, given a spline or indicators for each pattern's column, or the products of those of its two."""
    steps = _to_numbers(subject, preparation)
    union = Call(pipeline.make_union, steps[0] if steps else "passthrough", *map(_block, patterns))
    return Change.of(f"{PATTERN}: {name}", PATTERN, subject.made_of(union, subject.last), action="features", **more)


def stacking_change(
    subject: Original, preparation: Preparation, patterns: Sequence[Sequence[Term]], found_among: int
) -> Change:
    """The model, stacked with a linear model that has the patterns' terms. Trees gain little from those themselves."""
    linear = (
        Call(linear_model.LogisticRegression, max_iter=500)
        if subject.classify
        else Call(linear_model.RidgeCV, PENALTIES)
    )
    union = Call(pipeline.make_union, preparation.then(scaled=True), *map(_block, patterns))
    both = [("yours", subject.estimator), ("linear", Call(pipeline.make_pipeline, union, linear))]
    stack = Call(ensemble.StackingClassifier if subject.classify else ensemble.StackingRegressor, both, cv=3)
    name = f"{PATTERN}: stacked with a linear model that has {'its' if len(patterns) == 1 else 'their'} terms"
    return Change.of(name, PATTERN, stack, cost=4, found_among=found_among)


def _block(terms: Sequence[Term]) -> Call:
    return _columns(terms) if len(terms) == 1 else _products(terms)


def _to_numbers(subject: Original, preparation: Preparation | None) -> tuple[Any, ...]:
    """The one step, if any, from the table to what the last step is given."""
    return (subject.head,) if subject.head else preparation.steps if preparation else ()


def _columns(terms: Sequence[Term]) -> Call:
    blocks = ((_basis(term, paired=len(terms) > 1), [term.label]) for term in terms)
    return Call(compose.make_column_transformer, *blocks)


def _products(terms: Sequence[Term]) -> Call:
    """Most products of two terms of one column are zero on every row, and are dropped."""
    products = Call(preprocessing.PolynomialFeatures, interaction_only=True)
    return Call(pipeline.make_pipeline, _columns(terms), products, Call(feature_selection.VarianceThreshold))


def _basis(term: Term, *, paired: bool) -> Call:
    if term.categorical:
        most = MOST_LEVELS_IN_A_PAIR if paired else 2 * MOST_LEVELS
        return Call(preprocessing.OneHotEncoder, handle_unknown="ignore", max_categories=most, sparse_output=False)
    steps, known = [], term.values[~np.isnan(term.values)]
    if term.cycle:
        read = Sourced(cycle_of, "lambda dates, name: dates.apply(lambda date: getattr(date.dt, name))")
        steps.append(Call(preprocessing.FunctionTransformer, read, kw_args={"name": term.cycle}))
    if term.period:
        fold = Sourced(phase_of, "lambda values, period: values % period")
        steps.append(Call(preprocessing.FunctionTransformer, fold, kw_args={"period": term.period}))
    if term.only_gaps or np.ptp(known) == 0:
        steps.append(Call(impute.MissingIndicator, features="all"))
    else:
        n_distinct = len(np.unique(known))
        n_knots = min(term.n_knots, n_distinct)
        # Quantiles follow a skewed column, but fall together where its values are tied.
        untied = n_distinct > 2 * n_knots and np.diff(np.quantile(known, np.linspace(0, 1, 2 * n_knots))).all()
        smooth = not paired and n_knots <= SMOOTH_UP_TO and n_knots < n_distinct
        steps += [Call(impute.SimpleImputer, strategy="median")] if len(known) < len(term.values) else []
        placing = {"knots": "quantile"} if untied else {}
        steps.append(Call(preprocessing.SplineTransformer, n_knots, degree=2 if smooth else 1, **placing))
    return Call(pipeline.make_pipeline, *steps) if len(steps) > 1 else steps[0]


def phase_of(values: Any, period: float) -> Any:
    """As `cycle_of`."""
    return values % period


def cycle_of(dates: Any, name: str) -> Any:
    """The printed lambda, in a form that can be pickled. Users' pickles hold its path."""
    return dates.apply(lambda date: getattr(date.dt, name))
