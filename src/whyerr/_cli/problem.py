"""From a command's options to the arguments of an analysis."""

import dataclasses
import os
import re
import shlex
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pandas as pd

from whyerr._cli.files import as_target, chosen_metric, infer_task, model_task, read_file
from whyerr._cli.options import Options
from whyerr._cli.output import check_outputs, stdout_reserved, tell
from whyerr._core.errors import FitError, InputError, unknown_name
from whyerr._core.wording import WITHHELD, either
from whyerr._data.columns import Undeclared
from whyerr._data.encoding import encode_table
from whyerr._engine.backends.dask import connect
from whyerr._engine.checkpoint.fingerprint import Fingerprinter, Unfingerprintable
from whyerr._engine.fit.models import fitted_columns, model_name
from whyerr._engine.fit.saved import load_model
from whyerr._learners.builtin import RECIPES, builtin_model
from whyerr._learners.families import with_settings
from whyerr._report.result import Result
from whyerr._study.provenance import harmless
from whyerr._tables.cells import is_missing
from whyerr._tables.read import Table
from whyerr._tables.reading import find_column, folded, listed, rows_named

_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(?<=' was read as )-?\d[\d.e+-]*""")
_ROLES = {"group": "groups", "time": "time", "weight": "sample_weight"}
_KEYWORDS = {
    "seed": "random_state",
    "jobs": "n_jobs",
    "positive": "pos_label",
    **{same: same for same in ("loss", "confidence", "effort", "max_seconds", "checkpoint")},
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Inputs:
    model: Any
    X: pd.DataFrame
    y: pd.Series
    keywords: dict[str, Any]
    """The analysis's keyword arguments, for just those options that the command has."""
    notes: tuple[str, ...]
    provenance: dict[str, Any]
    """Fields of `Run` that describe what the user gave, before any encoding."""
    features: pd.DataFrame
    """X before any encoding."""
    frame: pd.DataFrame
    """The same rows as X, with every column as it was read."""
    file_rows: Any
    """The number in the file, as a spreadsheet shows it, of each row of X."""

    def annotated(self, result: Result) -> Result:
        """With the file's notes and provenance, and suspect rows numbered as the user will find them in the file."""
        run = result.run and dataclasses.replace(result.run, **self.provenance)
        changes: dict[str, Any] = {"run": run, "notes": tuple(dict.fromkeys((*result.notes, *self.notes)))}
        if suspects := getattr(result, "contradictions", ()):
            numbered = (dataclasses.replace(each, file_row=int(self.file_rows[each.row])) for each in suspects)
            changes["contradictions"] = tuple(numbered)
        return dataclasses.replace(result, **changes)


@contextmanager
def load_problem(
    options: Options, *, keep: str | Sequence[str] | None = None, table: Table | None = None
) -> Iterator[Inputs]:
    """Check the output paths, read the table, build the model and connect. Run the analysis inside the block.

    The columns named by `keep` stay in `frame` even if they are dropped from the features. A `table` that is
    already read stands for the file.
    """
    check_outputs(options, options["file"], *_files_of(options["model"]))
    with stdout_reserved(), ExitStack() as stack:
        problem = _build(options, [keep] if isinstance(keep, str) else keep or (), table)
        if options.get("scheduler"):
            problem.keywords["client"] = stack.enter_context(connect(options["scheduler"]))
        try:
            yield problem
        except FitError as error:
            raise _explained(error, problem, options) from error


@contextmanager
def load_problems(
    options: Options, models: Mapping[str, tuple[str, Mapping[str, Any]]]
) -> Iterator[tuple[Inputs, dict[str, Inputs]]]:
    """As `load_problem`, for models that share one file and task, each named and given as a spec with settings.

    It gives the problem of the whole table, and then each model's own, whose `X` is in the form that the model reads.
    """
    check_outputs(options, options["file"], *(path for spec, _ in models.values() for path in _files_of(spec)))
    with stdout_reserved(), ExitStack() as stack:
        own_options = {name: options | {"model": spec, "settings": given} for name, (spec, given) in models.items()}
        loaded = {name: _own_model_of(each) for name, each in own_options.items()}
        # A model that says what it predicts decides the task for all.
        deciding = next((model for model in loaded.values() if model is not None and model_task(model)), None)
        table, built, notes = _read(options, []), {}, list[str]()
        for name, each in own_options.items():
            built[name] = _problem(each, loaded[name], table, deciding=deciding, told=notes)
            notes += built[name].notes
        widest = max(built.values(), key=lambda each: each.features.shape[1])
        losses = [each.keywords["loss"] for each in built.values() if each.keywords["loss"] != "auto"]
        keywords = widest.keywords | {"loss": losses[0] if losses else "auto"}
        provenance = widest.provenance | {"model": "; ".join(models)}
        whole = dataclasses.replace(widest, keywords=keywords, notes=tuple(notes), provenance=provenance)
        if options.get("scheduler"):
            keywords["client"] = stack.enter_context(connect(options["scheduler"]))
        try:
            yield whole, built
        except FitError as error:
            failed = [name for name, each in built.items() if str(error).startswith(f"{model_name(each.model)} failed")]
            if len(failed) != 1:
                raise
            raise _explained(error, built[failed[0]], own_options[failed[0]], set_by_flag=False) from error


def _files_of(spec: str) -> tuple[str, ...]:
    return () if spec in RECIPES else (spec, spec.rpartition(":")[0] or spec)


def _own_model_of(options: Options) -> Any:
    """None for a built-in model, which is made once the table is known."""
    spec, settings = options["model"], options.get("settings", {})
    if seeds := {"random_state", "random_seed", "seed"}.intersection(settings):
        raise InputError(f"Every fit gets a seed of its own, so {seeds.pop()} cannot be set. Use --seed.")
    return None if spec in RECIPES else with_settings(own_model(spec, keep_factory=not settings), settings)


def _build(options: Options, keep: Sequence[str], table: Table | None) -> Inputs:
    model = _own_model_of(options)
    spared = [name for name in options.get("drop", ()) if folded(name) in map(folded, keep)]
    return _problem(options, model, table or _read(options, spared), spared=spared)


def _problem(
    options: Options,
    model: Any,
    table: Table,
    *,
    spared: Sequence[str] = (),
    deciding: Any = None,
    told: Collection[str] = (),
) -> Inputs:
    """The task is that of the `deciding` model, if there is one. Notes that were `told` are not printed again."""
    spec, settings, notes = (
        options["model"],
        options.get("settings", {}),
        [_without_cells(each, table) for each in table.notes],
    )

    def note(*sentences: str) -> None:
        tell(*(sentence for sentence in sentences if sentence not in told))
        notes.extend(sentences)

    named = _role_columns(table.frame, options)
    target = named["target"]
    known = table.frame[target].notna().to_numpy()
    if not known.any():
        raise InputError(f"The target {target!r} is empty in every row. Check --target.")
    frame, rows = table.frame, table.rows
    if not known.all():
        note(f"Left out {rows_named(rows[~known].tolist())} where the target {target!r} is missing.")
        frame, rows = frame[known].reset_index(drop=True), rows[known]
    for role, name in named.items():
        _check_role(role, frame[name], rows)
    classify, reason = infer_task(
        frame[target], options.get("task"), options["loss"], model if deciding is None else deciding
    )
    note(reason)
    X = features = _features(
        frame.drop(columns=[find_column(name, frame.columns) for name in spared]), named, model, note
    )
    described = " ".join([spec, *(f"{name}={harmless(each, name, is_option=True)}" for name, each in settings.items())])
    provenance = {"model": described, "target": target, "n_rows": len(X), "n_columns": X.shape[1]}
    provenance |= {"table_digest": _digest(X, frame[target]), "source": _source(options, named)}
    keywords = {keyword: options[option] for option, keyword in _KEYWORDS.items() if option in options}
    keywords |= {keyword: frame[named[role]] for role, keyword in _ROLES.items() if role in named}
    for role in ("group", "time"):
        if options.get(f"no_{role}"):
            if role in named:
                raise InputError(f"--{role} and --no-{role} contradict each other. Give one of them.")
            keywords[_ROLES[role]] = False
    spare = [name for name in frame if name not in (*named.values(), *map(str, X.columns))]
    if spare and "groups" not in keywords:
        keywords["groups"] = Undeclared(frame[spare])
    if options.get("gap") is not None:
        keywords["gap"] = _gap(options["gap"], keywords.get("time"), note)
    if model is None:
        encoded = encode_table(X)
        if encoded is None:
            raise InputError("The built-in models can use no column: all look like ids. Give your own --model.")
        note(*encoded.notes, *encoded.reductions)
        X = encoded.to_frame()
        model = builtin_model(
            spec,
            classify=classify,
            categorical=encoded.categorical,
            loss=chosen_metric(options["loss"]),
            settings=settings,
        )
    elif options["loss"] == "auto" and model_task(model) is None:
        keywords["loss"] = "zero_one" if classify else "squared"
    y = as_target(frame[target], classify)
    return Inputs(
        model=model,
        X=X,
        y=y,
        keywords=keywords,
        notes=tuple(notes),
        provenance=provenance,
        features=features,
        frame=frame,
        file_rows=rows,
    )


def _without_cells(note: str, table: Table) -> str:
    """Whatever a note on reading the file quotes is taken for a cell, unless it names a column or marks a gap."""
    names = set(map(repr, table.frame.columns))
    return either(
        note, _QUOTED.sub(lambda found: found[0] if found[0] in names or is_missing(found[0][1:-1]) else WITHHELD, note)
    )


def _digest(X: pd.DataFrame, y: pd.Series) -> str | None:
    """Of the table as it was read, so that built-in models and the user's own can be compared on it."""
    try:
        return Fingerprinter().content_digest((X[sorted(X.columns)], y))[:16]
    except Unfingerprintable:
        return None


def _source(options: Options, named: dict[str, str]) -> str:
    """The file's name without its folder, which a reader of the report need not see."""
    roles = [*named.items(), *(("drop", name) for name in options.get("drop", ()))]
    words = [word for role, name in roles for word in (f"--{role}", name)]
    return shlex.join([*(os.path.basename(options[each]) for each in ("file", "new") if each in options), *words])


def own_model(spec: str, *, keep_factory: bool) -> Any:
    if not os.path.exists(spec) and not any(mark in spec for mark in ":./\\"):
        raise unknown_name("model", spec, RECIPES)
    return load_model(spec, keep_factory=keep_factory)


def _read(options: Options, spared: list[str]) -> Table:
    dropped = options.get("drop", ())
    for role in ("target", *_ROLES):
        if options.get(role) and options[role] in dropped:
            raise InputError(f"{options[role]!r} is both --{role} and --drop. Remove the --drop.")
    return read_file(options | {"drop": [name for name in dropped if name not in spared]})


def _role_columns(frame: pd.DataFrame, options: Options) -> dict[str, str]:
    named = {
        role: find_column(options[role], frame.columns) for role in ("target", *_ROLES) if options.get(role) is not None
    }
    for role in _ROLES:
        if named.get(role) == named["target"]:
            raise InputError(f"{named[role]!r} is both --target and --{role}. Choose another column for one of them.")
    return named


def _check_role(role: str, column: pd.Series, rows: Any) -> None:
    """What the analysis would refuse too, but here with the file's own row numbers."""
    where = f"The --{role} column {column.name!r}"
    if role == "time" and column.dtype.kind not in "iufmM":
        raise InputError(f"{where} holds neither dates nor numbers. Check it, or give --dates {column.name!r}.")
    if role == "weight" and column.dtype.kind not in "iufb":
        raise InputError(f"{where} does not hold numbers. Check it, or give --numbers {column.name!r}.")
    faults = {"empty": column.isna(), "infinite": column.isin([np.inf, -np.inf]) if column.dtype.kind == "f" else None}
    faults["negative"] = column < 0 if role == "weight" else None
    for fault, found in faults.items():
        if found is not None and found.any():
            bad = rows_named(rows[found.to_numpy(bool)].tolist())
            raise InputError(f"{where} is {fault} in {bad}. Mend the file, or leave such rows out with --skip-rows.")


def _features(frame: pd.DataFrame, named: dict[str, str], model: Any, note: Any) -> pd.DataFrame:
    """Every column with no other role; or, for a model fitted on named columns, those columns in their order."""
    free = [name for name in frame.columns if name not in named.values()]
    fitted_on = None if model is None else fitted_columns(model)
    if fitted_on is None:
        if not free:
            raise InputError(
                "No column is left to predict from. Check --drop, and that the file's cells are separated."
            )
        return frame[free]
    try:
        wanted = [find_column(str(name), frame.columns) for name in fitted_on]
    except InputError as error:
        raise InputError(f"The model was fitted on a column that the table lacks. {error}") from error
    if named["target"] in wanted:
        raise InputError(f"The model takes the target {named['target']!r} as an input. Check --target.")
    if unused := [repr(name) for name in free if name not in wanted]:
        note(f"Left out columns that the model was not fitted on: {listed(unused)}.")
    return frame[wanted].set_axis(list(fitted_on), axis=1)


def _gap(text: str, time: Any, note: Any) -> Any:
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
        note(f"--gap {text} was read as days. For other units write such as 12h or 2W.")
        text = f"{number:f}D"
    try:
        with warnings.catch_warnings(action="ignore"):  # pandas would rather have 7D than 7d.
            return pd.Timedelta(text)
    except (ValueError, OverflowError):
        raise InputError(f"--gap must be a span of time, such as 7D, 12h or 2W; got {text!r}.") from None


def _explained(error: FitError, problem: Inputs, options: Options, *, set_by_flag: bool = True) -> Exception:
    """A failed fit in the command line's terms."""
    settings = options.get("settings")
    if "failed on a sample" not in str(error):
        return error
    if settings and (options["model"] in RECIPES or any(name in str(error) for name in settings)):
        return InputError(f"{error}\nCheck the value of {'--set ' * set_by_flag}{', '.join(settings)}.")
    awkward = [repr(name) for name, each in problem.X.items() if each.dtype.kind not in "iufb" or each.hasnans]
    if awkward and options["model"] not in RECIPES:
        return FitError(
            f"{error}\nYour own model gets the table as read, with text, dates or gaps in {listed(awkward)}. "
            "If it cannot take those, put it in a pipeline that encodes them, or use a built-in --model."
        )
    return error
