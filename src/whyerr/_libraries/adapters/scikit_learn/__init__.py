"""scikit-learn. Its conventions are the plain adapter's, so this holds what is true of particular classes."""

from collections.abc import Callable, Iterator
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import QuantileRegressor
from sklearn.pipeline import Pipeline

from whyerr._core.arrays import Array
from whyerr._libraries.adapter import Adapter, Pin, attributes
from whyerr._libraries.adapters.scikit_learn import stages
from whyerr._libraries.adapters.scikit_learn.families import FAMILIES
from whyerr._libraries.adapters.scikit_learn.structure import HISTOGRAM_BOOSTERS, structure_of
from whyerr._libraries.adapters.scikit_learn.traces import traces_of
from whyerr._libraries.family import Family
from whyerr._libraries.traces import Trace
from whyerr._math.bounds.capacity import Structure

EARLY_STOPPING_ABOVE = 10_000


class ScikitLearn(Adapter):
    package = "sklearn"
    is_foundation = True
    reports_fitted = True
    families: tuple[Family, ...] = FAMILIES

    def quantile(self, part: Any) -> Any:
        settings = attributes(part)
        if settings.get("loss") == "quantile" or isinstance(part, QuantileRegressor):
            return settings.get("quantile", settings.get("alpha"))
        return None

    def note(self, part: Any) -> str | None:
        if not isinstance(part, FrozenEstimator):
            return None
        return (
            f"The frozen {type(part.estimator).__name__} is never refitted, so it shows no variance. If it was "
            "trained on these rows, the error is understated too."
        )

    def confine(self, part: Any) -> None:
        # The clone of a frozen estimator is the caller's own object.
        if not isinstance(part, FrozenEstimator):
            super().confine(part)

    def detach_files(self, part: Any, new_folder: Callable[[], str]) -> None:
        if isinstance(part, Pipeline) and part.memory is not None:
            part.memory = new_folder()

    def pin(self, part: Any, n_rows: int) -> Pin | None:
        if n_rows <= EARLY_STOPPING_ABOVE or not isinstance(part, HISTOGRAM_BOOSTERS) or part.early_stopping != "auto":
            return None
        note = (
            f"Early stopping turns itself on above {EARLY_STOPPING_ABOVE:,} rows. It was kept on for the smaller "
            "samples too, so that every fit uses the same algorithm."
        )
        return Pin({"early_stopping": True}, note)

    def has_stages(self, part: Any, param: str) -> bool:
        return stages.has_stages(part, param)

    def staged(self, fitted: Any, X: Any, y: Array, method: str, values: list[int]) -> Iterator[tuple[int, Any]]:
        return stages.staged(fitted, X, y, method, values)

    def chosen_model(self, fitted: Any) -> Any:
        return getattr(fitted, "best_estimator_", None)

    def structure(self, fitted: Any) -> Structure | None:
        return structure_of(fitted)

    def traces(self, fitted: Any, X: Any) -> Iterator[Trace]:
        return traces_of(fitted, X)


ADAPTER = ScikitLearn()
