"""The columns behind drift within one table."""

import numpy as np

from whyerr._analysis.shift.shift import Comparison, NewRows
from whyerr._analysis.study.options import Options
from whyerr._analysis.study.study import Study
from whyerr._core.errors import FitError, InputError
from whyerr._core.private import joined
from whyerr._engine import take_rows
from whyerr._models.builtin import builtin_model

MOST_ROWS = 10_000
MOST_NAMED = 3


def drift_notes(study: Study) -> list[str]:
    """A note on what differs between the earlier and the later half of a study that has `time`, if anything does.

    A small booster, fitted on the earlier half, stands in for the user's model. That model's own held-out losses would
    hide every change that its fits had caught up with, or that came before the first tested row.
    """
    data, table, seed = study.data, study.features, study.options.random_state
    if data.time is None or table is None or data.y.ndim > 1:
        return []
    order = np.argsort(data.time, kind="stable")[:: data.n_rows // MOST_ROWS + 1]
    classify, y = data.classes is not None, data.y if data.classes is None else data.classes[data.y]
    model = builtin_model("boosting", classify=classify, categorical=table.categorical, settings={"max_iter": 40})
    old, new = (
        NewRows(table.values[at], y[at], sample_weight=None if data.weights is None else data.weights[at])
        for at in np.array_split(order, 2)
    )
    options = Options(
        loss="brier" if classify else "squared",
        groups=False,
        time=False,
        sample_weight=old.sample_weight,
        effort="quick",
        random_state=seed,
        n_jobs=1,
        progress=False,
    )
    try:
        comparison = Comparison(model, old.X, old.y, new, options, held_out=False, as_read=take_rows(data.X, order))
        found = comparison.run(with_cures=False)
    except (InputError, FitError):  # Such as a class that only the later half has. The drift is reported regardless.
        return []
    said = [joined(f"{each.name!r}: ", each.description, ".") for each in found.columns[:MOST_NAMED]]
    said += [each.description for each in found.accidents[:MOST_NAMED]]
    opening = "What drifted, from the earlier half of the rows (old) to the later (new):"
    return [joined(opening, *said, "For more, give both periods to shift.", by=" ")] if said else []
