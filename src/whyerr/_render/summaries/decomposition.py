"""A decomposition in words."""

import numpy as np

from whyerr._core.losses import described
from whyerr._core.wording import count, number, percent, span, with_span
from whyerr._render.summary import Bar, Bars, Block, Summary, Table
from whyerr._results.decomposition import Decomposition

ROWS_SHOWN = 5
RESIDUAL_LABELS = {
    "bias": "bias (a constant offset)",
    "proportionality": "proportionality (a trend with y)",
    "unsystematic": "unsystematic (scatter)",
}


def part_labels(result: Decomposition) -> dict[str, str]:
    """What to call each part that the result has."""
    if result.bias is None:
        return {}
    bias = described(result.loss).bias_title
    if result.noise is None:
        return {"bias": f"{bias} (including noise)", "variance": "variance"}
    return {"noise": "noise", "bias": bias, "variance": "variance"}


def summarise(result: Decomposition) -> Summary:
    labels = part_labels(result)
    blocks: list[Block] = []
    intervals = f"with {result.confidence * 100:g}% intervals"
    if result.shares:
        bars = (
            Bar(labels[part], part, share, with_span(getattr(result, part))) for part, share in result.shares.items()
        )
        blocks.append(Bars(f"Parts of the error, {intervals}", tuple(bars)))
    elif labels:
        rows = tuple((label, with_span(getattr(result, part))) for part, label in labels.items())
        blocks.append(Table(f"Parts of the error, {intervals}", ("", ""), rows))
    if result.residuals is not None:
        rows = tuple((label, with_span(getattr(result.residuals, part))) for part, label in RESIDUAL_LABELS.items())
        blocks.append(Table(f"One model's residuals, {intervals}", ("", ""), rows))
    blocks += _most_variable_rows(result)
    headline = f"The error is {number(result.error.value)} ({span(result.error)})"
    if "variance" in result.shares:
        headline += f", of which {percent(result.shares['variance'].value)} is variance"
    title = f"{result.loss} loss, {count(result.n_refits, 'refit')}, {count(result.n_rows, 'row')}"
    return Summary(f"Decomposition: {title}", headline + ".", tuple(blocks))


def _most_variable_rows(result: Decomposition) -> list[Block]:
    if result.rows is None:
        return []
    variance = result.rows.variance
    if variance is None or variance.max() <= 0:
        return []
    top = np.argsort(-variance, kind="stable")[:ROWS_SHOWN]
    rows = tuple((str(row), number(variance[row]), number(result.rows.error[row])) for row in top if variance[row] > 0)
    return [Table("Rows with the most variance, counted from 0", ("row", "variance", "error"), rows)]
