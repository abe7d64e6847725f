"""The user's model on the same folds of a changed table."""

from typing import Any

import numpy as np

from whyerr._engine import Dataset, Task
from whyerr._stats.subsamples import FitKey
from whyerr._study.evidence import Evidence, Predictions
from whyerr._study.readings import HeldOutPredictions
from whyerr._study.study import Study

ENOUGH_TESTED = 5_000


def refit(study: Study, evidence: Evidence, model: Any, data: Dataset) -> Predictions | None:
    """On the first training folds that test each row once, or enough rows. None if a fit fails."""
    name, keys, tested = study.unused_name("purchase"), list[FitKey](), np.zeros(len(evidence.rows.y), bool)
    for key in sorted(key for key in evidence.held if key.rung == 0):
        if tested.sum() < ENOUGH_TESTED and not tested[at := evidence.held[key].at].all():
            keys.append(key)
            tested[at] = True
    study.add_rival(name, model, takes_fit_params=True, data=data, probed=False)
    fits = study.fit(Task(name, key) for key in keys)
    if len(fits) < len(keys):
        return None
    return {key: HeldOutPredictions(evidence.held[key].at, fits[Task(name, key)].predictions) for key in keys}
