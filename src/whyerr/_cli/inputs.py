"""From a command's options to the arguments of an analysis: a model with its table, or a log of predictions."""

import dataclasses
import fnmatch
import os
import shlex
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click
import numpy as np
import pandas as pd
from click.core import ParameterSource
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from whyerr._cli.files import as_target, infer_task, labelled_rows, model_task, read_file, telling
from whyerr._cli.options import SHORT_NAMES, Options
from whyerr._cli.output import check_outputs, stdout_reserved, tell_notes
from whyerr._core.errors import FitError, InputError
from whyerr._core.notes import Guess, Note
from whyerr._core.wording import BOOKKEEPING, listed, rows_named
from whyerr._data.columns import Undeclared
from whyerr._data.encoding import fit_encoder
from whyerr._data.rows import Origin, with_origin
from whyerr._engine.backends import connect
from whyerr._engine.fingerprint import Fingerprinter, Unfingerprintable
from whyerr._engine.fit.models import check_model, fitted_columns, model_name
from whyerr._learners.named import named_model
from whyerr._study.outcomes import read_outcomes, with_outcomes
from whyerr._study.provenance import harmless
from whyerr._tables.read import Table
from whyerr._tables.reading import Reading, find_column, is_among

Spec = tuple[str, Mapping[str, Any]]
"""What was given to --model, and its settings."""

_ROLES = {"group": "groups", "time": "time", "weight": "sample_weight", "chosen": "chosen"}
_KEYWORDS = {
    "seed": "random_state",
    "jobs": "n_jobs",
    "positive": "pos_label",
    **{same: same for same in ("loss", "confidence", "effort", "max_seconds", "checkpoint")},
}

_OF_MODELS = ("model", "models", "settings", "held_out", "trained_on", "train", "excess_risk")
_OF_REFITS = ("target_error", "noise", "seeds", "cv", "chosen", "second_labels")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Inputs:
    """`frame` has the rows of `X`, with every column. `keywords` are for just those options that the command has."""

    models: dict[str, Any]
    X: pd.DataFrame
    y: pd.Series
    classify: bool
    keywords: dict[str, Any]
    frame: pd.DataFrame

    @property
    def model(self) -> Any:
        [model] = self.models.values()
        return model


@contextmanager
def load_problem(options: Options, *, keep: Sequence[str] = (), table: Table | None = None) -> Iterator[Inputs]:
    """Check the output paths, read the table, build the models and connect. Run the analysis inside the block.

    The columns named by `keep` stay in `frame` even if they are dropped from the features. A `table` that is
    already read stands for the file.
    """
    specs: dict[str, Spec] = options.get("models") or {"model": (options["model"], options.get("settings", {}))}
    check_outputs(options, options["file"], *(path for spec, _ in specs.values() for path in files_of(spec)))
    with stdout_reserved():
        models = {name: users_model(*spec) for name, spec in specs.items()}
        options, table, spared = _table_and_roles(options, keep, table)
        with telling(table.notes) as notes:
            problem = _inputs(options, specs, models, table, spared, notes)
        try:
            yield problem
        except FitError as error:
            raise _explained(error, problem, specs) from error


def files_of(spec: str) -> tuple[str, ...]:
    return () if spec in SHORT_NAMES else (spec, spec.rpartition(":")[0] or spec)


def users_model(spec: str, settings: Mapping[str, Any]) -> Any:
    """None for a built-in model, which is made once the table is known."""
    if seeds := {"random_state", "random_seed", "seed"}.intersection(settings):
        raise InputError(f"Every fit gets a seed of its own, so {seeds.pop()} cannot be set. Use --seed.")
    return None if spec in SHORT_NAMES else named_model(spec, settings=settings)


def built_in_for(X: pd.DataFrame, spec: Spec, *, classify: bool, options: Options, notes: list[Note]) -> Any:
    """A built-in model that takes rows of `X` as they were read."""
    if encoder := fit_encoder(X, topics=False):
        notes += [note for note in encoder.transform(X).notes if note not in notes]
    task = {"classify": classify, "loss": options["loss"], "pos_label": options.get("positive")}
    return named_model(spec[0], X, settings=spec[1], **task)


def _table_and_roles(options: Options, keep: Sequence[str], table: Table | None) -> tuple[Options, Table, list[str]]:
    """The options with the roles that the file declares; its table; and the dropped columns to `keep`."""
    spared = [name for name in options["drop"] if is_among(name, keep)]
    if table is None:
        for role in ("target", *_ROLES):
            if options.get(role) and options[role] in options["drop"]:
                raise InputError(f"{options[role]!r} is both --{role} and --drop. Remove the --drop.")
        table = read_file(options | {"drop": [name for name in options["drop"] if name not in spared]})
    open_roles = (role for role in table.roles if options.get(role, "") is None and not options.get(f"no_{role}"))
    options = options | {role: table.roles[role] for role in open_roles}
    only_tests = any(map(options.get, ("prediction", "losses", "held_out")))
    for role, name in table.roles.items():
        if name.startswith(BOOKKEEPING) and (role not in options or (role == "chosen" and only_tests)):
            raise InputError(
                f"The rows that {name!r} marks are no even sample, so a test on them would mislead. Remove them, or "
                f"give --drop {name!r} to test on them all the same."
            )
    named = [*keep, *filter(None, map(options.get, _ROLES))]
    unused = [name for name in table.frame if name.startswith(BOOKKEEPING) and not is_among(name, named)]
    table = dataclasses.replace(table, frame=table.frame.drop(columns=unused))
    return options, table, [find_column(name, table.frame.columns) for name in spared]


def _inputs(
    options: Options, specs: dict[str, Spec], models: dict[str, Any], table: Table, spared: list[str], notes: list[Note]
) -> Inputs:
    roles, loss = _role_columns(table.frame, options), options["loss"]
    target = roles["target"]
    table = labelled_rows(table, target, notes)
    frame = table.frame
    if "chosen" in roles:
        frame = frame.assign(**{roles["chosen"]: _flags(frame[roles["chosen"]])})
    for role, name in roles.items():
        _check_role(role, frame[name], table.rows)
    seconds = list(dict.fromkeys(find_column(name, frame.columns) for name in options.get("second_labels", ())))
    if taken := [role for role, name in roles.items() if name in seconds]:
        raise InputError(f"{roles[taken[0]]!r} is both --{taken[0]} and --second-labels. Choose another column.")
    frame, second_labels = frame.drop(columns=seconds), frame[seconds]
    # A model that says what it predicts decides the task for all.
    users = [model for model in models.values() if model is not None]
    deciding = next(filter(model_task, users), users[0] if users else None)
    classify, reason = infer_task(frame[target], options["task"], loss, deciding)
    notes.append(reason)

    usable = frame.drop(columns=spared, errors="ignore")
    columns = {name: _feature_columns(usable, roles, model, notes) for name, model in models.items()}
    first, *others = (list(each.items()) for each in columns.values())
    alike = all(each == first for each in others)
    X = _select(usable, dict(first) if alike else {name: name for each in columns.values() for name in each}).copy()
    keywords = _keywords_of(options, pd.concat([frame, table.dropped], axis=1), roles, X, notes)
    keywords |= {"second_labels": second_labels} if seconds else {}
    if loss == "auto" and not all(map(model_task, users)):
        keywords["loss"] = "zero_one" if classify else "squared"
    built = {}
    for name, model in models.items():
        if model is None:
            # Its encoder finds its columns by name.
            built[name] = built_in_for(
                X[list(columns[name])], specs[name], classify=classify, options=options, notes=notes
            )
        elif alike or list(columns[name].items()) == [(each, each) for each in X]:
            built[name] = model
        else:
            built[name] = make_pipeline(
                FunctionTransformer(_select, kw_args={"names": columns[name]}), check_model(model)
            )
    origin = Origin(
        source=_source_of(options, roles),
        model=described(*specs["model"]) if len(specs) == 1 else None,
        digest=_digest(X, frame[target]),
        rows=table.rows,
        notes=tuple(dict.fromkeys(notes)),
    )
    y = as_target(frame[target], classify)
    return Inputs(models=built, X=with_origin(X, origin), y=y, classify=classify, keywords=keywords, frame=frame)


def _role_columns(frame: pd.DataFrame, options: Options) -> dict[str, str]:
    roles = {
        role: find_column(options[role], frame.columns) for role in ("target", *_ROLES) if options.get(role) is not None
    }
    for role in _ROLES:
        if roles.get(role) == roles["target"]:
            raise InputError(f"{roles[role]!r} is both --target and --{role}. Choose another column for one of them.")
    return roles


def _flags(column: pd.Series) -> pd.Series:
    """An empty cell is a no, so that only the picked rows need a mark."""
    words = column.astype(str).str.strip().str.casefold().str.removesuffix(".0")
    yes, no = words.isin(("1", "true", "yes", "y")), words.isin(("0", "false", "no", "n")) | column.isna()
    if not (yes | no).all():
        raise InputError(
            f"The --chosen column {column.name!r} holds {column[~(yes | no)].tolist()[0]!r}. Mark the picked rows with "
            "1 or true, and the others with 0, false or nothing."
        )
    return yes


def _check_role(role: str, column: pd.Series, rows: Any) -> None:
    """What the analysis would refuse too, but here with the file's own row numbers."""
    where = f"The --{role} column {column.name!r}"
    if role == "time" and column.dtype.kind not in "iufmM":
        raise InputError(f"{where} holds neither dates nor numbers. Check it, or give --dates {column.name!r}.")
    if role == "weight" and column.dtype.kind not in "iufb":
        raise InputError(f"{where} does not hold numbers. Check it, or give --numbers {column.name!r}.")
    faults = {"empty": column.isna(), "infinite": column.isin([np.inf, -np.inf]) if column.dtype.kind == "f" else None}
    faults["negative"] = column < 0 if role == "weight" else None
    for fault, is_bad in faults.items():
        if is_bad is not None and is_bad.any():
            bad = rows_named(rows[is_bad.to_numpy(bool)].tolist())
            raise InputError(f"{where} is {fault} in {bad}. Mend the file, or leave such rows out with --skip-rows.")


def _feature_columns(frame: pd.DataFrame, roles: dict[str, str], model: Any, notes: list[Note]) -> dict[str, Any]:
    """Every column with no other role; or, for a model fitted on named columns, those. Each with the model's name."""
    free = [name for name in frame.columns if name not in roles.values()]
    fitted_on = None if model is None else fitted_columns(model)
    if fitted_on is None:
        if not free:
            raise InputError(
                "No column is left to predict from. Check --drop, and that the file's cells are separated."
            )
        return {name: name for name in free}
    try:
        wanted = {find_column(str(name), frame.columns): name for name in fitted_on}
    except InputError as error:
        raise InputError(f"The model was fitted on a column that the table lacks. {error}") from error
    if roles["target"] in wanted:
        raise InputError(f"The model takes the target {roles['target']!r} as an input. Check --target.")
    if unused := [name for name in free if name not in wanted]:
        notes.append(Guess.UNUSED_COLUMNS(unused))
    return wanted


def _select(frame: pd.DataFrame, names: dict[str, Any]) -> pd.DataFrame:
    return frame[list(names)].rename(columns=names)


def _keywords_of(
    options: Options, frame: pd.DataFrame, roles: dict[str, str], X: pd.DataFrame, notes: list[Note]
) -> dict[str, Any]:
    keywords = {keyword: options[option] for option, keyword in _KEYWORDS.items() if option in options}
    keywords |= {keyword: frame[roles[role]] for role, keyword in _ROLES.items() if role in roles}
    for role in ("group", "time"):
        if options.get(f"no_{role}"):
            if role in roles:
                raise InputError(f"--{role} and --no-{role} contradict each other. Give one of them.")
            keywords[_ROLES[role]] = False
    spare = [name for name in frame if name not in (*roles.values(), *map(str, X.columns))]
    if spare and "groups" not in keywords:
        keywords["groups"] = Undeclared(frame[spare])
    if options.get("gap") is not None:
        keywords["gap"] = _gap(options["gap"], keywords.get("time"), notes)
    if options.get("scheduler"):
        keywords["client"] = click.get_current_context().with_resource(connect(options["scheduler"]))
    return keywords


def _gap(text: str, time: Any, notes: list[Note]) -> Any:
    if not isinstance(time, pd.Series):
        raise InputError("--gap needs --time. Name the column that orders the rows.")
    dated = time.dtype.kind in "mM"
    try:
        number = float(text)
    except ValueError:
        if not dated:
            raise InputError(f"--gap must be a number, in the units of {time.name!r}; got {text!r}.") from None
    else:
        if not dated:
            return number
        notes.append(Guess.GAP_IN_DAYS(text))
        text = f"{number:f}D"
    try:
        with warnings.catch_warnings(action="ignore"):  # pandas would rather have 7D than 7d.
            return pd.Timedelta(text)
    except (ValueError, OverflowError):
        raise InputError(f"--gap must be a span of time, such as 7D, 12h or 2W; got {text!r}.") from None


def described(spec: str, settings: Mapping[str, Any]) -> str:
    """Without any value that may be a secret."""
    return " ".join([spec, *(f"{name}={harmless(each, name, is_option=True)}" for name, each in settings.items())])


def _digest(X: pd.DataFrame, y: pd.Series) -> str | None:
    """Of the table as it was read, so that built-in models and the user's own can be compared on it."""
    try:
        return Fingerprinter().content_digest((X[sorted(X.columns)], y))[:16]
    except Unfingerprintable:
        return None


def _source_of(options: Options, roles: dict[str, str]) -> str:
    """The file's name without its folder, which a reader of the report need not see."""
    repeated = ("drop", "second_labels")
    flags = [*roles.items(), *((flag.replace("_", "-"), name) for flag in repeated for name in options.get(flag, ()))]
    words = [word for role, name in flags for word in (f"--{role}", name)]
    return shlex.join(
        [*(os.path.basename(os.path.normpath(options[each])) for each in ("file", "new") if each in options), *words]
    )


def _explained(error: FitError, problem: Inputs, specs: dict[str, Spec]) -> Exception:
    """A failed fit in the command line's terms."""
    failed = [name for name, model in problem.models.items() if model_name(check_model(model)) == error.model]
    if len(failed) != 1:
        return error
    spec, settings = specs[failed[0]]
    if settings and (spec in SHORT_NAMES or any(name in str(error) for name in settings)):
        return InputError(f"{error}\nCheck the value of {'--set ' if len(specs) == 1 else ''}{', '.join(settings)}.")
    awkward = [repr(name) for name, each in problem.X.items() if each.dtype.kind not in "iufb" or each.hasnans]
    if awkward and spec not in SHORT_NAMES:
        return FitError(
            f"{error}\nYour own model gets the table as read, with text, dates or gaps in {listed(awkward)}. "
            "If it cannot take those, put it in a pipeline that encodes them, or use a built-in --model."
        )
    return error


def whole_script(result: Any, problem: Inputs, options: Options) -> str:
    """The lines that make the command's model and table, and then those of an improvement's `code`."""
    from whyerr._changes.subject import Script

    making, fitting = result._scripts
    if making is None:
        if not options["save"]:
            raise InputError("No code can make this model, so the script has to load it. Give --save as well.")
        making = Script((f"model = whyerr.named_model({options['save']!r})",))
    script = Script(making.statements, making.modules - {"whyerr"}) + fitting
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
    ]
    if script.reads_model:
        lines.append(f"model = whyerr.named_model({options['model']!r}, X{_keywords(model)})")
    return "\n".join([*lines, "", script.text])


def _keywords(given: dict[str, Any]) -> str:
    return "".join(f", {name}={value!r}" for name, value in given.items())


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
    options, table, spared = _table_and_roles(options, keep, table)
    frame = table.frame
    roles, named = _role_columns(frame, options), {text: _parts(text, frame) for text in options["prediction"]}
    taken = [name for parts in named.values() for names in parts for name in names]
    known = frame[roles["target"]].notna()
    for role, name in roles.items():
        if name in taken:
            raise InputError(f"{name!r} is both --prediction and --{role}. Choose another column for one of them.")
        if role != "target":
            _check_role(role, frame[name][known], table.rows[known.to_numpy()])
    if (lacking := frame[taken].isna().any(axis=1) & known).any():
        rows = rows_named(table.rows[lacking.to_numpy()].tolist())
        raise InputError(f"A prediction is missing in {rows}. Mend the file, or leave such rows out with --skip-rows.")
    X = frame.drop(columns=list({*roles.values(), *taken, *spared}))
    with telling(table.notes) as told:
        keywords = _keywords_of(options, pd.concat([frame.drop(columns=taken), table.dropped], axis=1), roles, X, told)
    if options["loss"] == "auto" and options["task"]:
        keywords["loss"] = "zero_one" if options["task"] == "classification" else "squared"
    origin = Origin(
        source=_source_of(options, roles),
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
    tell_notes(outcomes.notes)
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
