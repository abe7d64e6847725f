"""An extrapolation in words."""

from whyerr._core.wording import count, more_rows
from whyerr._render.summaries.forecast import forecast_table
from whyerr._render.summary import Summary
from whyerr._results.extrapolation import Extrapolation


def summarise(result: Extrapolation) -> Summary:
    runs, n = count(sum(point.n_runs for point in result.curve), "run"), result.n_rows
    title = f"Extrapolation from {runs} on {result.curve[0].n_rows:,} to {count(n, 'row')}"
    name = (
        f"{result.run.target if result.run and result.run.target else 'error'}, {result.confidence * 100:g}% interval"
    )
    return Summary(title, more_rows(result.gain(2 * n), result.gain(4 * n)), (forecast_table(result, name),))
