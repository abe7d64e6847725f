"""What the figures share: their look, the table that records what they draw, and their small fits."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import StrMethodFormatter

from whyerr._core.arrays import Array, Floats
from whyerr._core.estimate import Estimate
from whyerr._engine import Engine, Job, Schedule, Task
from whyerr._report.summary import COLOURS
from whyerr._stats.decomposition import margins_of, widened
from whyerr._stats.intervals import mean_estimate
from whyerr.lab._decompose import FixedInputs, fresh_keys, refit, split
from whyerr.lab._polynomial import Polynomial
from whyerr.lab._truth import Truth, draw

INK, FAINT = COLOURS["error"], "#666666"
STYLE: Any = {
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.titlepad": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
    "figure.constrained_layout.w_pad": 0.1,
    "figure.constrained_layout.h_pad": 0.08,
    "savefig.dpi": 150,
    "svg.hashsalt": "whyerr",
}

CONFIDENCE = 0.95
HERE = Schedule(n_jobs=1, progress=False)
WINE_ROWS = 250
STEPS = 10


class DrawnData:
    """Rows of panel, series, x, value, low and high. Its drawing methods record exactly what they draw."""

    def __init__(self) -> None:
        self.rows: list[tuple[Any, ...]] = []

    def add(self, panel: str, series: str, x: Sequence[Any] | np.ndarray, values: Any) -> None:
        for place, each in zip(x, values, strict=True):
            figures = (each.value, each.low, each.high) if isinstance(each, Estimate) else (float(each), "", "")
            self.rows.append((panel, series, place.item() if isinstance(place, np.generic) else place, *figures))

    def note(self, panel: str, series: str, value: float | Estimate) -> None:
        self.add(panel, series, [""], [value])

    def line(self, ax: Any, series: str, x: Any, values: Any, colour: str, **style: Any) -> None:
        """A curve, inside a band if the values are estimates."""
        self.add(ax.get_label(), series, x, values)
        ax.plot(x, [float(each) for each in values], color=colour, **{"label": series} | style)
        if isinstance(values[0], Estimate):
            ax.fill_between(x, *_ends(values), color=colour, alpha=0.18, linewidth=0)

    def points(self, ax: Any, series: str, x: Any, values: Sequence[Estimate], colour: str, **style: Any) -> None:
        self.add(ax.get_label(), series, x, values)
        ax.vlines(x, *_ends(values), color=colour, linewidth=1)
        ax.plot(x, [each.value for each in values], "o", color=colour, **{"label": series} | style)

    def level(self, ax: Any, series: str, value: float, colour: str, **style: Any) -> None:
        self.note(ax.get_label(), series, value)
        ax.axhline(value, color=colour, **{"label": series, "linewidth": 1.4, "zorder": 1} | style)


def _ends(values: Sequence[Estimate]) -> tuple[list[float], list[float]]:
    return [each.low for each in values], [each.high for each in values]


def panels(figure: Any, layout: str, **options: Any) -> list[Any]:
    """Axes named by the letters of a mosaic. Those letters are the table's panels."""
    return [ax for _, ax in sorted(figure.subplot_mosaic(layout, **options).items())]


def title(ax: Any, text: str) -> None:
    ax.set_title(f"$\\bf{{{ax.get_label()}}}$  {text}" if len(ax.figure.axes) > 1 else text)


def log_x(ax: Any, ticks: Sequence[float]) -> None:
    ax.set_xscale("log")
    ax.set_xticks(ticks)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    ax.set_xticks([], minor=True)


def gap(ax: Any, x: float, low: float, high: float) -> None:
    """A double arrow between two heights."""
    ax.annotate("", (x, low), (x, high), arrowprops={"arrowstyle": "<->", "color": INK, "shrinkA": 0, "shrinkB": 0})


def short_descent() -> Polynomial:
    """The solver whose optimisation error the figures show."""
    return Polynomial(2, solver="descent", standardize=True, max_steps=STEPS)


def fit_once(model: Any, X: Floats, y: Array, read: Callable[[Any], Any]) -> Array:
    """What `read` takes from the model, once fitted to these rows."""
    job = Job(model, FixedInputs(X, y[None]), "value", extract=lambda fitted, _: read(fitted))
    with Engine({"model": job}, schedule=HERE) as engine:
        (fit,) = engine.run([Task("model", (0,))]).values()
    return fit.predictions


def refits(truth: Truth, model: Any, n: int, n_fits: int, **options: Any) -> Array:
    """Fits × points; or, with stages, stages × fits × points."""
    fits = refit(truth, {"model": model}, fresh_keys(truth, n, n_fits), HERE, **options)[0]["model"]
    return fits.swapaxes(0, 1) if fits.ndim == 3 else fits


def refits_with_losses(truth: Truth, model: Any, n: int, n_fits: int, **options: Any) -> tuple[Array, Floats]:
    """As `refits`, with each fit's mean squared error on its own training rows."""
    fits = refits(truth, model, n, n_fits, with_training=True, **options)
    targets = np.array([draw(truth.problem, n, truth.seed, *key)[1] for key in fresh_keys(truth, n, n_fits)])
    return fits[..., :-n], np.mean((fits[..., -n:] - targets) ** 2, axis=-1)


def mean_risk(truth: Truth, fits: Array) -> Estimate:
    over_points = truth.estimate(np.mean([truth.risk(each) for each in fits], axis=0), CONFIDENCE)
    return widened(over_points, margins_of(mean_estimate(truth.total_risks(fits), CONFIDENCE)))


def draw_parts(table: DrawnData, ax: Any, truth: Truth, x: Sequence[int], staged: Array) -> None:
    """Risk, noise, bias and variance against a setting."""
    totals = [split(truth, fits, CONFIDENCE).totals for fits in staged]
    bias = "squared bias" if truth.loss.squared_units else "bias"
    for part, label in {"error": "risk", "noise": "noise", "bias": bias, "variance": "variance"}.items():
        table.line(ax, label, x, [each[part] for each in totals], COLOURS[part], marker="" if part == "noise" else "o")
