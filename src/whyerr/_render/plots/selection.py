"""Every candidate's score, beside what the winner can be expected to do."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from whyerr._core.wording import printable
from whyerr._render.palette import COLOURS
from whyerr._render.pictures import Picture, one_picture
from whyerr._results.selection import Selection


def plot(result: Selection, ax: Any) -> Any:
    corrected = result.corrected
    scores = np.array(result.scores, dtype=float)
    order = np.argsort(-scores if result.greater_is_better else scores, kind="stable")
    ranks, tied = np.arange(1, len(order) + 1), np.isin(order, result.tied)
    label = f"corrected, with {result.confidence * 100:g}% interval"
    ax.axhspan(corrected.low, corrected.high, color=COLOURS["train_error"], alpha=0.15, linewidth=0)
    ax.axhline(corrected.value, color=COLOURS["train_error"], label=label)
    for chosen, fill, name in ((tied, "full", "cannot be told from the winner"), (~tied, "none", "worse")):
        if np.any(chosen & (ranks > 1)):
            style = {"markersize": 4, "color": COLOURS["error"], "fillstyle": fill, "markeredgewidth": 0.7}
            ax.plot(ranks[chosen], scores[order][chosen], "o", label=name, **style)
    if result.fold_optimism is not None:
        sound = result.naive - result.fold_optimism
        ax.plot(1, sound, "D", color=COLOURS["target"], fillstyle="none", label="the winner on sound folds")
    ax.plot(1, result.naive, "D", color=COLOURS["target"], label="the winner's own score")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="candidates, best first", title="How much of the winning score is luck")
    ax.set_ylabel(printable(result.metric), parse_math=False)
    ax.legend()
    return ax


def pictures(result: Selection, headline: str) -> dict[str, Picture]:
    caption = "The best of many scores is partly luck. The band shows what to expect of the winner on new rows."
    return one_picture(result, headline, caption)
