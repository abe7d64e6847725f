"""One model's fits on a ladder, sorted into held-out and training predictions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from whyerr._core.arrays import Array
from whyerr._core.wording import count
from whyerr._engine import Fit, Key
from whyerr._math.design.subsamples import NestedSubsamples
from whyerr._math.measure.readings import HeldOutPredictions


@dataclass(frozen=True, eq=False)
class Trial:
    """`held` has positions among the scored rows; `trained` has rows of the table. `sizes` has one entry a rung."""

    held: dict[Key, HeldOutPredictions]
    trained: dict[Key, HeldOutPredictions]
    sizes: list[float]
    pool_seconds: float
    notes: tuple[str, ...] = ()

    def on_rung(self, rung: int, *, trained: bool = False) -> list[HeldOutPredictions]:
        fits = self.trained if trained else self.held
        return [fits[key] for key in sorted(fits) if key[1] == rung and key[2] < 2]

    def only(self, chosen: Array) -> "Trial":
        """Restricted to a mask of the scored rows."""
        held = {key: own.only(chosen) for key, own in self.held.items()}
        return Trial(held, self.trained, self.sizes, self.pool_seconds)


def read_trial(
    fits: Mapping[Key, Fit], failures: Mapping[Key, str], ladder: NestedSubsamples, stage: int | None = None
) -> Trial:
    """A rung with a failed fit is left out whole, with those below it, because failures are not random."""
    n_rungs = min([key[1] for key in failures] + [max(key[1] for key in fits) + 1])
    held, trained, sizes = {}, {}, {}
    for key in sorted(key for key in fits if key[1] < n_rungs):
        predictions = fits[key].predictions if stage is None else fits[key].predictions[stage]
        train, test = ladder.train(key), ladder.test(key)
        held[key] = HeldOutPredictions(test, predictions[: len(test)])
        trained[key] = HeldOutPredictions(ladder.probe(key, train), predictions[len(test) :])
        sizes[key] = len(train)
    notes = []
    if failures:
        first = min(failures, key=lambda key: (key[1], key))
        rows = count(len(ladder.train(first)), "row")
        reason = failures[first].strip().rstrip(".")
        notes.append(f"Samples of {rows} or fewer are left out, because the model failed on one. {reason}.")
    return Trial(
        held,
        trained,
        [float(np.mean([size for key, size in sizes.items() if key[1] == rung])) for rung in range(n_rungs)],
        float(np.mean([fit.seconds for key, fit in fits.items() if key[1] == 0])),
        tuple(notes),
    )
