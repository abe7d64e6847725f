"""The rows whose labels the reference models most firmly contradict."""

import numpy as np

from whyerr._analysis.study.study import Study
from whyerr._core.wording import number, percent
from whyerr._math.measure.floor import Floor
from whyerr._results.diagnosis import Contradiction

MOST_SUSPECTS = 1000
UNLIKELY = 0.25  # of the probability of the likeliest class
FAR = 3.0  # robust standard deviations
_MEDIAN_OF_ABSOLUTE_NORMAL = 0.6745


def find_contradictions(study: Study, floor: Floor | None) -> tuple[Contradiction, ...]:
    """Each row is judged by a blend of models that never saw it. A suspect is a row to check, not a proven mistake."""
    if floor is None or study.rows.y.ndim > 1:
        return ()
    judged = np.flatnonzero(~np.isnan(floor.losses))
    y, belief, rows, classes = (
        study.rows.y[judged],
        floor.belief[judged],
        study.subsamples.scored[judged],
        study.data.classes,
    )
    most = min(max(len(judged) // 5, 20), MOST_SUSPECTS)
    if classes is None:
        spread = np.median(np.abs(y - belief)) / _MEDIAN_OF_ABSOLUTE_NORMAL
        distance = np.abs(y - belief) / max(spread, 1e-3 * np.std(y), np.finfo(float).tiny)
        return tuple(
            Contradiction(int(rows[i]), number(y[i], 4), number(belief[i], 4), f"{distance[i]:.1f} typical misses away")
            for i in np.argsort(-distance, kind="stable")[:most]
            if distance[i] > FAR
        )
    chance, labels = belief[np.arange(len(y)), y], classes.tolist()
    odds = chance / belief.max(axis=1)
    return tuple(
        Contradiction(
            int(rows[i]),
            str(labels[y[i]]),
            str(labels[belief[i].argmax()]),
            f"the label had a {percent(chance[i], 1)} chance",
        )
        for i in np.argsort(odds, kind="stable")[:most]
        if odds[i] < UNLIKELY
    )
