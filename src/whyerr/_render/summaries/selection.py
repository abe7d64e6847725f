"""A selection in words."""

from whyerr._core.wording import count, number, with_span
from whyerr._render.summary import Block, Summary, Table
from whyerr._results.selection import Selection

CANDIDATES_SHOWN = 5


def summarise(result: Selection) -> Summary:
    method = "nested cross-validation" if result.method == "nested" else "bootstrap of the choice"
    rows = [
        ("naive", number(result.naive)),
        (f"corrected, with {result.confidence * 100:g}% interval", with_span(result.corrected)),
        ("luck", number(result.optimism)),
        ("method", method),
    ]
    if result.effective_candidates is not None:
        rows.append(("effective candidates", f"{number(result.effective_candidates, 2)} of {result.n_candidates:,}"))
    direction = "higher" if result.greater_is_better else "lower"
    blocks: list[Block] = [Table(f"The winner's {result.metric} ({direction} is better)", ("", ""), tuple(rows))]
    if result.tied:
        shown = [(str(each), _score(result, each), result.candidates[each]) for each in result.tied[:CANDIDATES_SHOWN]]
        if len(result.tied) > CANDIDATES_SHOWN:
            shown.append(("", "", f"and {len(result.tied) - CANDIDATES_SHOWN:,} more"))
        others = len(result.tied) - 1
        title = (
            f"The winner, and {count(others, 'candidate')} that cannot be told from it" if others else "A clear winner"
        )
        blocks.append(Table(title, ("position", result.metric, "candidate"), tuple(shown)))
    return Summary(
        f"Winner's curse: {count(result.n_candidates, 'candidate')}, {count(result.n_rows, 'row')}",
        f"The winner scored {number(result.naive)}; on new rows, expect {with_span(result.corrected)}.",
        tuple(blocks),
    )


def _score(result: Selection, position: int) -> str:
    score = result.scores[position]
    return "failed" if score is None else number(score)
