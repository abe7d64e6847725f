"""A decomposition and the lab's excess risk, in words."""

import numpy as np

from whyerr._core.losses import described
from whyerr._core.wording import count, number, percent, with_span
from whyerr._decompose.results import Decomposition, LabExcessRisk
from whyerr._report.summary import Bar, Bars, Block, Summary, TextTable, with_intervals

ROWS_SHOWN = 5


RESIDUAL_LABELS = {
    "bias": "bias (a constant offset)",
    "proportionality": "proportionality (a trend with y)",
    "unsystematic": "unsystematic (scatter)",
}
_BRIDGE_LABELS = {
    "estimation_bias": "estimation bias (bias − approximation)",
    "estimation_variance": "estimation variance (the rest of estimation)",
}


def part_labels(result: Decomposition) -> dict[str, str]:
    """What to call each part that the result has."""
    if result.bias is None:
        return {}
    if result.noise is None:
        return effect_labels(result, " (including noise)")
    return {"noise": "noise"} | effect_labels(result)


def effect_labels(result: Decomposition | LabExcessRisk, of_bias: str = "") -> dict[str, str]:
    return {"bias": described(result.loss).bias_title + of_bias, "variance": "variance"}


def cause_labels(result: LabExcessRisk) -> dict[str, str]:
    labels = {"approximation": "approximation (the class)"}
    if result.optimization is None:
        return labels | {"estimation": "estimation (sample and solver)"}
    return labels | {"estimation": "estimation (the sample)", "optimization": "optimisation (the solver)"}


def _table(title: str, parts: object, labels: dict[str, str]) -> TextTable:
    rows = tuple((label, with_span(getattr(parts, part))) for part, label in labels.items())
    return TextTable(title, ("", ""), rows)


def summarise_decomposition(result: Decomposition) -> Summary:
    labels = part_labels(result)
    blocks: list[Block] = []
    intervals = with_intervals(result)
    if result.shares:
        bars = (
            Bar(labels[part], part, share, with_span(getattr(result, part))) for part, share in result.shares.items()
        )
        blocks.append(Bars(f"Parts of the error, {intervals}", tuple(bars)))
    elif labels:
        blocks.append(_table(f"Parts of the error, {intervals}", result, labels))
    if result.residuals is not None:
        blocks.append(_table(f"One model's residuals, {intervals}", result.residuals, RESIDUAL_LABELS))
    blocks += _most_variable_rows(result)
    headline = f"The error is {with_span(result.error)}"
    if "variance" in result.shares:
        headline += f", of which {percent(result.shares['variance'].value)} is variance"
    title = f"{result.loss} loss, {count(result.n_refits, 'refit')}, {count(result.n_rows, 'row')}"
    return Summary(f"Decomposition: {title}", headline + ".", tuple(blocks))


def _most_variable_rows(result: Decomposition) -> list[Block]:
    if result.rows is None or (variance := result.rows.variance) is None or variance.max() <= 0:
        return []
    top = np.argsort(-variance, kind="stable")[:ROWS_SHOWN]
    rows = tuple((str(row), number(variance[row]), number(result.rows.error[row])) for row in top if variance[row] > 0)
    return [TextTable("Rows with the most variance, counted from 0", ("row", "variance", "error"), rows)]


def summarise_lab_excess_risk(result: LabExcessRisk) -> Summary:
    return Summary(
        f"Excess risk: {result.loss} loss, {count(result.n_refits, 'refit')}, {count(result.n_rows, 'row')}",
        f"The risk is {with_span(result.error)}, which is {number(result.error.value - result.noise.value)} above the "
        f"noise of {number(result.noise.value)}.",
        (
            _table(f"The excess by cause, {with_intervals(result)}", result, cause_labels(result)),
            _table("The same excess as bias and variance", result, effect_labels(result)),
            _table("What ties the two", result, _BRIDGE_LABELS),
        ),
    )
