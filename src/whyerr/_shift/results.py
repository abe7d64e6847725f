"""The answer to "why is it worse on new data?"."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from whyerr._core.estimate import Estimate
from whyerr._report.result import Result, check_estimates

Verdict = Literal["chance", "mix", "unfamiliar", "relation", "unclear"]


@dataclass(frozen=True, kw_only=True)
class Bin:
    """A range or a level of a column: its share of each table, and the mean loss there, where rows allow one."""

    label: str
    old_share: float
    new_share: float
    old_loss: float | None
    new_loss: float | None


@dataclass(frozen=True, kw_only=True)
class ShiftedColumn:
    """`effect` is a rough share of the change, in the error's units. `part` is the one that most of it belongs to."""

    name: str
    effect: float
    part: Literal["mix", "unfamiliar", "relation"] | None
    description: str
    bins: tuple[Bin, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Accident:
    """An everyday change that can be named. `column` is None where it is the target's."""

    kind: Literal[
        "unit", "respelled", "new_categories", "new_words", "empty", "stuck", "clock", "constant", "factor", "balance"
    ]
    column: str | None
    description: str


@dataclass(frozen=True, kw_only=True)
class Cure:
    """`gain` is the fall in the error, on new rows whose labels the cure did not see."""

    kind: Literal["level", "reweight", "retrain", "replace"]
    name: str
    gain: Estimate


@dataclass(frozen=True, kw_only=True, repr=False)
class Shift(Result):
    """new_error − old_error = change = mix + unfamiliar + relation.

    Without new labels `relation` is None, `new_error` is what to expect on the familiar rows if the relation holds,
    and `unfamiliar` is zero, with no upper end if there are such rows. `columns` are behind the change, the largest
    effect first; `harmless` ones moved with no effect that could be measured. Where a changed class balance accounts
    for the change, `error_at_old_balance` is the new error with each class weighted to its old share. A loss `by_rank`
    depends only on the order of the predictions.
    """

    kind: ClassVar[str] = "shift"
    gated: ClassVar[str] = "new_error"

    loss: str
    confidence: float
    n_rows: int
    n_new_rows: int
    n_fits: int
    old_error: Estimate
    new_error: Estimate
    change: Estimate
    mix: Estimate
    unfamiliar: Estimate
    relation: Estimate | None
    verdict: Verdict
    unfamiliar_share: float
    unfamiliar_rule: str | None = None
    columns: tuple[ShiftedColumn, ...] = ()
    harmless: tuple[ShiftedColumn, ...] = ()
    accidents: tuple[Accident, ...] = ()
    cures: tuple[Cure, ...] = ()
    error_at_old_balance: Estimate | None = None
    by_rank: bool = False

    def __post_init__(self) -> None:
        check_estimates(self.old_error, self.new_error, self.change, self.mix, self.unfamiliar, self.relation)
        if self.verdict == "relation" and self.relation is None:
            raise ValueError("the verdict names a part that is missing")
