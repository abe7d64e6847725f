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


@dataclass(frozen=True)
class Traits:
    """What the forecast and the advice must know of a model. The defaults are for one of no known family.

    One that trains `by_epochs` passes over its rows a set number of times, and so may take more steps on more rows.
    One that `may_train_longer` has rounds or epochs. One made `of_trees` splits a column just as it would its spline.
    """

    by_epochs: bool = False
    may_train_longer: bool = True
    of_trees: bool = False


def traits_of(model: Any) -> Traits:
    if (member := predictor(model)) is None:
        return Traits()
    family, settings = member.family, member.settings
    by_epochs = family.name == "network" and settings.get("solver") != "lbfgs"
    has_rounds, copied = any(each.role == "training" for each in family.params), settings.get("estimator")
    of_trees = family.solver == "greedy" and (copied is None or traits_of(copied).of_trees)
    return Traits(by_epochs, by_epochs or has_rounds, of_trees)
