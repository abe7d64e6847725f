"""The rows whose labels are probably wrong."""

import numpy as np

from whyerr._analysis.study.study import Study
from whyerr._core.wording import number, percent
from whyerr._math.causes.labels import wrong_classes, wrong_values
from whyerr._math.measure.floor import Floor
from whyerr._results.diagnosis import Contradiction

MOST_SUSPECTS = 1000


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
        far, distance = wrong_values(y, belief)
        return tuple(
            Contradiction(int(rows[i]), number(y[i], 4), number(belief[i], 4), f"{distance[i]:.1f} typical misses away")
            for i in far[:most]
        )
    chance, labels = belief[np.arange(len(y)), y], classes.tolist()
    return tuple(
        Contradiction(
            int(rows[i]),
            str(labels[y[i]]),
            str(labels[belief[i].argmax()]),
            f"the label had a {percent(chance[i], 1)} chance",
        )
        for i in wrong_classes(y, belief)[:most]
    )
