"""The risk above the noise, split into what the class, the sample and the solver each cost."""

from typing import Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn import linear_model
from sklearn.base import clone

from whyerr._core.arrays import Floats, finite_numbers, finite_vector, whole_number
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate, check_confidence
from whyerr._core.files import StrPath
from whyerr._core.losses import Loss
from whyerr._decompose.results import LabExcessRisk
from whyerr._engine import Schedule
from whyerr._stats.decomposition import Margins, margins_of, widened
from whyerr._stats.intervals import clamped, mean_estimate
from whyerr._study.provenance import describe_run
from whyerr.lab._decompose import fresh_keys, notes_on, refit, split, with_choice
from whyerr.lab._polynomial import Polynomial, basis_of, least_squares, nested_least_squares, sums_of_squares
from whyerr.lab._truth import LARGE, N_TEST, Truth

_SOLVED = (linear_model.LinearRegression, linear_model.Ridge)
_LINEAR = (*_SOLVED, linear_model.Lasso, linear_model.ElasticNet, linear_model.SGDRegressor)


class BestInClass(NamedTuple):
    """The risk at each point, and how far the true best member's risk could lie from their mean."""

    risks: Floats
    margins: Margins = Margins(0, 0)
    notes: tuple[str, ...] = ()


def excess_risk(
    problem: Any,
    model: Any,
    n: int,
    *,
    n_fits: int = 200,
    loss: str | Loss = "auto",
    choose: str | None = None,
    minimizer: Any = None,
    best_in_class: Any = None,
    n_large: int = 20_000,
    n_test: int = N_TEST,
    confidence: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
    client: Any = None,
    checkpoint: StrPath | None = None,
) -> LabExcessRisk:
    """Split the expected risk of `model` on n rows into noise, approximation, estimation and optimisation error.

    Each is a step in the chain of risks: best predictor, best member of the class, exact minimiser on the sample, the
    model on the same sample. Under squared loss a `Polynomial`, `LinearRegression` or `Ridge` needs nothing more. For
    another model, `minimizer` is an estimator that minimises its training objective exactly, and `best_in_class` a
    fitted model or a function of X. Without the first, estimation includes optimisation; without the second, a fit
    on `n_large` rows stands in. The other options are those of `decompose`.

    With R the risk, and f*, h*, ĥ and f those four predictors:

        noise = R(f*)    approximation = R(h*) − R(f*)    estimation = E R(ĥ) − R(h*)    optimization = E R(f) − E R(ĥ)

    Returns
    -------
    LabExcessRisk
        The `error` and its four parts with their intervals, beside the `bias` and `variance` of the same fits.

    Examples
    --------
    >>> from whyerr import lab
    >>> result = lab.excess_risk(lab.sine(), lab.Polynomial(1), 100, n_fits=20)
    >>> round(result.approximation.value, 3)  # 1/2 − 3/π²
    0.196
    """
    confidence, truth = check_confidence(confidence), Truth(problem, loss, n_test, random_state)
    keys, noise = fresh_keys(truth, n, n_fits), truth.risk(truth.require_best())
    schedule = Schedule(n_jobs=n_jobs, progress=progress, client=client, checkpoint=checkpoint)
    minimizer = _known_minimizer(model, truth) if minimizer is None else minimizer
    models = {"model": with_choice(model, choose, truth)}
    if minimizer is not None and minimizer is not model:
        models["minimizer"] = with_choice(minimizer, choose, truth)
    if best_in_class is None:
        best = _best_in_class(truth, model, minimizer, whole_number(n_large, "n_large", 4), schedule)
    else:
        best = BestInClass(truth.risk(truth.predictions_of(best_in_class)))
    fits, remarks = refit(truth, models, keys, schedule)
    parts = split(truth, fits["model"], confidence)
    exact = split(truth, fits["minimizer"], confidence) if "minimizer" in fits else parts

    def total(values: Floats, *sources: Margins) -> Estimate:
        estimate = truth.estimate(values, confidence)
        for margins in sources:
            estimate = widened(estimate, margins)
        return estimate

    less_best = Margins(best.margins.above, best.margins.below)
    solver = margins_of(mean_estimate(parts.risks - exact.risks, confidence))
    lag = parts.terms.error - exact.terms.error
    notes = [*notes_on(truth, fits["model"], parts, choose), *best.notes, *remarks]
    if minimizer is None:
        notes.append("No exact minimiser is known, so estimation includes optimisation. Give minimizer= to part them.")
    elif truth.mean(lag) < 0:
        notes.append("The optimisation error is negative: stopping short of the minimiser acts as a regulariser here.")
    settings = {"problem": problem, "minimizer": minimizer, "choose": choose, "refits": len(keys)}
    return LabExcessRisk(
        **cast(Any, parts.totals),
        approximation=clamped(total(best.risks - noise, best.margins), 0),
        estimation=total(exact.terms.error - best.risks, exact.margins["error"], less_best),
        optimization=None if minimizer is None else total(lag, solver),
        estimation_bias=total(parts.terms.bias + noise - best.risks, parts.margins["bias"], less_best),
        # The two sources share their samples, so their margins are added in full.
        estimation_variance=total(
            parts.terms.variance - lag, Margins(*np.add(parts.margins["variance"], solver[::-1]))
        ),
        loss=str(truth.loss.name),
        confidence=confidence,
        n_refits=len(keys),
        n_rows=int(n),
        notes=tuple(notes),
        run=describe_run(model, (int(n), truth.X.shape[1]), truth.seed, **settings),
    )


def _known_minimizer(model: Any, truth: Truth) -> Any:
    if truth.loss.objective != "squared":
        return None
    if isinstance(model, Polynomial):
        return model if model.solver == "exact" else clone(model).set_params(solver="exact")
    return model if type(model) in _SOLVED and getattr(model, "solver", "auto") in ("auto", "cholesky", "svd") else None


def projection(truth: Truth, polynomial: Polynomial) -> Floats:
    """The member of the class that is nearest to the true mean in mean square, at the truth's points."""
    basis, roots = basis_of(polynomial, truth.X), np.sqrt(truth.weights)
    if len(basis.terms) * 10 > len(truth.X) and not truth.by_quadrature:
        raise InputError(f"A class of {len(basis.terms):,} terms needs n_test={len(basis.terms) * 10:,} or more.")
    columns = basis(truth.X)
    return columns @ least_squares(columns * roots[:, None], truth.mean_of_y * roots, basis.to_monomials()).weights


def _best_in_class(truth: Truth, model: Any, minimizer: Any, n_large: int, schedule: Schedule) -> BestInClass:
    family = model
    if type(model) in _LINEAR and not getattr(model, "positive", False):
        family = Polynomial(1, intercept=model.fit_intercept)
    noise = truth.risk(truth.require_best())
    if isinstance(family, Polynomial) and truth.loss.objective == "squared":
        risks = truth.risk(projection(truth, family))
        # Projecting on Monte Carlo points flatters the class, by about its terms' share of those points.
        flattery = 0 if truth.by_quadrature else 2 * len(basis_of(family, truth.X).terms) / len(truth.X)
        return BestInClass(risks, Margins(0, flattery * truth.mean(risks - noise)))
    keys = [(LARGE, n_large, 0), (LARGE, n_large // 4, 0)]
    fits, _ = refit(truth, {"large": model if minimizer is None else minimizer}, keys, schedule)
    risks, earlier = map(truth.risk, fits["large"])
    stand_in = f"A fit on {n_large:,} rows stands in for the best member of the class"
    if minimizer is None:
        note = f"{stand_in}. A greedy or penalised learner can miss that member, so approximation is an upper bound."
        return BestInClass(risks, Margins(max(truth.mean(risks - noise), 0), 0), (note,))
    note = f"{stand_in}; the intervals allow for how much it moved from a quarter of those rows."
    return BestInClass(risks, Margins(abs(truth.mean(earlier - risks)), 0), (note,))


def nested_errors(model: Polynomial, X: ArrayLike, y: ArrayLike, *, sizes: ArrayLike, test: Any) -> Floats:
    """The squared error of the least-squares fit to the first n rows, for each n in `sizes`.

    `test` is a pair of test rows and their targets, or a problem, which gives the true risk.

    Examples
    --------
    >>> from whyerr import lab
    >>> problem = lab.sine()
    >>> X, y = problem.sample(200)
    >>> lab.nested_errors(lab.Polynomial(3), X, y, sizes=[10, 50, 200], test=problem).shape
    (3,)
    """
    if not isinstance(model, Polynomial) or model.solver != "exact" or model.alpha:
        raise InputError("nested_errors needs a lab.Polynomial with the exact solver and no penalty.")
    X, y = _rows(X, y, "")
    counts = finite_vector(sizes, "sizes")
    if np.any(counts % 1) or counts.min() < 1 or counts.max() > len(y):
        raise InputError(f"sizes must be whole numbers from 1 to the {len(y):,} rows of X.")
    if isinstance(test, tuple | list) and len(test) == 2:
        X_test, y_test = _rows(test[0], test[1], "the test ")
        test_weights, noise = np.full(len(y_test), 1 / len(y_test)), 0.0
    else:
        truth = Truth(test, "squared", N_TEST, 0)
        X_test, y_test = truth.X, truth.mean_of_y
        test_weights, noise = truth.weights, truth.mean(truth.risk(y_test))
    if X_test.shape[1] != X.shape[1]:
        raise InputError(f"X has {X.shape[1]} features, but the test rows have {X_test.shape[1]}.")
    rising, places = np.unique(counts.astype(int), return_inverse=True)
    basis = basis_of(model, X[: rising[-1]])
    weights = nested_least_squares(basis, X[: rising[-1]], y[: rising[-1]], rising)
    roots = np.sqrt(test_weights)
    return noise + sums_of_squares(basis(X_test) * roots[:, None], y_test * roots, weights)[places]


def _rows(X: ArrayLike, y: ArrayLike, whose: str) -> tuple[Floats, Floats]:
    X, y = finite_numbers(X, f"{whose}X"), finite_vector(y, f"{whose}y")
    if X.ndim != 2 or len(X) != len(y):
        raise InputError(f"{whose}X must be rows × features, a row for each of {len(y):,} targets; got {X.shape}.")
    return X, y
