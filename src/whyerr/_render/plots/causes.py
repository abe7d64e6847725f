"""The causes in a diagnosis: a missed pattern, and the reliability of probabilities."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from whyerr._core.wording import percent, printable
from whyerr._render.palette import COLOURS
from whyerr._render.plots import marks
from whyerr._results.causes import Pattern, Reliability

LONGEST_TICK = 14
SERIES = ("#0072B2", "#D55E00", "#009E73", "#CC79A7")  # Okabe and Ito's


def draw_pattern(pattern: Pattern, ax: Any) -> None:
    """Levels get dots side by side. On a scale of numbers, the rows with a gap stand apart at the right."""
    places = {point.label: point.place for point in pattern.profile}
    numbers = [place for place in places.values() if place is not None]
    if len(numbers) > 2:
        beyond = max(numbers) + 0.15 * np.ptp(numbers)
        along = {label: beyond if place is None else place for label, place in places.items()}
    else:
        along = {label: float(i) for i, label in enumerate(places)}
    joined = len(numbers) > 2 or pattern.kinds[0] == "date"
    lines = list(dict.fromkeys(point.line for point in pattern.profile))
    keys = []
    for i, line in enumerate(lines):
        own = [point for point in pattern.profile if point.line == line]
        x = np.array([along[point.label] for point in own]) + (0 if joined else 0.16 * (i - (len(lines) - 1) / 2))
        observed, predicted = np.array([(point.observed, point.predicted) for point in own]).T
        data, model = (SERIES[i % len(SERIES)],) * 2 if line else (marks.INK, COLOURS["bias"])
        linked = np.array([joined and (point.place is not None or not numbers) for point in own])
        ax.plot(x[linked], predicted[linked], "--", color=model, linewidth=1.4)
        ax.plot(x[linked], observed[linked], color=data, linewidth=1.6)
        ax.vlines(x[~linked], observed[~linked], predicted[~linked], color=model, linewidth=1, linestyle=":")
        ax.plot(x[~linked], predicted[~linked], "o", color=model, markerfacecolor="white", markersize=6)
        ax.plot(x, observed, "o", color=data, markersize=3.5 if joined else 5.5)
        if line:
            keys.append(Line2D([], [], color=data, linewidth=5, label=printable(f"{pattern.features[-1]}: {line}")))
    shown, said = ({}, {"linestyle": "--"}) if joined else ({"linestyle": ""}, {"linestyle": "", "marker": "o"})
    model = marks.INK if keys else COLOURS["bias"]
    keys += [
        Line2D([], [], color=marks.INK, marker="o", markersize=4, label="the data", **shown),  # type: ignore[arg-type]
        Line2D([], [], color=model, markerfacecolor="white", label="the model", **said),  # type: ignore[arg-type]
    ]
    if len(numbers) <= 2:
        names = [
            printable(label.partition(" to ")[0].replace("at most", "≤").replace("at least", "≥") if joined else label)
            for label in along
        ]
        names = [name if len(name) <= LONGEST_TICK else name[: LONGEST_TICK - 1] + "…" for name in names]
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if sum(map(len, names)) > 24 else {}
        ax.set_xticks(list(along.values()), names, parse_math=False, **slant)
        ax.set_xlim(-0.6, len(along) - 0.4)
    apart = " (at the far right, the rows where it is missing)" * (len(numbers) > 2 and None in places.values())
    title = f"It misses {pattern.description}, worth {percent(pattern.gain.value)}"
    ax.set(xlabel=printable(pattern.features[0]) + apart, ylabel=printable(pattern.outcome), title=printable(title))
    ax.legend(handles=keys)


def draw_reliability(reliability: Reliability, ax: Any) -> None:
    said = [point.predicted for point in reliability.points]
    value, low, high = (
        [getattr(each.observed, end) for each in reliability.points] for end in ("value", "low", "high")
    )
    top = min(1.1 * max([*said, *high, 0.01]), 1)
    ax.plot((0, top), (0, top), "--", color=COLOURS["noise"], linewidth=1.2, label="calibrated")
    ax.vlines(said, low, high, color=marks.INK, linewidth=1)
    ax.plot(said, value, "o-", color=COLOURS["bias"], markeredgecolor=marks.INK, markersize=5, label="the model")
    title = f"The probabilities are {reliability.fault}" if reliability.fault else "Do the probabilities come true?"
    ax.set(xlabel=printable(f"predicted probability of {reliability.outcome}"), ylabel="how often it came true")
    ax.set_title(title)
    ax.legend()
