"""The look that every plot shares, and pictures on matplotlib figures."""

import io
import math
import re
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.textpath import text_to_path
from matplotlib.transforms import ScaledTranslation

from whyerr._core.errors import InputError
from whyerr._core.wording import printable
from whyerr._report.show import WIDTH, Picture

TITLE, LABEL, SMALL = 11.0, 9.0, 8.5  # points
LINE = 1.3  # a line's height, in font sizes
RULE = "#BBBBBB"
NAMES_SHARE = 0.42  # of the width, for the names beside bars
LONGEST_TEXT = 300
_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))

PHONE_WIDTH = 3.9  # inches
USUAL_FOOT = 1.0  # inches, for the ticks, the label and the legend
# Text stays text, so the reader's fonts supply any script. All are narrower than the one that was measured.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "whyerr", "font.family": "DejaVu Sans"}
_FONTS = "'Segoe UI', 'Helvetica Neue', Roboto, Arial, 'Liberation Sans', sans-serif"
_SETTINGS_IN_USE = threading.Lock()


class ShortNumbers(ticker.Formatter):
    """Ticks such as 0.25, 150k and 2e-30, with no offset in a corner and just enough digits."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:.6g}"

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        largest = max(map(abs, values), default=0)
        step = min((abs(b - a) for a, b in pairwise(values)), default=largest)
        return [_short(value if abs(value) > 1e-6 * step else 0, largest, step) for value in values]


def _short(value: float, largest: float, step: float) -> str:
    digits = next((n for n in range(1, 16) if abs(float(f"{value:.{n}g}") - value) <= 1e-3 * step), 16)
    value = float(f"{value:.{digits}g}")
    if value and not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits - 1}e}".replace("e+", "e").replace("e-0", "e-").replace("-", "−")
    unit, suffix = next((each for each in _SUFFIXES if abs(value) >= each[0] and largest >= 2e4), (1, ""))
    return f"{value / unit:z,.15g}{suffix}".replace("-", "−")


def finish(ax: Any) -> Any:
    """Restyle drawn axes, keep all their text literal, and wrap or thin it until none collides.

    A plot draws its marks and names them, and this does the rest. It touches only those axes, never `rcParams`.
    """
    width, height = _room(ax)
    for side in ("top", "right"):
        ax.spines[side].set_visible(False)
    for side in ("left", "bottom"):
        ax.spines[side].set_color(RULE)
    ax.tick_params(which="both", labelsize=SMALL, color=RULE)
    ax.set_axisbelow(True)
    named_rows = ax.yaxis_inverted()  # Bars are named from the top down.
    ax.grid(axis="x" if named_rows else "y", color=RULE, alpha=0.35, linewidth=0.6)
    if named_rows:
        names = [wrap(label.get_text(), NAMES_SHARE * width, SMALL, 2) for label in ax.get_yticklabels()]
        # A page may draw them in a narrower font, and then only the lines' starts stay in line.
        ax.set_yticks(ax.get_yticks(), names, parse_math=False, usetex=False, linespacing=1.05, multialignment="left")
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
    else:
        _numbers(ax.yaxis, 6 if height > 200 else 4)
    ax.set_ylabel(wrap(ax.get_ylabel(), 0.6 * height, LABEL, 2), **_literal(LABEL))
    margin = max((measure(label.get_text(), SMALL) for label in ax.get_yticklabels()), default=0)
    inner = width - margin - 22 - _height(ax.get_ylabel(), LABEL)
    _fit_x_ticks(ax, inner)
    ax.set_xlabel(wrap(ax.get_xlabel(), inner, LABEL, 3), loc="center", **_literal(LABEL))
    title = wrap(ax.get_title() or ax.get_title("left"), inner / 1.14, TITLE, 3)  # Bold is wider.
    ax.set_title("", loc="center")
    ax.set_title(title, loc="left", pad=9, fontweight="bold", **_literal(TITLE))
    _legend(ax, inner)
    return ax


def wrap(text: str, width: float, size: float, most_lines: int) -> str:
    """Lines no wider than `width` points. What does not fit gives way to an ellipsis."""
    given = [printable(line[:LONGEST_TEXT]) for line in text.split("\n")]
    if len(given) <= most_lines and all(measure(line, size) <= width for line in given):
        return "\n".join(given)
    rest, lines = " ".join(given), list[str]()
    while rest and len(lines) < most_lines:
        end = len(rest)
        while end > 1 and (wide := measure(rest[:end], size)) > width:
            end = max(1, min(end - 1, int(end * width / wide) + 1))
        if end < len(rest) and len(lines) == most_lines - 1:
            return "\n".join([*lines, rest[: max(end - 2, 1)].rstrip() + "…"])
        if end < len(rest) and (space := rest.rfind(" ", end // 3, end + 1)) > 0:
            end = space
        lines.append(rest[:end])
        rest = rest[end:].lstrip()
    return "\n".join(lines)


def measure(text: str, size: float) -> float:
    """The width of the longest line, in points."""
    font = FontProperties(size=size)
    with warnings.catch_warnings(action="ignore"):  # Drawing will tell of a missing glyph.
        lines = (line for line in text.split("\n") if line)
        return max((text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines), default=0.0)


def _literal(size: float) -> dict[str, Any]:
    return {"fontsize": size, "parse_math": False, "usetex": False}


def _height(text: str, size: float) -> float:
    return LINE * size * (text.count("\n") + 1) if text else 0.0


def _room(ax: Any) -> tuple[float, float]:
    """The points across and down that the axes and their text may fill."""
    spec, box = ax.get_subplotspec(), ax.figure.bbox
    if spec is None:
        return 90 * ax.bbox.width / ax.figure.dpi, 90 * ax.bbox.height / ax.figure.dpi
    across = down = 1.0
    for each in {spec, spec.get_topmost_subplotspec()}:
        widths, heights = each.get_gridspec().get_width_ratios(), each.get_gridspec().get_height_ratios()
        across *= sum(widths[i] for i in each.colspan) / sum(widths)
        down *= sum(heights[i] for i in each.rowspan) / sum(heights)
    return 72 * across * box.width / ax.figure.dpi, 72 * down * box.height / ax.figure.dpi


def _numbers(axis: Any, most: int) -> None:
    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "log":
        decades = math.log10(high / low)
        subs = (1, 2, 5) if 3 * decades <= most else (1, 3) if 2 * decades <= most else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=subs, numticks=most + 2 if len(subs) == 1 else 99))
    elif axis.get_scale() == "symlog":
        axis.set_major_locator(ticker.FixedLocator(_spaced(axis, low, high, most + 3)))
    elif type(axis.get_major_locator()) is ticker.AutoLocator:
        axis.set_major_locator(ticker.MaxNLocator(most, steps=(1, 2, 2.5, 5, 10)))
    axis.set_major_formatter(ShortNumbers())
    axis.set_minor_locator(ticker.NullLocator())


def _spaced(axis: Any, low: float, high: float, most: int) -> list[float]:
    """The axis's ticks, without those that crowd a lower one, as they do around zero on a symmetric log scale."""
    scale, kept = axis.get_transform().transform, list[float]()
    least = (scale([high])[0] - scale([low])[0]) / most
    for place in axis.get_majorticklocs():
        if low <= place <= high and (not kept or scale([place])[0] - scale(kept[-1:])[0] >= least):
            kept.append(place)
    return kept


def _fit_x_ticks(ax: Any, width: float) -> None:
    """Keep every tick if their labels clear each other, or else every second one, and so on."""
    fixed = isinstance(ax.xaxis.get_major_locator(), ticker.FixedLocator)
    if not fixed:
        _numbers(ax.xaxis, max(3, min(7, int(width / 42))))
    limits, scale = ax.get_xlim(), ax.xaxis.get_transform()
    start, stop = scale.transform(limits)
    ticks = [
        (place, 0.92 * width * (scale.transform([place])[0] - start) / (stop - start), label.get_text())
        for place, label in zip(ax.get_xticks(), ax.get_xticklabels(), strict=True)
        if min(limits) <= place <= max(limits)
    ]
    slanted = any(label.get_rotation() for label in ax.get_xticklabels())
    needed = 2.4 * SMALL if slanted else max((measure(text, SMALL) for *_, text in ticks), default=0) + 4
    step = 1
    while any(abs(b[1] - a[1]) < needed for a, b in pairwise(ticks[::step])):
        step += 1
    if step > 1:
        places, _, texts = zip(*ticks[::step], strict=True)
        ax.set_xticks(places, texts, parse_math=False, usetex=False)


def _legend(ax: Any, width: float) -> None:
    """Below the axes, where it hides nothing. Without a layout engine to make room there, it stays inside."""
    if (old := ax.get_legend()) is None:
        return
    handles = old.legend_handles
    labels = [wrap(text.get_text(), width - 4 * SMALL, SMALL, 2) for text in old.get_texts()]
    if ax.figure.get_layout_engine() is None:
        place: dict[str, Any] = {
            "loc": "best",
            "ncols": 2 if len(labels) > 5 else 1,
            "framealpha": 0.9,
            "edgecolor": "none",
        }
    else:
        ticks = max((label.get_window_extent().height for label in ax.get_xticklabels()), default=0)
        drop = 72 * ticks / ax.figure.dpi + _height(ax.get_xlabel(), LABEL) + 17
        below = ax.transAxes + ScaledTranslation(0, -drop / 72, ax.figure.dpi_scale_trans)
        place = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": below, "frameon": False}
        place |= {"ncols": _columns(labels, width), "borderaxespad": 0, "borderpad": 0}
    legend = ax.legend(handles, labels, fontsize=SMALL, handlelength=1.8, handletextpad=0.6, columnspacing=1.2, **place)
    for text in legend.get_texts():
        text.set(parse_math=False, usetex=False)


def _columns(labels: Sequence[str], width: float) -> int:
    """The most columns that fit. matplotlib fills them one by one, the longer ones first."""
    widths = [measure(label, SMALL) + 3.6 * SMALL for label in labels]
    for rows in range(1, len(labels)):
        columns = math.ceil(len(labels) / rows)
        size, longer = divmod(len(labels), columns)
        starts = [column * size + min(column, longer) for column in range(columns + 1)]
        if sum(max(widths[start:stop]) for start, stop in pairwise(starts)) <= 0.93 * width:
            return columns
    return 1


def on_axes(draw: Callable[[Any], Any], ax: Any) -> Any:
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, or None for a new figure; got a {type(ax).__name__}.")
    draw(ax)
    return finish(ax)


def on_new_figure(pictures: Mapping[str, Picture]) -> dict[str, Any]:
    """One picture under another."""
    from matplotlib import pyplot

    long_names = "segments" in pictures or "slices" in pictures
    heights = [picture.height + (0.4 if long_names else 0) for picture in pictures.values()]
    figure = pyplot.figure(figsize=(WIDTH, sum(heights)), layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.12))
    try:
        grid = figure.add_gridspec(len(heights), height_ratios=heights, hspace=0.03)
        # With a grid for each picture, long names beside bars do not squeeze the others.
        slots = [grid[i].subgridspec(1, 1)[0] if long_names else grid[i] for i in range(len(pictures))]
        return {
            name: on_axes(picture.draw, figure.add_subplot(slot))
            for slot, (name, picture) in zip(slots, pictures.items(), strict=True)
        }
    except BaseException:
        pyplot.close(figure)
        raise


def for_page(picture: Picture, width: float) -> Figure:
    """A figure that pyplot knows nothing of. It grows to hold text that wraps and a long legend."""
    figure = Figure((width, picture.height), dpi=72, layout="constrained")
    ax = on_axes(picture.draw, figure.subplots())
    legend = ax.get_legend()
    below = (ax.bbox.y0 - legend.get_window_extent().y0) / figure.dpi if legend else 0
    figure.set_figheight(picture.height + max(below - USUAL_FOOT, 0.2 if width < WIDTH else 0))
    return figure


def svg(picture: Picture, width: float) -> str:
    """The same bytes whatever the user's matplotlib settings, which are put back afterwards."""
    stream = io.StringIO()
    with _SETTINGS_IN_USE, matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SVG)
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        for_page(picture, width).savefig(stream, format="svg", metadata=blank)
    text = stream.getvalue()
    return re.sub(r"<[^<>]*>", _tidy, re.sub(r">\s*\n\s*<", "><", text[text.index("<svg") :]))


def _tidy(tag: re.Match[str]) -> str:
    """Inside a tag there is none of the user's text."""
    short = re.sub(r"(\d\.\d{3})\d+", r"\1", " ".join(tag[0].split()))
    return re.sub(r' id="[a-z][\w.]*_\d+"', "", short).replace("'DejaVu Sans'", _FONTS)
