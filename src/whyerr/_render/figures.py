"""Pictures on matplotlib figures: the user's own, new ones of pyplot's, and SVG for a page."""

import io
import re
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from whyerr._core.errors import InputError
from whyerr._render.pictures import WIDTH, Picture
from whyerr._render.style import finish

PHONE_WIDTH = 3.9  # inches
USUAL_FOOT = 1.0  # inches, for the ticks, the label and the legend
# Text stays text, so the reader's fonts supply any script. All are narrower than the one that was measured.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "whyerr", "font.family": "DejaVu Sans"}
_FONTS = "'Segoe UI', 'Helvetica Neue', Roboto, Arial, 'Liberation Sans', sans-serif"
_SETTINGS_IN_USE = threading.Lock()


def on_axes(draw: Callable[[Any], Any], ax: Any) -> Any:
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, or None for a new figure; got a {type(ax).__name__}.")
    draw(ax)
    return finish(ax)


def on_new_figure(pictures: Mapping[str, Picture]) -> dict[str, Any]:
    """One picture under another."""
    from matplotlib import pyplot

    long_names = "segments" in pictures or "slices" in pictures
    heights = [picture.height + 0.4 * long_names for picture in pictures.values()]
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
    figure.set_figheight(picture.height + max(below - USUAL_FOOT, 0.2 * (width < WIDTH)))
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
