"""The reference models' jobs, and the noise floor from their fits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError
from whyerr._core.notes import Caveat, Note
from whyerr._core.wording import as_clause
from whyerr._data.encoding import EncodedTable, encode_table
from whyerr._data.rows import as_table, count_rows
from whyerr._engine import Fit, Job, Output, Task, check_model, check_output, one_thread
from whyerr._engine.fit.models import model_name
from whyerr._learners.references import LONG, ROUGH, input_for, panel_for
from whyerr._libraries.adapter import as_array
from whyerr._stats.blend import FEWEST_UNITS_FOR_A_RACE, Blend, blend_for, needed_members
from whyerr._stats.means import Rows
from whyerr._stats.subsamples import FitKey, NestedSubsamples
from whyerr._study.evidence import Design
from whyerr._study.floor import Floor, cross_blend, read_floor
from whyerr._study.plan import SubsampleSource
from whyerr._study.readings import HeldOutPredictions

BUILT_IN, ON_FEATURES, GIVEN = "reference: ", "reference on your features: ", "your reference: "
FIRST = FitKey(0, 0, 0)


class Panel:
    """Built-in references read the encoded table, and again the `features` given for them alone, such as embeddings.

    The user's own references get the table as it came. The `long` members are those of a thorough blend.
    """

    def __init__(
        self, design: Design, subsamples: NestedSubsamples, given: Any, features: Any = None, *, long: bool = False
    ) -> None:
        data, table = design.data, design.features
        self.subsamples, self._classes, self._design = subsamples, data.classes, design
        self.jobs: dict[str, Job] = {}
        self._dropped: set[str] = set()
        output: Output = "value" if data.classes is None else "proba"
        data = replace(data, fit_params=None)
        for prefix, encoded in ((BUILT_IN, table), (ON_FEATURES, _encoded_features(features, data.n_rows))):
            if encoded is not None:
                self.jobs |= self._built_in(prefix, encoded, long)
        source = SubsampleSource(data, subsamples, probed=False)
        for name, model in _named(given).items():
            asked = "label" if output == "proba" and not hasattr(check_model(model), "predict_proba") else output
            check_output(model, asked)
            self.jobs[GIVEN + name] = Job(model, source, asked, data.classes, optional=True)

    def _built_in(self, prefix: str, table: EncodedTable, long: bool) -> dict[str, Job]:
        data, jobs = replace(self._design.data, fit_params=None), {}
        classify = data.classes is not None
        output: Output = "proba" if classify else "value"
        positions = None if data.classes is None else np.arange(len(data.classes))
        sources: dict[bool, SubsampleSource] = {}
        for name, model in panel_for(table, data.y, self._design.metric, classify=classify, long=long).items():
            if model.reads_text not in sources:
                encoded = replace(data, X=input_for(model, table), groups=None, pairwise=False)
                sources[model.reads_text] = SubsampleSource(encoded, self.subsamples, probed=False)
            source = sources[model.reads_text]
            jobs[prefix + name] = Job(model, source, output, positions, optional=True, quiet=True, remembered=True)
        return jobs

    def tasks(self, fold: int) -> list[Task]:
        # The floor compares a blend with the blend on half its rows, so one half a fold is enough.
        keys = [key for key in self.subsamples.keys(fold) if key.side == 0] if fold < self.subsamples.n_folds else []
        return [Task(name, key) for name in self.jobs if name not in self._dropped for key in keys]

    def first_round(self) -> list[Task]:
        """The fits for `race`. There are none unless the first fold has enough test rows to rank the references."""
        units = len(np.unique(self.subsamples.clusters[self.subsamples.test(FIRST)]))
        # The slower references come later in the panel, and should start first.
        names = [name for name in reversed(self.jobs) if name not in self._dropped]
        return [Task(name, FIRST) for name in names] if units >= FEWEST_UNITS_FOR_A_RACE else []

    @one_thread()
    def race(self, fits: Mapping[Task, Fit]) -> None:
        """Drop the built-in references that add next to nothing to the first fold's blend."""
        if names := [task.job for task in self.first_round() if task in fits]:
            held, rows = self._held_out(fits, names, FIRST), self._design.rows
            tested = Rows(rows.y[held.at], rows.weights[held.at], rows.clusters[held.at])
            needed = needed_members(held.predictions, tested, self._design.loss)
            self._dropped |= {name for i, name in enumerate(names) if i not in needed and not name.startswith(GIVEN)}

    @one_thread()
    def floor(self, fits: Mapping[Task, Fit], failures: Mapping[Task, str]) -> tuple[Floor | None, list[Note]]:
        """From the references that never failed, with notes on the user's own that did."""
        failed = {task.job: reason for task, reason in sorted(failures.items(), reverse=True) if task.job in self.jobs}
        notes = [
            Caveat.FAILED_REFERENCE(name.removeprefix(GIVEN), as_clause(reason))
            for name, reason in sorted(failed.items())
            if name.startswith(GIVEN)
        ]
        names = [name for name in self.jobs if name not in failed and name not in self._dropped]
        if not names:
            return None, [*notes, Caveat.NO_FLOOR()]
        keys = sorted(FitKey(*task.sample) for task in fits if task.job == names[0])
        members = {key: self._held_out(fits, names, key) for key in keys}
        families = [name.removeprefix(BUILT_IN).removeprefix(ON_FEATURES) for name in names]
        return read_floor(members, np.isin(families, ROUGH), self._design.rows, self._design.geometry), notes

    def drop_long(self) -> None:
        self._dropped |= {BUILT_IN + family for family in LONG}

    @one_thread()
    def crossed(self, fits: Mapping[Task, Fit]) -> Floats | None:
        """The floor's `crossed` alone, which needs no fits on halves."""
        keys = sorted({FitKey(*task.sample) for task in fits})
        names = [name for name in self.jobs if keys and all(Task(name, key) in fits for key in keys)]
        folds = [self._held_out(fits, names, key) for key in keys if names]
        return cross_blend(folds, self._design.rows, self._design.loss)[2] if names else None

    def built_in_blend(self, fits: Mapping[Task, Fit]) -> tuple[list[str], Blend | None]:
        """The references that need only the table's own columns and ran every fold, and their blend."""
        tasks = [task for task in fits if task.job in self.jobs and task.job.startswith(BUILT_IN)]
        keys = sorted({FitKey(*task.sample) for task in tasks if task.sample[1] == 0})
        names = sorted({task.job for task in tasks if all(Task(task.job, key) in fits for key in keys)})
        if not names:
            return [], None
        held, rows = [self._held_out(fits, names, key) for key in keys], self._design.rows
        at, members = np.concatenate([each.at for each in held]), np.concatenate([each.predictions for each in held], 1)
        return names, blend_for(self._design.loss, members, rows.y[at], rows.weights[at])

    def _held_out(self, fits: Mapping[Task, Fit], names: list[str], key: FitKey) -> HeldOutPredictions:
        predictions = np.stack([self._numbers(fits[Task(name, key)]) for name in names])
        return HeldOutPredictions(self.subsamples.test(key), predictions)

    def _numbers(self, fit: Fit) -> np.ndarray:
        if self._classes is not None and fit.predictions.ndim == 1:
            return np.eye(len(self._classes))[fit.predictions]
        return fit.predictions


def _encoded_features(features: Any, n_rows: int) -> EncodedTable | None:
    if features is None:
        return None
    features = as_table(as_array(features) if hasattr(features, "detach") else features, "reference_features")
    if count_rows(features) != n_rows:
        raise InputError(
            f"X has {n_rows:,} rows but reference_features has {count_rows(features):,}. Give one row for each of X's."
        )
    if (table := encode_table(features)) is None:
        raise InputError("reference_features has no column that can be read. Give numbers, such as embeddings.")
    return table


def _named(references: Any) -> dict[str, Any]:
    if references is None:
        return {}
    if isinstance(references, Mapping):
        return {str(name): model for name, model in references.items()}
    if isinstance(references, str):
        raise InputError(f"references takes models, such as [RandomForestRegressor()], not the text {references!r}.")
    models = references if isinstance(references, list | tuple) else [references]
    return {f"{model_name(check_model(model))} ({i + 1})": model for i, model in enumerate(models)}
