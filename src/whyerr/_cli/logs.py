"""From a command's options to a log of predictions, which stands in for a model."""

import dataclasses
import fnmatch
from collections.abc import Sequence
from typing import Any

import click
import pandas as pd
from click.core import ParameterSource

from whyerr._cli.files import telling
from whyerr._cli.options import SHORT_NAMES, Options
from whyerr._cli.output import tell
from whyerr._cli.problem import check_role, keywords_of, role_columns, source_of, table_and_roles
from whyerr._core.errors import InputError
from whyerr._core.wording import rows_named
from whyerr._data.columns import Undeclared
from whyerr._data.rows import Origin, with_origin
from whyerr._study.outcomes import read_outcomes, with_outcomes
from whyerr._tables.read import Table
from whyerr._tables.reading import find_column, is_among

_OF_MODELS = ("model", "models", "settings", "held_out", "trained_on", "train", "excess_risk")
_OF_REFITS = ("target_error", "noise", "seeds", "cv", "chosen", "second_labels")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LogInputs:
    """For each --prediction, `predictions` lists what commas part: a column, or a frame. `frame` has every column."""

    predictions: dict[str, Any]
    X: pd.DataFrame
    y: pd.Series
    keywords: dict[str, Any]
    frame: pd.DataFrame


def refuse_given(names: Sequence[str], reason: str) -> None:
    """Options that the user typed, and that would have no effect."""
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in names and context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE:
            raise InputError(f"{option.opts[0]} does not apply: {reason}. Leave it out.")


def refuse_unfitted(options: Options) -> None:
    if options["model"] in SHORT_NAMES or options["settings"]:
        raise InputError(
            "--held-out needs a model as it was fitted: save it with joblib.dump, and give that file to --model, "
            "without --set."
        )


def load_log(options: Options, *, keep: Sequence[str] = (), table: Table | None = None) -> LogInputs:
    """As `load_problem`. Rows with no outcome stay, for the analysis to count."""
    refuse_given((*_OF_MODELS, *_OF_REFITS), "the predictions are in the file, and no model is fitted")
    options, table, spared = table_and_roles(options, keep, table)
    frame = table.frame
    roles, named = role_columns(frame, options), {text: _parts(text, frame) for text in options["prediction"]}
    taken = [name for parts in named.values() for names in parts for name in names]
    known = frame[roles["target"]].notna()
    for role, name in roles.items():
        if name in taken:
            raise InputError(f"{name!r} is both --prediction and --{role}. Choose another column for one of them.")
        if role != "target":
            check_role(role, frame[name][known], table.rows[known.to_numpy()])
    if (lacking := frame[taken].isna().any(axis=1) & known).any():
        rows = rows_named(table.rows[lacking.to_numpy()].tolist())
        raise InputError(f"A prediction is missing in {rows}. Mend the file, or leave such rows out with --skip-rows.")
    X = frame.drop(columns=list({*roles.values(), *taken, *spared}))
    with telling(table.notes) as told:
        keywords = keywords_of(options, pd.concat([frame.drop(columns=taken), table.dropped], axis=1), roles, X, told)
    if options["loss"] == "auto" and options["task"]:
        keywords["loss"] = "zero_one" if options["task"] == "classification" else "squared"
    origin = Origin(
        source=source_of(options, roles),
        model=", ".join(taken) or None,
        rows=table.rows,
        notes=tuple(dict.fromkeys(told)),
    )
    predictions = {text: [frame[names].squeeze(axis=1) for names in parts] for text, parts in named.items()}
    return LogInputs(
        predictions=predictions, X=with_origin(X, origin), y=frame[roles["target"]], keywords=keywords, frame=frame
    )


def of_one_model(log: LogInputs) -> Any:
    """Several columns are the probabilities of its classes."""
    return pd.concat([part for parts in log.predictions.values() for part in parts], axis=1).squeeze(axis=1)


def for_a_certificate(log: LogInputs, options: Options) -> dict[str, Any]:
    """The arguments of `certify_predictions`. The other columns may still name subjects."""
    outcomes = read_outcomes({"--prediction": of_one_model(log)}, log.y, log.keywords["loss"], None, None)
    tell(*map(str, outcomes.notes))
    groups = log.keywords.get("groups", Undeclared(log.X))
    keywords = log.keywords | {"groups": with_outcomes(groups, "groups", outcomes.known), "loss": outcomes.metric.name}
    said, classes = outcomes.predictions[0], outcomes.classes
    said = classes[said] if classes is not None and said.ndim == 1 else said
    return keywords | {
        "predictions": said,
        "y": outcomes.y,
        "classes": classes,
        "n_tried": options["tried"],
        "loss_range": options["loss_range"],
    }


def _parts(text: str, frame: pd.DataFrame) -> list[list[str]]:
    """A column's own name comes first. Otherwise commas part names, and a star stands for any letters."""
    if is_among(text, frame.columns) or not set(text) & set(",*"):
        return [[find_column(text, frame.columns)]]
    if "," in text:
        return [names for part in text.split(",") for names in _parts(part.strip(), frame)]
    if not (names := [name for name in frame.columns if fnmatch.fnmatchcase(name, text.replace("[", "[[]"))]):
        raise InputError(f"No column matches --prediction {text!r}. The columns start with {list(frame.columns)[:12]}.")
    return [names]
