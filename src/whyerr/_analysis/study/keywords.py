"""The shared options, picked out of a public function's arguments."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from whyerr._analysis.study.options import Options
from whyerr._analysis.study.study import Study
from whyerr._core.errors import InputError
from whyerr._engine import absorb_fit_params


def model_and_options(arguments: Mapping[str, Any]) -> tuple[Any, Options]:
    """From `locals()`. A function that lacks one of the options fails here, so their signatures cannot drift apart.

    Those `fit_params` that are settings in all but name, such as a network's epochs, become the model's.
    """
    model, fit_params = absorb_fit_params(arguments["model"], arguments["fit_params"])
    given: dict[str, Any] = {field.name: arguments[field.name] for field in fields(Options)}
    given["fit_params"] = fit_params
    return model, Options(**given)


def refuse_unused_references(study: Study) -> None:
    for name in ("references", "reference_features"):
        if study.panel is None and getattr(study.options, name) is not None:
            if study.measure.splits:
                raise InputError(f"noise= replaces the reference models, so {name}= would be ignored. Give only one.")
            raise InputError(f"{study.measure.name!r} has no noise term, so {name}= does not apply to it.")
