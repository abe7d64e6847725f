"""The shared options, picked out of a public function's arguments."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from whyerr._analysis.study.options import Options
from whyerr._analysis.study.study import Study
from whyerr._core.errors import InputError


def options_among(arguments: Mapping[str, Any]) -> Options:
    """From `locals()`. A function that lacks one of the options fails here, so their signatures cannot drift apart."""
    return Options(**{field.name: arguments[field.name] for field in fields(Options)})


def refuse_unused_references(study: Study) -> None:
    if not study.measure.splits and study.options.references is not None:
        raise InputError(f"{study.measure.name!r} has no noise term, so references= does not apply to it.")
