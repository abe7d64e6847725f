"""What about a model would change an answer without raising an error: each is refused, or noted."""

from numbers import Real
from typing import Any

from sklearn.model_selection import PredefinedSplit

from whyerr._core.errors import InputError
from whyerr._core.wording import percent
from whyerr._engine.estimators.early_stopping import held_out_fraction
from whyerr._engine.estimators.models import check_model, parts
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import attributes


def validates_itself(model: Any) -> bool:
    """Whether the model holds out some of its training rows, so that repeated rows would leak into its choices."""
    return any("cv" in attributes(part) or held_out_fraction(part) for part in parts(model))


def refuse_unrefittable(model: Any) -> None:
    """Refuse a model that would carry weights or row numbers from one fit to the next."""
    for part in parts(model):
        if isinstance(attributes(part).get("cv"), list | tuple | PredefinedSplit):
            raise InputError(
                f"The cv of {type(part).__name__} lists fixed rows of the whole table, but each fit sees only some "
                "of them. Give it a splitter, such as KFold, GroupKFold or TimeSeriesSplit."
            )
        if refusal := adapter_for(part).refusal(part):
            raise InputError(refusal)


def refuse_warm_start(copy: Any) -> None:
    """A model without `get_params` is copied with all that it has learned, which a warm start would build on."""
    for part in parts(copy):
        if attributes(part).get("warm_start") is True and "n_features_in_" in attributes(part):
            raise InputError(
                f"The model holds a fitted {type(part).__name__} with warm_start=True, so every fit would go on from "
                "one that may have seen the rows that test it. Give it unfitted, or a function that builds it."
            )


def quantile_notes(model: Any, scored: float | None) -> list[str]:
    """A model of a quantile looks biased under any loss but that quantile's. `scored` is the loss's own, if any."""
    quantiles = (adapter_for(part).quantile(part) for part in parts(check_model(model)))
    return [
        f"The model predicts the {each:g} quantile, which this loss counts as bias. To judge it as it was trained, use "
        f"the pinball loss: whyerr.PinballLoss({each:g}), or --loss pinball={each:g}."
        for each in dict.fromkeys(each for each in quantiles if isinstance(each, Real))
        if each != (scored or 0.5)
    ]


def model_notes(model: Any) -> list[str]:
    """What a reader of the result should know about how the model is fitted."""
    notes = []
    for part in parts(model):
        if note := adapter_for(part).note(part):
            notes.append(note)
        if fraction := held_out_fraction(part):
            notes.append(
                f"{type(part).__name__} holds out {percent(fraction)} of each training sample to stop early, "
                "so it learns from fewer rows than the sizes shown."
            )
    return notes
