"""An acquisition, as blocks for the terminal and the page."""

from whyerr._acquire.reduce import changes_first, share_text
from whyerr._acquire.results import Acquisition, Purchase
from whyerr._core.wording import WORTH_MORE_ROWS, number, percent, with_span
from whyerr._diagnose.words import action_code
from whyerr._report.summary import Block, Sentences, Summary, TextTable, error_name

MOST_SHOWN, ROWS_SHOWN = 14, 8


def shown(result: Acquisition) -> list[Purchase]:
    return [each for each in result.options if each.n_rows or each.column][:MOST_SHOWN]


def summarise_acquisition(result: Acquisition) -> Summary:
    header: tuple[str, ...] = ("", "error removed", "worth it")
    rows: list[tuple[str, ...]] = [
        (each.name, share_text(each.gain) if each.gain else "unknown", _worth(each)) for each in shown(result)
    ]
    if prices := [each.price for each in shown(result) if each.price is not None]:
        unit = prices[0] or max(prices)
        header += ("price", f"removed for each {number(unit)}")
        for place, (each, price) in enumerate(zip(shown(result), prices, strict=False)):
            rate = percent(each.gain.value * unit / price, 1) if each.gain and price and each.recommended else ""
            rows[place] += (number(price), rate)
    title = f"The purchases, against today's {error_name(result.loss)} of {with_span(result.error)}"
    blocks: list[Block] = [Sentences("What to do", result.advice, "next_step")]
    # The actions that do not open the advice end it.
    n_first, n_told = len(changes_first(result.actions, result.options)), len(result.advice)
    places = [*range(1, n_first + 1), *range(n_told - len(result.actions) + n_first + 1, n_told + 1)]
    blocks += action_code(zip(places, result.actions, strict=True), detail=True)
    blocks += [TextTable(title, header, tuple(rows)), _rows(result)]
    blocks.append(Sentences("The diagnosis", (result.diagnosis.headline,)))
    return Summary(result.title("Purchases"), result.headline, tuple(blocks))


def _worth(each: Purchase) -> str:
    return "yes" if each.recommended else "no" if each.gain and each.gain.high < WORTH_MORE_ROWS else "not shown"


def _rows(result: Acquisition) -> TextTable:
    lists = {"to label": result.pool_file_rows or result.to_label, "to relabel": result.file_rows or result.to_relabel}
    lines = tuple(
        (f"{len(rows):,} {name}", ", ".join(map(str, rows[:ROWS_SHOWN])) + (", …" if len(rows) > ROWS_SHOWN else ""))
        for name, rows in lists.items()
        if rows
    )
    return TextTable(
        f"The rows, {'from 0' if result.file_rows is None else 'as their files number them'}", ("", ""), lines
    )
