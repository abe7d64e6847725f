"""A decomposition and the lab's excess risk, in words."""

import numpy as np

from whyerr._core.losses import described
from whyerr._core.wording import count, number, percent, span, with_span
from whyerr._decompose.results import Decomposition, LabExcessRisk
from whyerr._report.summary import Bar, Bars, Block, Summary, TextTable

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


def summarise_decomposition(result: Decomposition) -> Summary:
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
        blocks.append(TextTable(f"Parts of the error, {intervals}", ("", ""), rows))
    if result.residuals is not None:
        rows = tuple((label, with_span(getattr(result.residuals, part))) for part, label in RESIDUAL_LABELS.items())
        blocks.append(TextTable(f"One model's residuals, {intervals}", ("", ""), rows))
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
    return [TextTable("Rows with the most variance, counted from 0", ("row", "variance", "error"), rows)]


def cause_labels(result: LabExcessRisk) -> dict[str, str]:
    labels = {"approximation": "approximation (the class)"}
    if result.optimization is None:
        return labels | {"estimation": "estimation (sample and solver)"}
    return labels | {"estimation": "estimation (the sample)", "optimization": "optimisation (the solver)"}


def effect_labels(result: LabExcessRisk) -> dict[str, str]:
    return {"bias": described(result.loss).bias_title, "variance": "variance"}


def summarise_lab_excess_risk(result: LabExcessRisk) -> Summary:
    def table(title: str, labels: dict[str, str]) -> TextTable:
        return TextTable(
            title, ("", ""), tuple((label, with_span(getattr(result, part))) for part, label in labels.items())
        )

    bridge = {
        "estimation_bias": "estimation bias (bias − approximation)",
        "estimation_variance": "estimation variance (the rest of estimation)",
    }
    return Summary(
        f"Excess risk: {result.loss} loss, {count(result.n_refits, 'refit')}, {count(result.n_rows, 'row')}",
        f"The risk is {with_span(result.error)}, which is {number(result.error.value - result.noise.value)} above the "
        f"noise of {number(result.noise.value)}.",
        (
            table(f"The excess by cause, with {result.confidence * 100:g}% intervals", cause_labels(result)),
            table("The same excess as bias and variance", effect_labels(result)),
            table("What ties the two", bridge),
        ),
    )
