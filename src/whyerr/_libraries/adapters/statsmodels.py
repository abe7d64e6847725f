"""statsmodels, whose models are bound to their rows. A formula model is built again on the rows of each fit."""

import re
import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._libraries.adapter import Adapter, Bridge, Role
from whyerr._libraries.family import Family

_CLASSIFIERS = ("Logit", "Probit", "MNLogit")
_REGRESSORS = ("OLS", "WLS", "GLM", "RLM", "QuantReg", "Poisson", "NegativeBinomial", "NegativeBinomialP")
Constraint = tuple[dict[str, float], float]

_SOLVER_LIMITS = ("maxiter", "maxfun", "tol", "gtol", "xtol", "ftol", "pgtol", "avextol", "factr", "m", "min_method")
_TARGET = "whyerr_target"
_OTHERWISE = "Give whyerr.from_functions(train, predict), where train(X, y, seed) builds and fits the model."


@dataclass(frozen=True, eq=False)
class Formula:
    """All that builds the model but its rows.

    `columns` names the column behind each argument with a value for each row, such as `exposure`. `names` holds the
    functions and constants that the terms use. `responses` has the values of a left side that is no plain column.
    Each of the `constraints` is a factor for some coefficients, by name, and the value of their sum.
    """

    kind: Any
    left: str
    terms: str
    options: dict[str, Any]
    columns: dict[str, str]
    names: dict[str, Any]
    fit_options: dict[str, Any]
    responses: Floats | None
    constraints: tuple[Constraint, ...] = ()


class FormulaModel(Bridge):
    """The formula's right side reads the columns of `X`, and `y` takes the place of its left side."""

    library = "statsmodels"
    q: float | None = None

    def __init__(self, formula: Formula, role: Role, q: float | None = None) -> None:
        self.formula, self.role, self.q = formula, role, q

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        formula, rows, y = self.formula, self._frame(X), np.ravel(y)
        if "sample_weight" in params:
            raise InputError("A statsmodels model takes no sample_weight. Give the weights to the model, as a column.")
        if self._classifies():
            self.classes_, y = np.unique(y, return_inverse=True)
        elif formula.responses is not None and not np.isin(y.astype(np.float32), formula.responses).all():
            raise InputError(
                f"The formula predicts {formula.left}, and y holds other values. Give {formula.left} as y."
            )
        self.levels_ = {name: rows[name].value_counts().index for name in rows if self._is_factor(name, rows[name])}
        by_row = {argument: rows[name] for argument, name in formula.columns.items()}
        model = formula.kind.from_formula(
            f"{_TARGET} ~ {formula.terms}",
            rows.assign(**{_TARGET: y}),
            eval_env=_environment(formula.names),
            **formula.options,
            **by_row,
        )
        if len(getattr(model.data, "missing_row_idx", ())):
            raise self._dropped(rows.iloc[model.data.missing_row_idx])
        if formula.constraints:
            self.results_ = model.fit_constrained(_as_matrix(formula.constraints, model.exog_names), **params)
        else:
            self.results_ = model.fit(**formula.fit_options | ({"q": self.q} if self.q else {}) | params)
        return self

    def predict(self, X: Any) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)] if self._classifies() else self._outputs(X)

    @available_if(Bridge._classifies)
    def predict_proba(self, X: Any) -> Floats:
        chances = self._outputs(X)
        if np.isnan(chances).any():
            raise ValueError("its predictions hold NaN")
        return chances if chances.ndim == 2 else np.column_stack([1 - chances, chances])

    def _outputs(self, X: Any) -> Floats:
        rows = self._frame(X)
        for name, levels in self.levels_.items():
            if (unseen := ~rows[name].isin(levels) & rows[name].notna()).any():
                warnings.warn(f"A level of {name!r} was not in the sample, and was read as the commonest", stacklevel=1)
                rows[name] = rows[name].mask(unseen, levels[0])
        shifts = {key: rows[name] for key, name in self.formula.columns.items() if key in ("offset", "exposure")}
        outputs = np.asarray(self.results_.predict(rows, **shifts), dtype=np.float64)
        lost = np.isnan(outputs.reshape(len(outputs), -1)).any(axis=1)
        if lost.any() and np.isfinite(np.asarray(self.results_.params)).all():
            raise self._dropped(rows[lost])
        return outputs

    def read(self, names: list[Any]) -> list[Any]:
        """Those of the columns that the model uses."""
        terms, beside = self.formula.terms, self.formula.columns.values()
        return [name for name in names if name in beside or re.search(rf"(?<!\w){re.escape(str(name))}(?!\w)", terms)]

    def _dropped(self, rows: pd.DataFrame) -> InputError:
        used = self.read(list(rows))
        if gaps := [name for name in used if rows[name].isna().any()]:
            return InputError(
                f"The formula drops rows with a gap in {', '.join(map(repr, gaps))}, and cannot predict them. Fill the "
                f"gaps, or give X and y only for the rows where X[{used!r}].notna().all(axis=1)."
            )
        return InputError(
            f"The formula drops rows for which a term of {self.formula.terms!r} is undefined, as the logarithm of a "
            "negative number is, and cannot predict them. Mend the term, or leave those rows out of X and y."
        )

    def _frame(self, X: Any) -> pd.DataFrame:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            raise InputError(f"A formula reads columns by name, so X must be a data frame, not {type(X).__name__}.")
        if absent := [name for name in self.formula.columns.values() if name not in frame.columns]:
            raise InputError(f"The model uses the column {absent[0]!r} beside its formula. Keep that column in X.")
        return frame.to_pandas().reset_index(drop=True)

    def _is_factor(self, name: Any, column: pd.Series) -> bool:
        word, terms = re.escape(str(name)), self.formula.terms
        return bool(re.search(rf"\bC\(\s*{word}\b" if column.dtype.kind in "biufM" else rf"\b{word}\b", terms))

    @property
    def title(self) -> str:
        return self.formula.kind.__name__

    def _shown_arguments(self) -> list[str]:
        formula = self.formula
        family = [type(formula.options["family"]).__name__] if "family" in formula.options else []
        return [f"'{formula.left} ~ {formula.terms}'", *family]


class Statsmodels(Adapter):
    package = "statsmodels"
    families = (Family("formula", ("FormulaModel",), solver="unknown", bags=0),)
    fit_settings: ClassVar = {"q": "q"}

    def ignored_columns(self, part: Any, names: list[Any]) -> list[Any]:
        used = part.read(names)
        return [name for name in names if name not in used]

    def quantile(self, part: Any) -> Any:
        if not isinstance(part, FormulaModel) or part.title != "QuantReg":
            return None
        return part.q or part.formula.fit_options.get("q", 0.5)

    def factors(self, part: Any, names: list[Any]) -> list[Any]:
        return [name for name in names if part._is_factor(name, pd.Series([0]))]

    def as_estimator(self, model: Any, factory: Any) -> Any:
        if isinstance(model, Bridge):
            return model
        results, model = (None, model) if hasattr(model, "fit") else (model, getattr(model, "model", model))
        name = type(model).__name__
        if not isinstance(getattr(model, "formula", None), str) or name not in (*_CLASSIFIERS, *_REGRESSORS):
            raise InputError(
                f"This {name} is bound to its rows, and cannot be rebuilt on others. That is possible for "
                f"{', '.join((*_REGRESSORS, *_CLASSIFIERS))}, when made from a formula. {_OTHERWISE}"
            )
        if re.search("Regularized|L1", type(results).__name__) or getattr(results, "regularized", False):
            raise InputError(f"These results do not record the penalty that they were fitted with. {_OTHERWISE}")
        left, _, terms = (side.strip() for side in model.formula.partition("~"))
        options, columns = _arguments(model)
        binary = type(options.get("family")).__name__ == "Binomial" and np.isin(model.endog, (0, 1)).all()
        formula = Formula(
            type(model),
            left,
            terms,
            options,
            columns,
            _names_used(model, terms),
            _fit_options(results),
            None if left in model.data.frame else np.unique(model.endog.astype(np.float32)),
            _constraints(results),
        )
        return FormulaModel(formula, "classifier" if binary or name in _CLASSIFIERS else "regressor")


def _arguments(model: Any) -> tuple[dict[str, Any], dict[str, str]]:
    """The model's other arguments: those that hold for any rows, and the columns of those that do not."""
    given = model._get_init_kwds() | ({"M": model.M} if hasattr(model, "M") else {})
    options, columns = {}, {}
    for argument, value in given.items():
        if value is None or argument in ("missing", "missing_idx", "formula", "design_info", "model_spec", "hasconst"):
            continue
        if np.ndim(value) == 0:
            options[argument] = value
        elif not np.all(np.asarray(value) == (0 if argument == "offset" else 1)):
            frame = pd.DataFrame(model.data.frame).select_dtypes("number")
            frame = frame.drop(index=frame.index[list(getattr(model.data, "missing_row_idx", ()))])
            same = [name for name in frame if len(frame) == len(value) and np.allclose(frame[name], value, atol=0)]
            if not same:
                raise InputError(f"The model's {argument} must follow its rows. Make it a column of the model's data.")
            columns[argument] = same[0]
    return options, columns


def _fit_options(results: Any) -> dict[str, Any]:
    """The arguments of `fit` that the results record: the quantile, the solver with its limits, and a robust scale."""
    if quantile := getattr(results, "q", None):
        return {"q": quantile}
    if robust := getattr(results, "fit_options", None):
        return {name: robust[name] for name in ("scale_est", "conv")}
    settings = getattr(results, "mle_settings", {})
    solver = settings.get("optimizer", getattr(results, "method", None))
    if not isinstance(solver, str) or solver == "IRLS":
        return {}
    return {"method": solver} | {name: settings[name] for name in _SOLVER_LIMITS if name in settings}


def _constraints(results: Any) -> tuple[Constraint, ...]:
    given = getattr(results, "constraints", None)
    if given is None:
        return ()
    return tuple(
        ({name: factor for name, factor in zip(results.model.exog_names, row, strict=True) if factor}, value)
        for row, value in zip(given.coefs.tolist(), np.ravel(given.constants).tolist(), strict=True)
    )


def _as_matrix(constraints: tuple[Constraint, ...], names: list[str]) -> tuple[Floats, Floats]:
    """By name, since a sample that lacks a level has fewer coefficients."""
    if absent := {name for factors, _ in constraints for name in factors}.difference(names):
        raise ValueError(f"the sample has no coefficient {min(absent)}, which a constraint names")
    matrix = [[factors.get(name, 0.0) for name in names] for factors, _ in constraints]
    return np.array(matrix), np.array([value for _, value in constraints])


def _names_used(model: Any, terms: str) -> dict[str, Any]:
    """What the terms take from the place where the formula was written. `np`, which no pickle takes, is implied."""
    design = getattr(model.data, "model_spec", None) or model.data.design_info
    words = set(re.findall(r"[^\W\d]\w*", terms)) - set(model.data.frame)
    spaces = [info.state["eval_env"].namespace for info in getattr(design, "factor_infos", {}).values()]
    names = {word: space[word] for word in sorted(words) for space in spaces if word in space}
    return {word: each for word, each in names.items() if word != "np" or each is not np}


def _environment(names: dict[str, Any]) -> Any:
    import patsy

    class LevelBeyondItsRange(patsy.splines.BS):
        """patsy's B-spline raises for rows beyond its outer knots, which are the ends of the training sample."""

        def transform(self, x: Any, *args: Any, **kwargs: Any) -> Any:
            within = np.clip(x, self._all_knots[0], self._all_knots[-1])
            if np.any(np.abs(within - x) > 0):
                warnings.warn(
                    "Rows beyond the range of a sample's spline were given its value at the end", stacklevel=1
                )
            return super().transform(within, *args, **kwargs)

    if names.get("bs") is patsy.bs:
        names = names | {"bs": patsy.stateful_transform(LevelBeyondItsRange)}
    return patsy.EvalEnvironment([names, {"np": np}])
