"""What the predictions of one fixed model show."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Self

from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._diagnose.results import (
    Action,
    ClassError,
    Confusion,
    Contradiction,
    Outlier,
    Pattern,
    Reliability,
    Segment,
    Slice,
    without_names,
)
from whyerr._report.codec import UNSAVED
from whyerr._report.result import Result, Score, check_estimates
from whyerr._shift.results import Shift

Moment = float | datetime


@dataclass(frozen=True, kw_only=True)
class Period:
    """The error of the `n_rows` rows from `start` to `end`, which are the times of the first and the last of them."""

    start: Moment
    end: Moment
    n_rows: int
    error: Estimate


@dataclass(frozen=True, kw_only=True)
class Break:
    """A change in the error. `time` is that of the first row after it, and lies from `earliest` to `latest`.

    `before` and `after` reach as far as the next break on each side. A `gradual` change is more of a drift than a step,
    and its `time` is only its middle. `shift` is the account of it, for the three largest breaks of a log with columns.
    """

    time: Moment
    earliest: Moment
    latest: Moment
    before: Estimate
    after: Estimate
    gradual: bool = False
    shift: Shift | None = None


@dataclass(frozen=True, kw_only=True)
class Event:
    """From `start` to `end`, `n_rows` rows missed by far, and not alone. They hold this `share` of the log's loss."""

    start: Moment
    end: Moment
    n_rows: int
    share: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Figures(Result):
    """The `error` of one fixed model on rows like these, and the share of it that is `fixable` by the `corrector`.

    `fixable` is None where no correction could be tested. After a break, it and the causes are for the rows since then.
    `n_pending` rows had no outcome yet. `suspects` are positions among the rows as they were given, the firmest first.
    Rows that miss together in time are no suspects but `events`, the costliest first. Where the metric does not judge
    probabilities, patterns and `miscalibration` are measured in the loss `stand_in`. A log with no `breaks` is
    `unsettled` if it is too short, or wanders too slowly, to have shown one. The other fields are as in a diagnosis.
    The `corrector` is not saved in the JSON.
    """

    kind: ClassVar[str] = "review"

    loss: str
    confidence: float
    n_rows: int
    n_pending: int
    n_fits: int
    error: Estimate
    baseline: Estimate | None
    fixable: Estimate | None
    score: Score | None = None
    patterns: tuple[Pattern, ...] = ()
    slices: tuple[Slice, ...] = ()
    segments: tuple[Segment, ...] = ()
    stand_in: str | None = None
    slice_loss: str = ""
    miscalibration: Estimate | None = None
    reliability: Reliability | None = None
    outliers: tuple[Outlier, ...] = ()
    suspects: tuple[int, ...] = ()
    contradictions: tuple[Contradiction, ...] = ()
    confusions: tuple[Confusion, ...] = ()
    class_errors: tuple[ClassError, ...] = ()
    periods: tuple[Period, ...] = ()
    breaks: tuple[Break, ...] = ()
    events: tuple[Event, ...] = ()
    unsettled: bool = False
    corrector: Any = field(default=None, compare=False, metadata=UNSAVED)
    _row_columns: Mapping[str, Any] | None = field(default=None, compare=False, metadata=UNSAVED)

    def row_table(self) -> Any:
        """A line for each row that was given, as a pandas frame. It is not saved in the JSON.

        It has the `row`'s position from 0, its `label`, `prediction` and `loss`, its `suspicion` (higher where the
        label is more surprising), and whether it is a `suspect`. Probabilities give the `label_probability`. `slice`
        holds the rule of the first slice that the row is in, from the last break on, and any free text follows, so that
        examples can be read. A row with no outcome has gaps.
        """
        import pandas as pd

        if self._row_columns is None:
            raise InputError("A saved review does not hold its rows. Run it again, or save them with --rows.")
        known = pd.DataFrame(dict(self._row_columns)).set_index("row")
        table = known.reindex(pd.RangeIndex(self.n_rows + self.n_pending, name="row")).reset_index()
        table = table.astype({"file_row": "Int64"}) if "file_row" in table else table
        return table.assign(suspect=table["row"].isin(self.suspects))

    def _for_saving(self) -> Self:
        return without_names(self)

    @property
    def _latest(self) -> Estimate:
        return self.breaks[-1].after if self.breaks else self.error

    def _figures(self) -> dict[str, Any]:
        timed = {"latest_error": self._latest, "n_breaks": len(self.breaks)} if self.periods else {"unsettled": None}
        return super()._figures() | timed | {"score": self.score and self.score.of(self.error)}

    def __post_init__(self) -> None:
        check_estimates(self.error, self.baseline, self.fixable, *(each.error for each in self.periods))


@dataclass(frozen=True, kw_only=True, repr=False)
class Review(Figures):
    """What a fixed model's predictions show: the `Figures`, what they mean, and the `actions` to take, best first.

    The `model` of an action that corrects the predictions is its own `Corrector`. `advice` holds the actions' texts.
    """

    headline: str
    actions: tuple[Action, ...]
    advice: tuple[str, ...]
    causes: tuple[str, ...] = ()
