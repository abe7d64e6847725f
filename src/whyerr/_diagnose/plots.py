"""The views of a diagnosis: its split, its path of actions, and the causes, which a review shares."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.wording import count, number, percent, printable, with_span
from whyerr._diagnose.curve_plots import draw_curve, draw_extrapolation
from whyerr._diagnose.results import Action, Diagnosis, Extrapolation
from whyerr._diagnose.words import shown_confusions
from whyerr._report import marks
from whyerr._report.show import PARTS_EXPLAINED, Picture, bars_height, chosen_view, drawing, one_picture
from whyerr._report.summary import COLOURS, error_name, part_labels, value_label

ACTION_NAMES = {
    "level": "correct the level",
    "clip": "clip",
    "calibrate": "recalibrate",
    "threshold": "move the threshold",
    "unweight": "drop the class weights",
    "scale": "scale the columns",
    "objective": "train on this loss",
    "regularise": "regularise",
    "loosen": "loosen",
    "features": "add terms",
    "target": "transform the target",
    "family": "use the blend",
}
LONGEST_TICK, LONGEST_RANGE = 14, 24
SERIES = ("#0072B2", "#D55E00", "#009E73", "#CC79A7")  # Okabe and Ito's
_STANDINGS = {"higher": "▲ ", "lower": "▼ ", None: ""}
PATTERN_VIEWS = ("pattern", "pattern 2", "pattern 3", "pattern 4", "pattern 5")
MOST_PATTERNS_SHOWN = 3
PATH_EXPLAINED = (
    "Each bar is the error after that change and those above it. The green part is what the change takes off, and its "
    "line is the doubt in that gain."
)


def plot_diagnosis(result: Diagnosis, ax: Any, *, view: str | None = None) -> None:
    views = {"split": _split, "curve": draw_curve, "path": _path, **cause_views()}
    chosen_view(views, view or "curve")(result, ax)


def draw_path(error: Estimate, actions: Sequence[Action], floor: Estimate | None, ax: Any) -> None:
    """A bar for the error today and after each tested change. The pale part is what that change takes off."""
    names, before = ["today"], error.value
    marks.bar(ax, 0, error, color=COLOURS["whole"])
    for number_of, action in enumerate(actions, 1):
        if action.code and action.gain:
            gain = action.gain
            left = Estimate(*(error.value * (1 - end) for end in (gain.value, gain.high, gain.low)))
            ax.barh(len(names), left.value, height=marks.THICKNESS, color=COLOURS["whole"])
            ax.barh(
                len(names), before - left.value, marks.THICKNESS, left.value, color=COLOURS["train_error"], alpha=0.4
            )
            marks.interval(ax, len(names), left)
            names.append(f"{number_of}. {ACTION_NAMES[action.kind]}\n{percent(gain.value)} less in all")
            before = left.value
    if floor is not None:
        marks.bar(ax, len(names), floor, **marks.fill("noise", 1))
        names.append("the noise floor")
    marks.name_rows(ax, names)
    ax.set_title("From today's error, through each action" + ("" if floor is None else ", to the floor"))


def _path(result: Diagnosis, ax: Any) -> None:
    draw_path(result.error, result.actions, result.noise, ax)
    ax.set_xlabel(marks.scale_name(result))


def _path_picture(result: Diagnosis) -> dict[str, Picture]:
    """None where no change helps."""
    gains = [action.gain for action in result.actions if action.code and action.gain]
    words = f"Bar chart. The tested changes remove {percent(gains[-1].value)} of the error." if gains else ""
    return (
        {"path": Picture(drawing(result, view="path"), bars_height(len(gains) + 2), PATH_EXPLAINED, words)}
        if gains
        else {}
    )


def _split(result: Diagnosis, ax: Any) -> None:
    marks.stacked_bar(ax, 0, result)
    names = ["whole error"]
    for part, label in part_labels(result.loss).items() if result.shares else ():
        amount = getattr(result, part)
        marks.bar(ax, len(names), amount, **marks.fill(part, amount.value))
        names.append(
            f"{label}, {percent(result.shares[part].value)}" if result.shares and result.error.value else label
        )
    marks.name_rows(ax, names)
    ax.set(xlabel=marks.scale_name(result), title="Where the error comes from" if result.shares else "The error")


def pictures_of_diagnosis(result: Diagnosis, headline: str) -> dict[str, Picture]:
    name, first, shares = error_name(result.loss), result.curve[0], result.shares or {}
    parts = "".join(f", {percent(share.value)} {part_labels(result.loss)[part]}" for part, share in shares.items())
    views = {
        **_path_picture(result),
        "split": Picture(
            drawing(result, view="split"),
            2.3 if shares else 1.5,
            f"{PARTS_EXPLAINED} Lines are intervals."
            if shares
            else "This score has no split. The line is its interval.",
            f"Bar chart. The {name} is {with_span(result.error)}{parts}.",
        ),
        **cause_pictures(result),
        "curve": Picture(
            drawing(result, view="curve"),
            4.3,
            "Dots are errors on unseen rows, after training on parts of the table. The dashed line and the "
            "pale side are a forecast, and the hatching is its doubt. Upright lines are intervals"
            + ("; the one at the far right is the noise floor's." if shares else "."),
            f"Learning curve. The {name} is {number(first.error.value)} at {count(first.n_rows, 'row')} and "
            f"{number(result.error.value)} at {result.n_rows:,}. At four times the rows the forecast is "
            f"{with_span(result.forecast(4 * result.n_rows))}.",
        ),
    }
    return views | segments_picture(result)


plot_extrapolation = draw_extrapolation


def pictures_of_extrapolation(result: Extrapolation, headline: str) -> dict[str, Picture]:
    caption = "Dots are the errors you measured. The dashed line is a forecast, and the hatching its doubt."
    return one_picture(result, headline, caption)


def cause_views() -> dict[str, Any]:
    """Those that a review of predictions has too."""
    patterns = {name: partial(_pattern, i) for i, name in enumerate(PATTERN_VIEWS)}
    return {
        "segments": _segments,
        "slices": _slices,
        "reliability": _reliability,
        "confusions": _confusions,
        **patterns,
    }


def cause_pictures(result: Any) -> dict[str, Picture]:
    views = {}
    if result.reliability is not None and result.miscalibration is not None:
        views["reliability"] = Picture(
            drawing(result, view="reliability"),
            3.4,
            "Each dot is a group of unseen rows that got about the same probability. A calibrated model's dots lie on "
            "the dashed line. Upright lines are intervals.",
            f"Reliability plot. Recalibration would remove {with_span(result.miscalibration)} from the error.",
        )
    for view, pattern in zip(PATTERN_VIEWS[:MOST_PATTERNS_SHOWN], result.patterns, strict=False):
        views[view] = Picture(
            drawing(result, view=view),
            3.4,
            "Averages of the data, and of the model's predictions for the same unseen rows. Where they part, the model "
            "is biased.",
            f"Line chart. The model misses {pattern.description}, worth {percent(pattern.gain.value)} of the error.",
        )
    if result.slices:
        views["slices"] = Picture(
            drawing(result, view="slices"),
            bars_height(len(result.slices)) + 0.2,
            "Each rule was found on two thirds of the rows, and its error is measured on the rest.",
            f"Bar chart of {count(len(result.slices), 'slice')}. The largest excess is where {result.slices[0].rule}.",
        )
    if any(each.stands_out for each in result.confusions):
        views["confusions"] = Picture(
            drawing(result, view="confusions"),
            bars_height(len(shown_confusions(result))),
            "Each bar is one kind of mistake, with its number of rows. A coloured one is far commoner than the sizes "
            "of its two classes explain.",
            f"Bar chart. The largest confusion makes {percent(result.confusions[0].share)} of the error.",
        )
    if result.reliability and not result.reliability.fault and "reliability" in views:
        views["reliability"] = views.pop("reliability")  # It shows no cause, so it goes last.
    return views


def segments_picture(result: Any) -> dict[str, Picture]:
    if not result.segments:
        return {}
    worst, *_, best = sorted(result.segments * 2, key=lambda segment: -segment.error.value)
    caption = "The error in each segment. Only a segment marked with a triangle differs from the rest beyond chance."
    words = (
        f"Bar chart of {count(len(result.segments), 'segment')}. The {error_name(result.loss)} is highest in "
        f"{worst.name}, at {number(worst.error.value)}, and lowest in {best.name}, at {number(best.error.value)}."
    )
    return {"segments": Picture(drawing(result, view="segments"), bars_height(len(result.segments)), caption, words)}


def _pattern(which: int, result: Diagnosis, ax: Any) -> None:
    """Levels get dots side by side. On a scale of numbers, the rows with a gap stand apart at the right."""
    if which >= len(result.patterns):
        raise InputError(f"This diagnosis found {count(len(result.patterns), 'pattern')}. Choose another view.")
    pattern = result.patterns[which]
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
        points = [point for point in pattern.profile if point.line == line]
        x = np.array([along[point.label] for point in points]) + (0 if joined else 0.16 * (i - (len(lines) - 1) / 2))
        observed, predicted = np.array([(point.observed, point.predicted) for point in points]).T
        data, model = (SERIES[i % len(SERIES)],) * 2 if line else (marks.INK, COLOURS["bias"])
        linked = np.array([joined and (point.place is not None or not numbers) for point in points])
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
        names = [printable(value_label(label, LONGEST_RANGE if joined else LONGEST_TICK)) for label in along]
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if sum(map(len, names)) > 24 else {}
        ax.set_xticks(list(along.values()), names, parse_math=False, **slant)
        ax.set_xlim(-0.6, len(along) - 0.4)
    apart = " (at the far right, the rows where it is missing)" if len(numbers) > 2 and None in places.values() else ""
    title = f"It misses {pattern.description}, worth {percent(pattern.gain.value)}"
    ax.set(xlabel=printable(pattern.features[0]) + apart, ylabel=printable(pattern.outcome), title=printable(title))
    ax.legend(handles=keys)


def _reliability(result: Diagnosis, ax: Any) -> None:
    if (reliability := result.reliability) is None:
        raise InputError("This diagnosis has no probabilities to plot. Diagnose with loss='log' or 'brier'.")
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


def _confusions(result: Diagnosis, ax: Any) -> None:
    if not (shown := shown_confusions(result)):
        raise InputError("This diagnosis has no confusions of classes. Choose another view.")
    colours = [COLOURS["bias" if each.stands_out else "whole"] for each in shown]
    ax.barh(range(len(shown)), [100 * each.share for each in shown], height=marks.THICKNESS, color=colours)
    marks.name_rows(ax, [printable(f"{each.label} taken for {each.predicted} ({each.n_rows:,})") for each in shown])
    ax.set(xlabel="per cent of the error", title="The confusions that cost most")


def _slices(result: Diagnosis, ax: Any) -> None:
    if not result.slices:
        raise InputError("This diagnosis found no slices. Choose another view.")
    for place, each in enumerate(result.slices):
        marks.stacked_bar(ax, place, each)
    rests = [each.rest.value for each in result.slices]
    keys = marks.part_keys(part_labels(result.loss), result.slices)
    keys += ax.plot(rests, range(len(rests)), "|", color=marks.INK, markersize=18, mew=1.6, label="the other rows")
    marks.name_rows(ax, [printable(each.rule) for each in result.slices])
    ax.set(xlabel=marks.scale_name(result, result.slice_loss), title="Where it errs most")
    ax.legend(handles=keys)


def _segments(result: Diagnosis, ax: Any) -> None:
    if not result.segments:
        raise InputError("This diagnosis has no segments. Diagnose with by=, or choose view='split' or 'curve'.")
    for place, segment in enumerate(result.segments):
        marks.stacked_bar(ax, place, segment)
    keys = marks.part_keys(part_labels(result.loss), result.segments)
    keys += ax.plot([result.error.value] * 2, (-1, len(result.segments)), ":", color=marks.INK, label="all rows")
    for standing, marker in (("higher", "^"), ("lower", "v")):
        if any(segment.stands_out == standing for segment in result.segments):
            keys += ax.plot([], [], marker, color=marks.INK, markersize=5, label=f"clearly {standing}")
    names = [
        f"{_STANDINGS[each.stands_out]}{printable(value_label(each.name, 60))}\n{count(each.n_rows, 'row')}"
        for each in result.segments
    ]
    marks.name_rows(ax, names)
    ax.set(xlabel=marks.scale_name(result), title="Where the error lives")
    ax.legend(handles=keys)
