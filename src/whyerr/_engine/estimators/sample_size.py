"""How a model's behaviour depends on the size of its training sample."""

from typing import Any

from whyerr._engine.estimators.cloning import unfitted
from whyerr._engine.estimators.early_stopping import held_out_fraction
from whyerr._engine.estimators.models import check_model, final_model, is_factory, parts
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import Pin, attributes


def pin_size_dependent_settings(model: Any, n_rows: int) -> tuple[Any, tuple[str, ...]]:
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


def fewest_useful_rows(model: Any) -> int:
    """The training size below which the model can only predict a constant, or cannot be fitted at all."""
    last = final_model(check_model(model))
    settings = attributes(last)
    leaf = settings.get(adapter_for(last).leaf_size_name)
    if isinstance(leaf, int):
        return round(2 * leaf / (1 - held_out_fraction(last)))
    neighbours = settings.get("n_neighbors")
    return neighbours + 1 if isinstance(neighbours, int) else 2
