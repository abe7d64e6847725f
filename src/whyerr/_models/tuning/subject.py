"""The model to be changed, taken apart so that steps can be added to it or wrapped around its predictor."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sklearn import pipeline
from sklearn.pipeline import Pipeline

from whyerr._libraries.bridge import Bridge
from whyerr._libraries.functions import FunctionModel
from whyerr._models.adapters import AdaptedClassifier, AdaptedRegressor
from whyerr._models.tuning.calls import Call, Given, Reset
from whyerr._models.tuning.families import wrapped_name


@dataclass(frozen=True, eq=False)
class Subject:
    """An unfitted copy of the model, and how code refers to it, if it can. `adapted` stands in for a plain object."""

    model: Any
    source: str | None
    classify: bool
    adapted: Any = None

    @classmethod
    def of(cls, model: Any, *, factory: Any, classify: bool, as_given: bool = True) -> "Subject":
        """Code cannot start from the user's variable unless the model is `as_given`, and needed no bridge."""
        native = hasattr(model, "get_params") and hasattr(model, "__sklearn_tags__")
        adapted = None if native else (AdaptedClassifier if classify else AdaptedRegressor)(factory or model)
        last = model[-1] if isinstance(model, Pipeline) else model
        bridged = isinstance(last, Bridge) and not isinstance(last, FunctionModel)
        return cls(model, None if bridged or not as_given else "model()" if factory else "model", classify, adapted)

    @property
    def whole(self) -> Given:
        return Given(self.model, self.source)

    @property
    def head(self) -> Given | None:
        """All but the last step of a pipeline."""
        core = self._core[1]
        has_head = isinstance(core.thing, Pipeline) and len(core.thing) > 1
        return core.part(core.thing[:-1], "[:-1]") if has_head else None

    @property
    def last(self) -> Given:
        core = self._core[1]
        if isinstance(core.thing, Pipeline):
            return core.part(core.thing[-1], "[-1]")
        return core if self.adapted is None else Given(self.adapted, None)

    def ending_in(self, *steps: Any) -> Any:
        """The model with these steps in the place of its last one."""
        return self.made_of(*([self.head] if self.head else []), *steps)

    def made_of(self, *steps: Any) -> Any:
        """The model with these steps in the place of all of its own, inside any wrapper."""
        made, key = Call(pipeline.make_pipeline, *steps) if len(steps) > 1 else steps[0], self._core[0]
        return Reset(self.whole, {key: made}) if key else made

    @cached_property
    def _core(self) -> tuple[str, Given]:
        """A pipeline inside wrappers, with its key in `set_params`, since only it can read the table. Or the model."""
        names, inner = [], self.whole
        while self.adapted is None and (name := wrapped_name(inner.thing)):
            names.append(name)
            inner = inner.part(getattr(inner.thing, name), f".{name}")
        return ("__".join(names), inner) if isinstance(inner.thing, Pipeline) else ("", self.whole)
