"""One model's fits on nested subsamples, sorted into held-out and training predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from whyerr._core.arrays import Array
from whyerr._core.wording import count
from whyerr._engine import Fit
from whyerr._learners.families import Traits
from whyerr._stats.subsamples import FitKey, NestedSubsamples
from whyerr._study.readings import HeldOutPredictions


@dataclass(frozen=True, eq=False)
class Trial:
    """`held` has positions among the scored rows; `trained` has rows of the table. `sizes` has one entry a rung."""

    held: dict[FitKey, HeldOutPredictions]
    trained: dict[FitKey, HeldOutPredictions]
    sizes: list[float]
    fit_seconds: float
    notes: tuple[str, ...] = ()
    traits: Traits = field(default_factory=Traits)

    def on_rung(self, rung: int, *, trained: bool = False) -> list[HeldOutPredictions]:
        fits = self.trained if trained else self.held
        return [fits[key] for key in sorted(fits) if key.rung == rung and key.side < 2]

    def only(self, chosen: Array) -> "Trial":
        """Restricted to a mask of the scored rows."""
        held = {key: own.only(chosen) for key, own in self.held.items()}
        return replace(self, held=held, notes=())


def read_trial(
    fits: Mapping[FitKey, Fit], failures: Mapping[FitKey, str], subsamples: NestedSubsamples, stage: int | None = None
) -> Trial:
    """A rung with a failed fit is left out whole, with those below it, because failures are not random."""
    n_rungs = min([key.rung for key in failures] + [max(key.rung for key in fits) + 1])
    held, trained, sizes = {}, {}, {}
    for key in sorted(key for key in fits if key.rung < n_rungs):
        predictions = fits[key].predictions if stage is None else fits[key].predictions[stage]
        train, test = subsamples.train(key), subsamples.test(key)
        held[key] = HeldOutPredictions(test, predictions[: len(test)])
        trained[key] = HeldOutPredictions(subsamples.probe(key, train), predictions[len(test) :])
        sizes[key] = len(train)
    notes = []
    if failures:
        first = min(failures, key=lambda key: (key.rung, key))
        rows = count(len(subsamples.train(first)), "row")
        reason = failures[first].strip().rstrip(".")
        notes.append(f"Samples of {rows} or fewer are left out, because the model failed on one. {reason}.")
    return Trial(
        held,
        trained,
        [float(np.mean([size for key, size in sizes.items() if key.rung == rung])) for rung in range(n_rungs)],
        float(np.mean([fit.seconds for key, fit in fits.items() if key.rung == 0])),
        tuple(notes),
    )
