"""A selection in words."""

from whyerr._core.wording import count, number, with_span
from whyerr._render.summary import Block, Summary, Table
from whyerr._results.selection import Selection

CANDIDATES_SHOWN = 5


def summarise(result: Selection) -> Summary:
    method = "nested cross-validation" if result.method == "nested" else "bootstrap of the choice"
    folds = result.fold_optimism
    luck = result.optimism - (folds or 0.0)
    luck = 0.0 if abs(luck) < 1e-12 * abs(result.naive) else luck
    about = "" if result.positive_class is None else f" for the class {result.positive_class!r}"
    headline = f"The winner scored {number(result.naive)}{about}; on new rows, expect {with_span(result.corrected)}."
    if folds is not None and number(result.naive - folds) != number(result.naive):
        headline += f" The search's folds are unsound, and {'raised' if folds > 0 else 'lowered'} its score"
        headline += f" by {number(abs(folds))}."
    rows = [
        ("naive", number(result.naive)),
        (f"corrected, with {result.confidence * 100:g}% interval", with_span(result.corrected)),
        *([] if folds is None else [("due to the folds", number(folds))]),
        ("luck", number(luck)),
        ("method", method),
    ]
    if result.effective_candidates is not None:
        rows.append(("effective candidates", f"{number(result.effective_candidates, 2)} of {result.n_candidates:,}"))
    direction = "higher" if result.greater_is_better else "lower"
    blocks: list[Block] = [Table(f"The winner's {result.metric}{about} ({direction} is better)", ("", ""), tuple(rows))]
    if result.tied:
        shown = [(str(each), _score(result, each), result.candidates[each]) for each in result.tied[:CANDIDATES_SHOWN]]
        if len(result.tied) > CANDIDATES_SHOWN:
            shown.append(("", "", f"and {len(result.tied) - CANDIDATES_SHOWN:,} more"))
        others = len(result.tied) - 1
        rivals = "cannot be told from it" if folds is None else "may be as good or better on sound folds"
        title = f"The winner, and {count(others, 'candidate')} that {rivals}" if others else "A clear winner"
        blocks.append(Table(title, ("position", result.metric, "candidate"), tuple(shown)))
    return Summary(
        f"Winner's curse: {count(result.n_candidates, 'candidate')}, {count(result.n_rows, 'row')}",
        headline,
        tuple(blocks),
    )


def _score(result: Selection, position: int) -> str:
    score = result.scores[position]
    return "failed" if score is None else number(score)
