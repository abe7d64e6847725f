"""What a result says, in blocks of plain text, and those blocks on a terminal."""

import io
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from whyerr._core.estimate import Estimate
from whyerr._core.losses import described
from whyerr._core.wording import percent, printable
from whyerr._report.result import score_name

LONGEST_VALUE = 40

COLOURS = {
    "noise": "#999999",
    "bias": "#E69F00",
    "variance": "#0072B2",
    "approximation": "#D55E00",
    "estimation": "#56B4E9",
    "optimization": "#CC79A7",
    "error": "#222222",
    "whole": "#D5D5D5",
    "train_error": "#009E73",
    "bound": "#882255",
    "target": "#D55E00",
}

WIDTH, CODE_WIDTH = 100, 90
_TOKENS = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[,;] |.""", re.DOTALL)
BAR_CELLS = 20
_PLAIN_SIGNS = {"−": "-", "±": "+/-", "×": "x", "≤": "<=", "≥": ">=", "√": "sqrt", "δ": "delta", "“": '"', "”": '"'}


@dataclass(frozen=True)
class TextTable:
    """The first column names each row; the others hold words or a `Numeral`. A `detail` is for the page alone."""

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


@dataclass(frozen=True)
class Code:
    """Python, as one line or a script, or options of the command line. On the page it follows the next steps."""

    title: str
    text: str
    detail: bool = False

    @property
    def lines(self) -> list[str]:
        """They still run when they are pasted: one statement each, broken only inside brackets."""
        if "\n" in self.text:
            return self.text.rstrip().split("\n")
        lines, piece, depth = [""], "", 0
        for token in [*_TOKENS.findall(self.text), "; "]:
            depth += (token in "([{") - (token in ")]}")
            piece += "" if token == "; " else token
            if token == "; " or (depth and token in (", ", "(")):
                if len(lines[-1] + piece) > CODE_WIDTH and lines[-1]:
                    lines.append("    ")
                lines[-1], piece = lines[-1] + piece, ""
            if token == "; ":
                lines.append("")
        return [line.rstrip() for line in lines[:-1]]


Block = TextTable | Bars | Sentences | Code


@dataclass(frozen=True)
class Summary:
    """A title, the answer in one sentence, and its support. The renderers add the result's notes."""

    title: str
    headline: str
    blocks: tuple[Block, ...] = ()
    precautions: tuple[str, ...] = ()

    @property
    def advice(self) -> tuple[str, ...]:
        steps = (block for block in self.blocks if isinstance(block, Sentences) and block.role == "next_step")
        return tuple(sentence for block in steps for sentence in block.sentences)


def renderable(summary: Summary, notes: Sequence[str], *, ascii_only: bool = False) -> RenderableType:
    """The summary for a rich console."""
    blocks = [block for block in summary.blocks if not (isinstance(block, TextTable | Code) and block.detail)]
    blocks.append(Sentences("Notes", tuple(note for note in notes if note not in summary.precautions)))
    body = [line for block in blocks for line in _block(block, ascii_only)]
    return Group(_text(summary.title, "dim"), *map(_text, summary.precautions), _text(summary.headline, "bold"), *body)


def plain(summary: Summary, notes: Sequence[str]) -> str:
    """The summary with no colour, at a fixed width, in characters that standard output can take.

    A string cannot know which stream it will be printed to. So its bars and signs are always those that Windows-1252
    has, which is the default for files on Windows. Letters in users' names are kept if standard output has them.
    """
    stream = io.StringIO()
    console = Console(file=stream, width=WIDTH, color_system=None, force_jupyter=False, legacy_windows=False)
    console.print(renderable(summary, notes, ascii_only=True))
    text = "\n".join(line.rstrip() for line in stream.getvalue().splitlines())
    text = text.translate({ord(sign): typed for sign, typed in _PLAIN_SIGNS.items() if _lacks("cp1252", sign)})
    return spelled_for(text, getattr(sys.stdout, "encoding", None) or "utf-8")


def spelled_for(text: str, encoding: str) -> str:
    return text.translate({ord(char): _spelled(char) for char in set(text) if _lacks(encoding, char)})


def _lacks(encoding: str, char: str) -> bool:
    return not char.encode(encoding, "ignore")


def _spelled(char: str) -> str:
    """A character in ASCII: a sign as one would type it, a letter without its accent, or else its escape."""
    return (
        _PLAIN_SIGNS.get(char)
        or unicodedata.normalize("NFKD", char).encode("ascii", "ignore").decode()
        or ascii(char)[1:-1]
    )


def _block(block: Block, ascii_only: bool) -> Iterator[RenderableType]:
    grid = Table.grid(padding=(0, 1 if isinstance(block, Sentences) else 2))
    match block:
        case TextTable():
            rows = [block.header, *block.rows] if any(block.header) else block.rows
            for _ in block.header:
                grid.add_column(overflow="fold")
            for row in rows:
                grid.add_row(*(_text(cell, "dim" if row is block.header else "") for cell in row))
        case Bars():
            for justify in ("left", "left", "right", "left", "left"):
                grid.add_column(justify=justify, overflow="fold")
            for bar in block.bars:
                interval = f"({percent(bar.share.low)} to {percent(bar.share.high)})"
                cells = (percent(bar.share.value), interval, bar.amount)
                grid.add_row(_text(bar.label), _bar(bar, ascii_only), *map(_text, cells))
        case Code():
            grid.add_column(overflow="fold")
            for line in block.lines:
                grid.add_row(_text(line))
        case Sentences():
            grid.add_column()
            grid.add_column(overflow="fold")
            for sentence in block.sentences:
                grid.add_row(_text("-"), _text(sentence))
    if grid.row_count:
        yield Text()
        if block.title:
            yield _text(block.title, "bold")
        yield Padding(grid, (0, 0, 0, 2), expand=False)


def _bar(bar: Bar, ascii_only: bool) -> Text:
    full, deducted, empty = "#-." if ascii_only else "█▒·"
    cells = round(min(abs(bar.share.value), 1) * BAR_CELLS)
    filled = (deducted if bar.share.value < 0 else full) * cells
    return Text.assemble((filled, COLOURS.get(bar.part, "")), (empty * (BAR_CELLS - cells), "dim"))


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style=style)


def value_label(value: Any, longest: int = LONGEST_VALUE) -> str:
    text = f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())
    return text if len(text) <= longest else text[: longest - 1] + "…"


def error_name(loss: str) -> str:
    return described(loss).title


def metric_name(result: Any, *, with_class: bool = False) -> str:
    """That of the score which users know, or else of the error."""
    if result.score is None:
        return error_name(result.loss)
    return score_name(result.score) if with_class else result.score.name


def with_intervals(result: Any) -> str:
    return f"with {result.confidence * 100:g}% intervals"


def part_labels(loss: str) -> dict[str, str]:
    return {"noise": "noise", "bias": described(loss).bias_title, "variance": "variance"}
