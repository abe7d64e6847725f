"""What a model's size costs, in training rows."""

from typing import Any

import numpy as np

from whyerr._render.palette import COLOURS
from whyerr._render.pictures import Picture, one_picture
from whyerr._render.summaries.capacity import DELTA, USEFUL_GAP, occam_gap, rows_for_useful_gap
from whyerr._results.capacity import Capacity


def plot(result: Capacity, ax: Any) -> Any:
    needed = rows_for_useful_gap(result)
    sizes = np.geomspace(10, 30.0 * needed, 200)
    ax.plot(
        sizes, [occam_gap(result, n) for n in sizes], color=COLOURS["train_error"], label="on training rows (Occam)"
    )
    ax.plot(sizes, np.sqrt(-np.log(DELTA) / (2 * sizes)), color=COLOURS["error"], label="on held-out rows (Hoeffding)")
    ax.plot(needed, USEFUL_GAP, "o", color=COLOURS["target"], label=f"{USEFUL_GAP} at {needed:,} training rows")
    ax.set(
        xscale="log", yscale="log", ylim=(1e-4, 1), xlabel="rows", ylabel="true error rate above the observed, at most"
    )
    ax.set_title("What the model's size costs, at 95% confidence")
    ax.legend()
    return ax


def pictures(result: Capacity, headline: str) -> dict[str, Picture]:
    caption = "How far the true error rate can exceed the observed one, by the number of rows."
    return one_picture(result, headline, caption)
