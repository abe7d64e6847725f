"""A capacity in words."""

import math

from whyerr._core.wording import count, number
from whyerr._render.summary import Sentences, Summary, Table
from whyerr._results.capacity import Capacity

USEFUL_GAP = 0.05
DELTA = 0.05


def occam_gap(result: Capacity, n_rows: float) -> float:
    """Hoeffding's one-sided gap with the description length as ln K: the worst case over training errors."""
    return math.sqrt((result.description_length - math.log(DELTA)) / (2 * n_rows))


def rows_for_useful_gap(result: Capacity) -> int:
    return math.ceil((occam_gap(result, 1) / USEFUL_GAP) ** 2)


def summarise(result: Capacity) -> Summary:
    exact = result.vc_low == result.vc_high
    dimension = f"{result.vc_low:,}" if exact else f"between {result.vc_low:,} and {result.vc_high:,}"
    size = [("trees", result.n_trees), ("splits", result.n_splits)]
    if result.family == "linear":
        size = [("parameters", result.n_parameters)]
    rows = (
        *((name, f"{value:,}") for name, value in size),
        ("ln K", f"at most {number(result.log_hypotheses)}"),
        ("description length", f"{number(result.description_length)} nats"),
        ("VC dimension", dimension),
    )
    meaning = (
        f"By Occam's bound, {count(rows_for_useful_gap(result), 'training row')} put the error rate within "
        f"{USEFUL_GAP} of the training error, with 95% confidence. A low training error needs fewer.",
        "certify(..., trained_on=True) gives the bound for your rows. Held-out rows almost always give a tighter one.",
    )
    return Summary(
        f"Capacity: {result.family}, {count(result.n_features, 'feature')}",
        f"ln K is at most {number(result.log_hypotheses)}, and the VC dimension is {dimension}.",
        (Table("Models of this size", ("", ""), rows), Sentences("What it means", meaning)),
    )
