"""The lines that make a command's model and table in Python, ahead of an improvement's own script."""

import dataclasses
from typing import Any

import pandas as pd

from whyerr._cli.options import SHORT_NAMES, Options
from whyerr._cli.problem import Inputs
from whyerr._core.errors import InputError
from whyerr._improve.improve import NO_CODE
from whyerr._tables.reading import Reading, find_column


def whole_script(code: str, problem: Inputs, options: Options) -> str:
    if code.startswith(NO_CODE):
        if not options["save"]:
            raise InputError("No code can make this model, so the script has to load it. Give --save as well.")
        code = code.replace(NO_CODE, f"model = whyerr.named_model({options['save']!r})", 1)
    reading = {
        each.name: options[each.name]
        for each in dataclasses.fields(Reading)
        if each.name in options and options[each.name] not in (each.default, ())
    }
    target, names = problem.y.name, {find_column(str(name), problem.frame.columns): name for name in problem.X}
    renaming = "" if all(name == new for name, new in names.items()) else f".set_axis({[*names.values()]!r}, axis=1)"
    model: dict[str, Any] = {"settings": dict(options["settings"])} if options["settings"] else {}
    if options["model"] in SHORT_NAMES:
        model |= {"classify": problem.classify, "loss": options["loss"]}
        model |= {"pos_label": options["positive"]} if options["positive"] is not None else {}
    by_row = {name: each.name for name, each in problem.keywords.items() if isinstance(each, pd.Series)}
    lines = [
        "import whyerr",
        "",
        f"table = whyerr.read_table({options['file']!r}{_keywords(reading)}).dropna(subset=[{target!r}])",
        f"X = table[{[*names]!r}]{renaming}",
        f"y = table[{target!r}].astype({'str' if problem.y.dtype.kind == 'O' else repr(str(problem.y.dtype))})",
        *(f"{name} = table[{column!r}]" for name, column in by_row.items() if name != "chosen"),
        f"model = whyerr.named_model({options['model']!r}, X{_keywords(model)})",
        "",
    ]
    return "\n".join([*lines, code.replace("import whyerr\n", "")])


def _keywords(given: dict[str, Any]) -> str:
    return "".join(f", {name}={value!r}" for name, value in given.items())
