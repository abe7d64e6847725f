"""The parts of an error or of an excess risk as bars, and where among the rows the variance lies."""

from typing import Any

import numpy as np

from whyerr._core.errors import InputError, unknown_name
from whyerr._core.estimate import Estimate
from whyerr._core.wording import printable
from whyerr._decompose.results import Decomposition, LabExcessRisk
from whyerr._decompose.words import RESIDUAL_LABELS, cause_labels, effect_labels, part_labels
from whyerr._report import marks
from whyerr._report.show import PARTS_EXPLAINED, Picture, bars_height, one_picture
from whyerr._report.summary import COLOURS, with_intervals

VIEWS = ("parts", "rows", "residuals")
MOST_POINTS = 500


def plot_decomposition(result: Decomposition, ax: Any, *, view: str | None = None) -> None:
    view = view or ("parts" if result.variance else "residuals")
    if view not in VIEWS:
        raise unknown_name("view", view, VIEWS)
    if view == "residuals":
        if result.residuals is None:
            raise InputError("Only absolute loss has a split of the residuals. Choose view='parts' or 'rows'.")
        parts = [(label, getattr(result.residuals, part)) for part, label in RESIDUAL_LABELS.items()]
        _bars(result, ax, parts, ("bias", "approximation", "noise"), "One model's absolute error")
    elif result.variance is None:
        raise InputError("One model has no variance to draw. Choose view='residuals'.")
    elif view == "rows":
        _rows(result, ax)
    else:
        labels = part_labels(result)
        parts = [(label, getattr(result, part)) for part, label in labels.items()]
        _bars(result, ax, parts, tuple(labels), "Parts of the error")


def _bars(result: Decomposition, ax: Any, parts: list[Any], colours: tuple[str, ...], title: str) -> None:
    """An endless interval runs to the edge of the axes."""
    labels, estimates = zip(*parts, ("error", result.error), strict=True)
    ends = np.array([(each.low, each.value, each.high) for each in estimates])
    finite = np.append(ends[np.isfinite(ends)], 0)
    pad = 0.05 * (np.ptp(finite) or 1)
    limits = (finite.min() - pad * (ends.min() < 0), finite.max() + pad)
    places = range(len(labels))
    for place, part, (low, value, high) in zip(places, (*colours, "whole"), np.clip(ends, *limits), strict=True):
        marks.bar(ax, place, Estimate(value, low, high), **marks.fill(part, value))
    ax.axvline(0, color=COLOURS["error"], linewidth=0.8)
    ax.set_yticks(places, [label.replace(" (", "\n(") for label in labels])
    ax.set(xlim=limits, ylim=(len(labels) - 0.5, -0.5), title=title)
    ax.set_xlabel(f"{printable(result.loss)} loss, {with_intervals(result)}")


def _rows(result: Decomposition, ax: Any) -> None:
    if result.rows is None:
        raise InputError("A saved result, or one of a whole problem, has no rows to draw. Choose view='parts'.")
    assert result.rows.variance is not None
    running = np.concatenate([[0], np.cumsum(np.sort(result.rows.variance)[::-1])]) / result.n_rows
    shown = np.unique(np.linspace(0, result.n_rows, MOST_POINTS).round().astype(int))
    ax.plot(100 * shown / result.n_rows, running[shown], color=COLOURS["variance"], label="variance so far")
    ax.plot([0, 100], [0, running[-1]], color=COLOURS["noise"], linestyle=":", label="if all rows were alike")
    ax.set(xlabel="% of rows, most variable first", ylabel="variance (unweighted)", title="Where the variance lives")
    ax.legend(frameon=False)


def pictures_of_decomposition(result: Decomposition, headline: str) -> dict[str, Picture]:
    caption = f"{PARTS_EXPLAINED} Lines are intervals."
    if not result.variance:
        caption = "One model's error, by the pattern of its residuals."
    return one_picture(result, headline, caption, bars_height(3))


def plot_lab_excess_risk(result: LabExcessRisk, ax: Any) -> None:
    causes = cause_labels(result)
    labels = causes | effect_labels(result)
    places = [place + 0.6 * (part not in causes) for place, part in enumerate(labels)]
    for place, part in zip(places, labels, strict=True):
        estimate = getattr(result, part)
        marks.bar(ax, place, estimate, **marks.fill(part, estimate.value))
    ax.axvline(0, color=COLOURS["error"], linewidth=0.8)
    ax.axhline(len(causes) - 0.2, color=COLOURS["noise"], linewidth=0.8, linestyle=":")
    ax.set_yticks(places, [label.replace(" (", "\n(") for label in labels.values()])
    ax.set(ylim=(places[-1] + 0.5, -0.5), title="Two splits of the risk above the noise")
    ax.set_xlabel(f"{printable(result.loss)} loss, {with_intervals(result)}")


def pictures_of_lab_excess_risk(result: LabExcessRisk, headline: str) -> dict[str, Picture]:
    caption = "The risk above the noise, split by cause and then as bias and variance. Lines are intervals."
    return one_picture(result, headline, caption)
