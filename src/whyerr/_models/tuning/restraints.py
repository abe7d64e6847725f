"""What can keep a fit from the best member of its class, and the same model with each such restraint lifted."""

import copy
from dataclasses import dataclass, field
from typing import Any, Literal

from sklearn.linear_model import LinearRegression, QuantileRegressor

from whyerr._core.losses import Metric
from whyerr._models.tuning.convergence import converged, with_member
from whyerr._models.tuning.families import Member, predictor
from whyerr._models.tuning.lookahead import LookaheadClassifier, LookaheadRegressor

Restraint = Literal["class weights", "penalty", "objective", "threshold", "greedy search"]

# Each penalty's name, and a value at which it has no effect but still keeps the solver defined.
_FAINT = {"alpha": 1e-8, "C": 1e4, "ccp_alpha": 0.0, "min_impurity_decrease": 0.0}
_FAINT |= dict.fromkeys(("weight_decay", "optimizer__weight_decay", "l1", "l2"), 0.0)
_BY_MOMENTS = ("GaussianNB", "LinearDiscriminantAnalysis")
_ROBUST = ("HuberRegressor", "LinearSVR", "QuantileRegressor")
_LOG_LINEAR = ("PoissonRegressor", "GammaRegressor", "TweedieRegressor")
DEEPEST_SEARCHED = 6
MOST_ROWS_FOR_QUANTILES = 5000


@dataclass
class Lifted:
    """Each of the `models` lacks its restraint and all earlier ones. `remaining` is one that could not be lifted."""

    models: dict[Restraint, Any] = field(default_factory=dict)
    remaining: Restraint | None = None
    exhaustive: bool = True
    """False for a tree whose search is better than greedy, but may still miss the best."""


def lift_restraints(model: Any, metric: Metric, n_rows: int, *, converge: bool) -> Lifted:
    """`model` is left as it is. With `converge`, each freer model also has its solver run to the end."""
    found = Lifted()
    if (last := predictor(model)) is None:
        return found
    settings, model = last.settings, copy.deepcopy(model)

    def lift(restraint: Restraint, freer: Any) -> None:
        ending = converged(copy.deepcopy(freer)).model if converge else None
        found.models[restraint] = copy.deepcopy(freer) if ending is None else ending

    # Under a metric that counts a rare class for more, class weights are a help.
    by_decision = getattr(metric, "average", None) == "decision"
    if settings.get("class_weight") is not None and not by_decision:
        lift("class weights", model.set_params(**{last.prefix + "class_weight": None}))
    if faint := _faint_penalties(last):
        lift("penalty", model.set_params(**{last.prefix + name: value for name, value in faint.items()}))
    if not _aims_at(last, metric):
        if (suited := _suited(last, metric, n_rows)) is None:
            found.remaining = "objective"
        else:
            found.models["objective"] = with_member(model, last, suited)
    elif last.family.solver == "greedy":
        if (searched := _searched(last)) is None:
            found.remaining = "greedy search"
        else:
            found.models["greedy search"] = with_member(model, last, searched)
            found.exhaustive = settings["max_depth"] <= 2
    return found


def _faint_penalties(last: Member) -> dict[str, float]:
    known = {spec.name for spec in last.family.params if spec.role == "regularisation"}
    known |= {"ccp_alpha", "min_impurity_decrease"}
    return {
        name: faint
        for name, faint in _FAINT.items()
        if name in known
        and isinstance(own := last.settings.get(name), int | float)
        and (own < faint if name == "C" else own > faint)
    }


def _aims_at(last: Member, metric: Metric) -> bool:
    """Whether, as far as is known, the fit seeks what the metric rewards: the mean, or a certain quantile."""
    name, settings = type(last.estimator).__name__, last.settings
    if name in _BY_MOMENTS:
        return False
    if metric.output != "value" or last.family.name in ("network", "training loop", "constant"):
        return True
    wanted = metric.quantile or (0.5 if metric.best_constant == "median" else None)
    if name == "QuantileRegressor":
        return settings["quantile"] == wanted
    if name in _ROBUST or (name == "SGDRegressor" and settings["loss"] != "squared_error"):
        return False
    if last.family.solver == "greedy" and settings.get("criterion") == "absolute_error":
        return wanted == 0.5
    return wanted is None or metric.name == "hamming"


def _suited(last: Member, metric: Metric, n_rows: int) -> Any:
    """The same linear functions, fitted under the metric itself."""
    name, settings = type(last.estimator).__name__, last.settings
    if not last.family.linear or "fit_intercept" not in settings or name in _LOG_LINEAR or settings.get("positive"):
        return None
    if metric.best_constant == "mean" and metric.quantile is None:
        return LinearRegression(fit_intercept=settings["fit_intercept"])
    if (metric.quantile or metric.objective == "absolute") and n_rows <= MOST_ROWS_FOR_QUANTILES:
        return QuantileRegressor(quantile=metric.quantile or 0.5, alpha=0, fit_intercept=settings["fit_intercept"])
    return None


def _searched(last: Member) -> Any:
    settings = last.settings
    if last.family.name != "tree" or (settings["max_depth"] or DEEPEST_SEARCHED + 1) > DEEPEST_SEARCHED:
        return None
    if settings["max_leaf_nodes"] or settings.get("monotonic_cst") is not None:
        return None
    if settings["criterion"] == "absolute_error":
        return None
    kind = LookaheadClassifier if "class_weight" in settings else LookaheadRegressor
    return kind(settings["max_depth"], settings["min_samples_leaf"])
