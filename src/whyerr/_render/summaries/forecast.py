"""The table of what more rows would buy, which a diagnosis and an extrapolation share."""

import math
from collections.abc import Callable

from whyerr._core.estimate import Estimate
from whyerr._core.wording import percent_with_span, score_with_span, with_span
from whyerr._render.summary import Table
from whyerr._results.forecasting import Forecasting
from whyerr._results.score import Score


def forecast_table(
    result: Forecasting,
    error_name: str,
    *beside: tuple[str, Estimate | None],
    with_root: bool = False,
    score: Score | None = None,
) -> Table:
    """`beside` names other errors to compare with. The root of a squared error is in the target's units."""
    n = result.n_rows
    lines = [(f"now, {n:,} rows", result.error, "")]
    for word, times in (("twice the rows", 2), ("four times", 4)):
        gain = percent_with_span(result.gain(times * n)) if result.error.value else ""
        lines.append((f"{word}, {times * n:,}", result.forecast(times * n), gain))
    lines += [(name, error, "") for name, error in beside if error is not None]
    columns: dict[str, Callable[[Estimate], str]] = {error_name: with_span}
    if with_root:
        columns["its root"] = _root
    if score is not None:
        columns = {score.name: lambda error: score_with_span(score.of(error), score.of(result.error)), **columns}
    rows = tuple((name, *(show(error) for show in columns.values()), gain) for name, error, gain in lines)
    return Table("The error, and what more rows would buy", ("", *columns, "gain"), rows)


def _root(error: Estimate) -> str:
    return with_span(Estimate(*(math.sqrt(max(end, 0)) for end in (error.value, error.low, error.high))))
