"""A summary as terminal text. Users' text goes in as `Text`, so it is never read as markup."""

import io
import sys
import unicodedata
from collections.abc import Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from whyerr._core.wording import percent, printable
from whyerr._render.palette import COLOURS
from whyerr._render.summary import Bar, Bars, Block, Sentences, Summary, Table

WIDTH = 100
BAR_CELLS = 20
_PLAIN_SIGNS = {"−": "-", "±": "+/-", "×": "x", "≤": "<=", "≥": ">=", "√": "sqrt", "δ": "delta", "“": '"', "”": '"'}


def renderable(summary: Summary, notes: Sequence[str], *, ascii_only: bool = False) -> RenderableType:
    """The summary for a rich console."""
    blocks = [block for block in summary.blocks if not (isinstance(block, Table) and block.detail)]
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
    grid = Grid.grid(padding=(0, 1 if isinstance(block, Sentences) else 2))
    match block:
        case Table():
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
