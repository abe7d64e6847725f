"""What a result says, in a form that the terminal and the page both read. All strings are plain text."""

from dataclasses import dataclass
from typing import Literal

from whyerr._core.estimate import Estimate


@dataclass(frozen=True)
class Table:
    """The first column names each row; the others hold figures, already worded. A `detail` is for the page alone."""

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    detail: bool = False


@dataclass(frozen=True)
class Bar:
    """One part of a whole. `part` picks its colour; a negative share is drawn as a deduction."""

    label: str
    part: str
    share: Estimate
    amount: str


@dataclass(frozen=True)
class Bars:
    title: str
    bars: tuple[Bar, ...]


@dataclass(frozen=True)
class Sentences:
    """`cause` and `next_step` sentences lead the page, beside the headline; `limit` ones join its limits."""

    title: str
    sentences: tuple[str, ...]
    role: Literal["plain", "cause", "next_step", "limit"] = "plain"


Block = Table | Bars | Sentences


@dataclass(frozen=True)
class Summary:
    """A title, the answer in one sentence, and its support. The renderers add the result's notes."""

    title: str
    headline: str
    blocks: tuple[Block, ...] = ()
    precautions: tuple[str, ...] = ()
