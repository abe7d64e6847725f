"""What every result can do, and reading a saved one back."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from importlib import import_module
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self

from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.files import StrPath, write_atomically
from whyerr._core.wording import count, score_with_span, with_span
from whyerr._report.codec import UNSAVED, decode, encode, shareable

FORMAT = 1

# Each kind's folder and class.
KINDS = {
    "acquisition": ("_acquire", "Acquisition"),
    "capacity": ("_trust", "Capacity"),
    "certificate": ("_trust", "Certificate"),
    "comparison": ("_compare", "Comparison"),
    "decomposition": ("_decompose", "Decomposition"),
    "diagnosis": ("_diagnose", "Diagnosis"),
    "excess_risk": ("_improve", "ExcessRisk"),
    "extrapolation": ("_diagnose", "Extrapolation"),
    "improvement": ("_improve", "Improvement"),
    "lab_excess_risk": ("_decompose", "LabExcessRisk"),
    "prediction_comparison": ("_compare", "PredictionComparison"),
    "remedies": ("_improve", "Remedies"),
    "review": ("_diagnose.review", "Review"),
    "selection": ("_trust", "Selection"),
    "shift": ("_shift", "Shift"),
    "sweep": ("_improve", "Sweep"),
}


def flatten(figures: Mapping[str, Any]) -> dict[str, float]:
    flat: dict[str, float] = {}
    for name, value in _leaves("", figures):
        name = re.sub(r"[^\w-]", "_", name)
        while name in flat:  # Two of the user's names may differ only in what was replaced.
            name += "_"
        flat[name] = value
    return {name: value for name, value in flat.items() if math.isfinite(value)}


def _leaves(name: str, figure: Any) -> Iterator[tuple[str, float]]:
    if isinstance(figure, Mapping):
        for key, item in figure.items():
            if not key.startswith("_") or name:
                yield from _leaves(f"{name}_{key}" if name else key, item)
    elif isinstance(figure, Estimate):
        yield from zip((name, f"{name}_low", f"{name}_high"), (figure.value, figure.low, figure.high), strict=True)
    elif isinstance(figure, Real):
        yield name, float(figure)


@dataclass(frozen=True)
class Score:
    """The error is `perfect` less this score. `positive_class` is None where the score has none."""

    name: str
    perfect: float
    positive_class: str | None = None

    def of(self, error: Estimate) -> Estimate:
        return Estimate(*(self.perfect - end for end in (error.value, error.high, error.low)))


def score_name(score: Score) -> str:
    return score.name if score.positive_class is None else f"{score.name} for {score.positive_class!r}"


def as_known(error: Estimate, score: Score | None) -> str:
    return with_span(error) if score is None else score_with_span(score.of(error))


@dataclass(frozen=True, kw_only=True)
class Run:
    """What is needed to repeat an analysis. On the command line, `source` names the file and its columns' roles."""

    model: str | None = None
    target: str | None = None
    n_rows: int | None = None
    n_columns: int | None = None
    table_digest: str | None = None
    source: str | None = None
    seed: int | None = None
    settings: tuple[tuple[str, str], ...] = ()
    versions: tuple[tuple[str, str], ...] = ()
    _private: tuple[str, ...] = field(default=(), compare=False, repr=False, metadata=UNSAVED)
    """`Private` text that the result's sentences may quote."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """A frozen answer to one question.

    Subclasses are declared with `@dataclass(frozen=True, kw_only=True, repr=False)`. Their folder's `words` and
    `plots` hold the functions that show them, which are named for their `kind`.
    """

    kind: ClassVar[str]
    gated: ClassVar[str] = "error"
    """The one of its `metrics` that `--fail-above` tests."""
    precautions: tuple[str, ...] = ()
    """What was found in the table, and done about it. They head the summary, and are the first of the `notes`."""
    notes: tuple[str, ...] = ()
    run: Run | None = None

    def metrics(self) -> dict[str, float]:
        """The main figures, for a tracker such as MLflow. What is absent or not finite is left out.

        An estimate gives its name, and that name with `_low` and `_high`.

        Examples
        --------
        >>> import whyerr
        >>> result = whyerr.winners_curse([[0, 1], [1, 1], [0, 0]] * 20)
        >>> [name for name in result.metrics() if name.startswith("corrected")]
        ['corrected', 'corrected_low', 'corrected_high']
        """
        return flatten(self._shareable()._figures())

    def _shareable(self) -> Self:
        return shareable(self)

    def _figures(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to_dict(self) -> dict[str, Any]:
        """The `format`, the `kind` and the fields as plain data, exactly as `to_json` saves them."""
        return {"format": FORMAT, "kind": self.kind, **encode(self._shareable())}

    def to_json(self, path: StrPath | None = None) -> str:
        """Strict JSON, also written to `path` if one is given. `whyerr.load` reads it back."""
        return _saved(json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n", path)

    def to_html(self, path: StrPath | None = None) -> str:
        """A self-contained page, also written to `path` if one is given."""
        return _saved(_show().page(self._shareable()), path)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw on matplotlib axes (new ones by default) and return them."""
        return _show().plot(self, ax, **options)

    def __repr__(self) -> str:
        return _show().text(self)

    def _repr_html_(self) -> str:
        return _show().page(self, whole=False)


@dataclass(frozen=True, kw_only=True, repr=False)
class Refitted(Result):
    """An answer from `n_fits` refits on a table, for models trained on `n_rows` rows.

    Where the error is one less a score, such as AUC, `score.of(error)` gives that score. `plan_covered` is the share of
    the planned fits that `max_seconds` allowed.
    """

    loss: str
    confidence: float
    n_rows: int
    n_fits: int
    score: Score | None = None
    plan_covered: float = 1.0

    def title(self, opening: str, link: str = "for", sizes: str = "") -> str:
        """The summary's first line: the analysis, its target, and the numbers of rows and fits."""
        return f"{opening}{of_target(self, link)}: {sizes}{count(self.n_rows, 'row')}, {count(self.n_fits, 'fit')}"


def of_target(result: Result, link: str = "of") -> str:
    """For a title. It is empty where the target has no name."""
    return f" {link} {result.run.target}" if result.run and result.run.target else ""


def check_estimates(*estimates: Estimate | None) -> None:
    """A damaged file must not load."""
    if not all(math.isfinite(each.value) and each.low <= each.value <= each.high for each in estimates if each):
        raise ValueError("an estimate is not a number inside its interval")


def _saved(text: str, path: StrPath | None) -> str:
    if path is not None:
        write_atomically(path, text)
    return text


def _show() -> ModuleType:
    return import_module("whyerr._report.show")


def result_class(kind: str) -> type[Result]:
    folder, name = KINDS[kind]
    return getattr(import_module(f"whyerr.{folder}.results"), name)


def load(path: StrPath) -> Any:
    """Read a result that `to_json` or `--json` saved. No code in the file is run.

    Examples
    --------
    >>> import whyerr
    >>> result = whyerr.winners_curse([[0, 1], [1, 1], [0, 0]] * 20)
    >>> text = result.to_json("selection.json")
    >>> whyerr.load("selection.json") == result
    True
    """
    name = repr(str(path))
    try:
        data = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is damaged, or is not JSON ({error}). Save the result again.") from error
    if not isinstance(data, dict) or type(data.get("format")) is not int or not isinstance(data.get("kind"), str):
        raise InputError(f"{name} is not a whyerr result: it has no format and kind. Give a file saved by to_json.")
    if data["format"] > FORMAT:
        raise InputError(f"{name} has format {data['format']}, but this whyerr reads up to {FORMAT}. Upgrade whyerr.")
    kind = data["kind"]
    if data["format"] < 1:
        raise InputError(f"{name} is damaged: there is no format {data['format']}. Save the result again.")
    if kind not in KINDS:
        raise InputError(f"{name} holds a result of the unknown kind {kind!r}. Upgrade whyerr, or save it again.")
    try:
        return decode(data, result_class(kind), kind)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{name} is damaged: {error}. Save the result again.") from error
