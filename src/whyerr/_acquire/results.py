"""The purchases that were weighed, and the rows to send for labels."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from whyerr._core.estimate import Estimate
from whyerr._core.wording import BOOKKEEPING
from whyerr._diagnose.results import Action, Diagnosis
from whyerr._report.result import Refitted, check_estimates

Sampling = Literal["picked", "weighted", "random"]


@dataclass(frozen=True, kw_only=True)
class Purchase:
    """One way to spend. `gain` is the share of today's error that it removes, or None, and then `text` says why.

    `n_rows` is the number of labels to buy, or of rows on which a `column` was measured. `price` is that of the whole
    purchase, where `costs` were given.
    """

    kind: Literal["label", "relabel", "column"]
    text: str
    n_rows: int
    gain: Estimate | None = None
    recommended: bool = False
    column: str | None = None
    price: float | None = None

    def __post_init__(self) -> None:
        check_estimates(self.gain)

    @property
    def name(self) -> str:
        """In words, such as "label 500 new rows"."""
        rows = f"{self.n_rows:,} {'new ' if self.kind == 'label' else ''}row{'' if self.n_rows == 1 else 's'}"
        return f"the column {self.column!r}" if self.kind == "column" else f"{self.kind} {rows}"


@dataclass(frozen=True, kw_only=True, repr=False)
class Acquisition(Refitted):
    """The `options`, best first. They are alternatives, each for the model as it is, so their gains do not add up.

    `to_label` holds positions in the pool, and `to_relabel` positions in X, both from 0. `sampling` says how the
    former were found: "picked" rows belong in `chosen=` next time, and "weighted" ones need their `weights` in the
    refit, beside a weight of 1 for each old row. The command line also gives each row's number in its file.

    `actions` are the tested changes to the model. If one gains more than any purchase, then `change_first`.
    """

    kind: ClassVar[str] = "acquisition"

    headline: str
    advice: tuple[str, ...]
    budget: int
    error: Estimate
    options: tuple[Purchase, ...]
    # These are lists because arrays and frames take a tuple for one position along each axis.
    to_label: list[int]
    to_relabel: list[int]
    weights: list[float] | None
    sampling: Sampling | None
    actions: tuple[Action, ...]
    change_first: bool
    diagnosis: Diagnosis
    pool_file_rows: list[int] | None = None
    file_rows: list[int] | None = None

    def __post_init__(self) -> None:
        check_estimates(self.error)
        paired = (self.weights, self.to_label), (self.pool_file_rows, self.to_label), (self.file_rows, self.to_relabel)
        if not self.options or any(one is not None and len(one) != len(other) for one, other in paired):
            raise ValueError("it has no options, or its lists of rows differ in length")

    def row_table(self) -> Any:
        """A pandas frame with a line for each row to label, and then each to relabel.

        It has the `whyerr_action`, the position in the pool or in X as `whyerr_row`, `whyerr_chosen` and
        `whyerr_weight`. The prefix keeps them from becoming features, if they are joined to the rows.
        """
        import pandas as pd

        n_new, n_old = len(self.to_label), len(self.to_relabel)
        columns: dict[str, list[Any]] = {"action": ["label"] * n_new + ["relabel"] * n_old}
        columns["row"] = self.to_label + self.to_relabel
        if self.file_rows is not None:
            columns["file_row"] = (self.pool_file_rows or []) + self.file_rows
        columns["chosen"] = [self.sampling == "picked"] * n_new + [False] * n_old
        columns["weight"] = (self.weights or [1.0] * n_new) + [1.0] * n_old
        return pd.DataFrame(columns).add_prefix(BOOKKEEPING)

    def _figures(self) -> dict[str, Any]:
        gains = {"_".join(filter(None, (each.kind, each.column))): each.gain for each in self.options}
        return super()._figures() | {"gain": gains}
