"""The libraries that extend scikit-learn: imbalanced-learn, and whyerr's own estimators."""

from dataclasses import replace
from typing import Any

from whyerr._libraries.adapters.scikit_learn import ScikitLearn
from whyerr._libraries.family import Family, Grid, always, epochs, family_by_names, penalty
from whyerr._libraries.functions import FunctionModel

_STEPS = replace(epochs("max_steps"), applies=lambda settings: settings["solver"] != "exact")


class ImbalancedLearn(ScikitLearn):
    """Its samplers act only in training."""

    package = "imblearn"
    is_foundation = False
    families = ()

    def resamples(self, step: Any) -> bool:
        return hasattr(type(step), "fit_resample") and not hasattr(step, "steps")

    def structure(self, fitted: Any) -> None:
        """Its ensembles hold pipelines, and their trees count resampled rows."""


class Whyerr(ScikitLearn):
    package = "whyerr"
    reports_fitted = False
    families = (
        Family(
            "polynomial",
            ("Polynomial",),
            (Grid("order", "complexity", values=tuple(range(1, 11))), penalty("alpha"), _STEPS),
            converge={"solver": "exact"},
            linear=True,
        ),
        Family("smoothness penalty", ("PenaltyRegressor",), (penalty("alpha"),), grows=always, bags=5),
    )

    def ignored_columns(self, part: Any, names: list[Any]) -> list[Any]:
        if not hasattr(part, "_positions_read"):
            return []
        read = set(part._positions_read([name if isinstance(name, str) else f"x{name}" for name in names]))
        return [name for position, name in enumerate(names) if position not in read]

    def family_from_settings(self, part: Any) -> Family | None:
        return family_by_names(part.settings) if isinstance(part, FunctionModel) else None
