"""The estimators of known families inside a model. Each library's adapter lists its own families."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sklearn.pipeline import Pipeline

from whyerr._libraries import family_of
from whyerr._libraries.adapter import is_search
from whyerr._libraries.family import Family

FEATURE_MAKERS = ("terms", "splines", "random features")


@dataclass(frozen=True, eq=False)
class Member:
    """An estimator of a known family inside a model. `prefix` leads to it in the model's `set_params`."""

    prefix: str
    estimator: Any
    family: Family

    @property
    def settings(self) -> dict[str, Any]:
        return self.estimator.get_params(deep=False)


def members(model: Any, prefix: str = "") -> Iterator[Member]:
    """The known estimators in a model, in the order that rows pass through them. A search's are its own to set."""
    if isinstance(model, Pipeline):
        for name, step in model.steps:
            yield from members(step, f"{prefix}{name}__")
        return
    if family := family_of(model):
        yield Member(prefix, model, family)
        return
    if name := wrapped_name(model):
        yield from members(getattr(model, name), f"{prefix}{name}__")


def wrapped_name(model: Any) -> str | None:
    """The setting that holds the predictor inside a wrapper, where that is open to change."""
    inside = getattr(model, "__dict__", {})
    if not hasattr(model, "get_params") or is_search(model) or type(model).__name__ == "FrozenEstimator":
        return None
    names = [name for name in ("regressor", "estimator") if hasattr(inside.get(name), "predict")]
    return names[0] if names and hasattr(model, "predict") and not family_of(model) else None


def predictor(model: Any) -> Member | None:
    """The member that makes the predictions, if its family is known."""
    found = list(members(model))
    return found[-1] if found and found[-1].family.name not in FEATURE_MAKERS else None


def trains_by_epochs(model: Any) -> bool:
    """Whether it passes over its rows a set number of times, and so may take more steps on more rows."""
    member = predictor(model)
    return member is not None and member.family.name == "network" and member.settings.get("solver") != "lbfgs"


def may_train_longer(model: Any) -> bool:
    """Whether more rounds or epochs could lower its bias. A model of unknown family may have them."""
    member = predictor(model)
    return member is None or trains_by_epochs(model) or any(each.role == "training" for each in member.family.params)
