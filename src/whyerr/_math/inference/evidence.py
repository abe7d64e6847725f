"""What the posterior is given."""

from dataclasses import dataclass

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._math.measure.floor import Floor
from whyerr._math.measure.readings import Rung
from whyerr._math.stats.rows import Rows

N_DRAWS = 4000


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of one model. Errors are in the loss's units.

    `rungs` leaves out those past a break, and `shares` is None if that leaves only the training fold. `ceiling` is the
    error of the best constant. `believed` is `floor.believed_excess`. `erratic` is extra doubt, in logs, for each
    octave ahead.
    """

    rungs: list[Rung]
    rows: Rows
    rate: bool
    shares: Floats | None
    ceiling: float = np.inf
    train_error: float = np.inf
    features_per_row: float = 0.0
    floor: Floor | None = None
    believed: Floats | None = None
    known_noise: float | None = None
    erratic: float = 0.0
