"""What would change an answer without raising an error: the sample's size, a warm start, and the like."""

from numbers import Real
from typing import Any

from sklearn.model_selection import PredefinedSplit

from whyerr._core.errors import FitError, InputError
from whyerr._core.notes import Caveat, Note, Remark
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.models import check_model, final_model, is_factory, parts
from whyerr._engine.fit.training import Params, held_out_fraction
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import Pin, attributes


def pin_size_dependent_settings(model: Any, n_rows: int) -> tuple[Any, tuple[Note, ...]]:
    """A model that does at every sample size what this one would do on `n_rows`, and notes on what was pinned.

    Otherwise a learning curve could mix two algorithms.
    """
    notes = tuple(dict.fromkeys(pin.note for _, pin in _pins(check_model(model), n_rows)))
    if not notes:
        return model, ()
    return (lambda: _pinned(model, n_rows)) if is_factory(model) else _pinned(model, n_rows), notes


def _pins(model: Any, n_rows: int) -> list[tuple[Any, Pin]]:
    return [(part, pin) for part in parts(model) if (pin := adapter_for(part).pin(part, n_rows))]


def _pinned(model: Any, n_rows: int) -> Any:
    model = unfitted(model)
    for part, pin in _pins(model, n_rows):
        for name, value in pin.attributes.items():
            setattr(part, name, value)
    return model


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


def refuse_failed_training(fitted: Any) -> None:
    """A network whose loss was NaN may still predict, and would pass for a model that is too simple."""
    for part in parts(fitted):
        if advice := adapter_for(part).failed_training(part):
            raise FitError(f"Training failed: the training loss is NaN or infinite. {advice}")


def trained_quantile(model: Any) -> float | None:
    """The quantile that the model's predictions are for, if they are for one."""
    last = final_model(check_model(model))
    quantile = adapter_for(last).quantile(last)
    return float(quantile) if isinstance(quantile, Real) else None


def quantile_notes(model: Any, scored: float | None) -> list[Note]:
    """A model of a quantile looks biased under any loss but that quantile's. `scored` is the loss's own, if any."""
    quantiles = (adapter_for(part).quantile(part) for part in parts(check_model(model)))
    return [
        Caveat.OTHER_QUANTILE(each)
        for each in dict.fromkeys(each for each in quantiles if isinstance(each, Real))
        if each != (scored or 0.5)
    ]


def model_notes(model: Any, params: Params) -> list[Note]:
    """What a reader of the result should know about how the model is fitted."""
    notes = []
    for part in parts(model):
        if note := adapter_for(part).note(part):
            notes.append(note)
        if fraction := held_out_fraction(part, params):
            notes.append(Remark.STOPS_EARLY(type(part).__name__, fraction))
    return notes
