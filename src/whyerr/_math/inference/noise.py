"""The noise's share of the error: the blend's loss, less what the blend has yet to learn.

What it has yet to learn is read from its last doubling of rows: how far its predictions moved and its loss fell. Only
the upper end of the result rests on evidence, so the lower end widens while the blend is still learning.
"""

from dataclasses import replace

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._math.inference.error import owed_to_chance
from whyerr._math.inference.regression import N_DRAWS, Constants, Terms, within
from whyerr._math.measure.record import FloorRecord, Record


def surprise(floor: FloorRecord) -> float:
    """How much more the blend beats the model by than it would if it were the truth, as far as chance explains that.

    Labels add noise to the difference between two good models. The blend's own account of it needs no labels.
    """
    return within(1 - floor.error - floor.believed_excess, -0.5, 0.5) * owed_to_chance(floor.error_sd)


def noise_terms(record: Record, variance: float) -> Terms:
    """The noise cannot exceed the blend's loss, nor what the variance term's share leaves. Needs a floor."""
    assert record.floor is not None
    floor = record.floor
    blend, sd = within(floor.error, 0, 3), within(floor.error_sd, 0, 1)
    move, crowding = within(floor.move, 0, 1, missing=0.1), within(record.features_per_row, 0, 1)
    slow = np.sqrt(move) * floor.rough_weight
    centre = {
        "move": move,
        "slow move": slow,
        "surprise": surprise(floor),
        "surprise × rough": surprise(floor) * floor.rough_weight,
        "crowding × votes": crowding * (record.average == "vote"),
        "move × ranks": move * (record.average == "rank"),
    }

    def spread(_: float) -> dict[str, float]:
        most = min(blend, 1)
        return {
            "least": most,
            "blend's sd": sd * most,
            "root of move": np.sqrt(move) * most,
            "move": move * most,
            "move × faint signal": np.sqrt(move) * most * within(blend / (record.baseline + 1e-9), 0, 1),
            "slow move": slow * most,
            "fall": within(floor.fall, 0, 1) * most,
            "crowding": crowding * most,
        }

    # A score rests on the rare class, of which the blend has seen few rows, so it has constants of its own.
    name = "noise of scores" if record.average in ("rank", "decision") else "noise"
    return Terms(name, blend, min(blend, 1 - max(variance, 0)), centre, spread, in_logs=False)


def blend_excess(record: Record, constants: Constants) -> Floats:
    """Quantiles of the share of the blend's own loss that is not noise, leaving its sampling error aside."""
    if record.floor is None:
        return np.zeros(N_DRAWS)
    alone = replace(record, floor=replace(record.floor, error=1.0, error_sd=0.0))
    return np.clip(1 - noise_terms(alone, 0.0).predict(constants).quantiles(), 0, 1)
