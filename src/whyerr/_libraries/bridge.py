"""The base of the estimators that stand for models which do not follow scikit-learn's conventions."""

import copy
from typing import Any, ClassVar, Literal, Self

from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags

Role = Literal["classifier", "regressor"] | None


class Bridge(BaseEstimator):
    """It holds the way to build a model, never a built one. `library` names the package whose adapter serves it."""

    library: ClassVar[str] = "whyerr"
    role: Role

    def __sklearn_clone__(self) -> Self:
        # The recipe may hold modules, which cannot be deep-copied, and no fit changes it.
        twin = copy.copy(self)
        twin.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = self.role
        tags.classifier_tags = ClassifierTags() if self.role == "classifier" else None
        tags.regressor_tags = RegressorTags() if self.role == "regressor" else None
        return tags

    def _classifies(self) -> bool:
        return self.role == "classifier"

    def __repr__(self, *_: Any) -> str:
        return self._described()

    def _described(self) -> str:
        raise NotImplementedError
