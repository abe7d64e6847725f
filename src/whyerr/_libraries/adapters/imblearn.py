"""imbalanced-learn. Its pipelines and ensembles extend scikit-learn's, and its samplers act only in training."""

from typing import Any

from whyerr._core.arrays import Array
from whyerr._libraries.adapters.scikit_learn import ScikitLearn


class ImbalancedLearn(ScikitLearn):
    package = "imblearn"
    is_foundation = False
    families = ()

    def resamples(self, step: Any) -> bool:
        return hasattr(type(step), "fit_resample") and not hasattr(step, "steps")

    def resampled(self, step: Any, X: Any, y: Array, **params: Any) -> tuple[Any, Array]:
        return step.fit_resample(X, y, **params)

    def structure(self, fitted: Any) -> None:
        """Its ensembles hold pipelines, and their trees count resampled rows."""


ADAPTER = ImbalancedLearn()
