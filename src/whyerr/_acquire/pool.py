"""The unlabelled rows: whether they are like the labelled ones, what the models say of them, and which to label."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whyerr._acquire import choosing
from whyerr._acquire.results import Sampling
from whyerr._checks import gate
from whyerr._checks.columns import columns_of
from whyerr._core.arrays import Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.notes import Note
from whyerr._core.wording import count, listing, percent, shortened, with_reason
from whyerr._data.encoding import EncodedTable, encode_table, fit_encoder
from whyerr._data.rows import as_table, copy_rows, count_rows, split_origin, take_rows
from whyerr._diagnose.caveats import find_drift
from whyerr._diagnose.inference.assessment import Assessment
from whyerr._engine import Dataset, Job, Key, Output, Split, Task, check_model, one_thread
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.training import weight_params
from whyerr._learners.features import TableFeatures
from whyerr._learners.references import input_for
from whyerr._shift.columns import read_columns
from whyerr._shift.tables import across_tables, stack_tables
from whyerr._study.evidence import Evidence, relative_weights
from whyerr._study.panel import BUILT_IN
from whyerr._study.study import MODEL, Study

# A random part of a large pool is scored: this many rows for each label, within limits.
SCORED_PER_LABEL, FEWEST_SCORED, MOST_SCORED, MOST_CELLS = 10, 5_000, 30_000, 2_000_000
MOST_COMPARED, FEWEST_COMPARED = 5_000, 20
FAR, FAR_TOGETHER = 0.2, 0.35  # distances in total variation: of one column, and the norm of all
UNSTEADY, NEGLIGIBLE, LITTLE_BIAS, MOSTLY_BIAS, CLOSE_FIT = 0.1, 0.005, 0.15, 0.45, 0.45  # shares of the error
MOSTLY_NOISE = 0.6
HALVINGS, LONGEST_REASON = 3, 160
ON_POOL, TOO_SIMPLE = "on the pool", (f"{BUILT_IN}linear", f"{BUILT_IN}pruned tree")


@dataclass(frozen=True, eq=False)
class RowsToLabel:
    """Positions in the pool. `why` is a sentence on the `sampling`."""

    rows: Indices
    sampling: Sampling
    why: str
    weights: Floats | None = None


@dataclass(frozen=True, eq=False)
class PoolSource:
    """Each fit predicts the `pool`. The sample (0, 0) is the whole table, and (k, side) a half of its k-th halving."""

    data: Dataset
    pool: Any
    seed: int

    def split(self, sample: Key) -> Split:
        data, (halving, side) = self.data, sample
        rows = np.arange(data.n_rows) if data.time is None else np.argsort(data.time, kind="stable")
        rows = rows if data.weights is None else rows[data.weights[rows] > 0]
        if halving:
            units = np.arange(data.n_rows) if data.groups is None else data.groups
            sides = np.random.default_rng([self.seed, 21, halving]).permutation(units.max() + 1) % 2
            rows = rows[sides[units[rows]] == side]
        return replace(data.split(rows, rows[:0]), X_test=copy_rows(self.pool))

    def size(self, sample: Key) -> int:
        return self.data.n_rows // (2 if sample[0] else 1)


class Pool:
    """Checks the pool when it is made. `rows` are the positions of those that are scored, in a random order.

    `unlike` names the columns in which the pool differs from the labelled rows, if that matters.
    """

    def __init__(self, pool: Any, X: Any, budget: int, study: Study) -> None:
        self._study, self._budget, design = study, budget, study.design
        self._rng, self._n_old = np.random.default_rng([design.seed, 20]), design.data.n_rows
        pool, self.origin = split_origin(pool)
        size = count_rows(pool := as_table(pool, "pool"))
        if design.data.pairwise:
            raise InputError(
                "A pool needs features, not a precomputed kernel. Give the model those, or leave pool out."
            )
        if budget > size:
            raise InputError(
                f"The budget of {count(budget, 'label')} is larger than the pool, which has {count(size, 'row')}. "
                "Lower the budget or give a larger pool. Without a pool, acquire still forecasts the gain."
            )
        most = min(max(SCORED_PER_LABEL * budget, FEWEST_SCORED), MOST_SCORED, MOST_CELLS // (design.n_classes or 1))
        self.rows = self._rng.choice(size, min(max(most, 4 * budget), size), replace=False)
        try:
            self._stacked = stack_tables(design.data.X, take_rows(pool, self.rows), told := list[Note](), "pool")
        except InputError as error:
            raise InputError(f"The pool is a new table, and must match the old one that has labels. {error}") from error
        self.notes: list[Note | str] = [*told]
        encoder = fit_encoder(as_table(split_origin(X)[0])) if design.features else None
        self._table = encoder.transform(self._stacked).only(design.read) if encoder else None
        self._fresh = self._without_copies()
        with one_thread():
            self.unlike = self._unlike(design.features) if design.features else []

    def select(self, evidence: Evidence, assessment: Assessment) -> RowsToLabel:
        budget, shares, n_classes = self._budget, assessment.shares(evidence.confidence), evidence.n_classes
        bias, variance = shares["bias"].value, shares["variance"].value
        if budget >= len(self._fresh):
            return self._at_random("the budget covers the whole pool")
        if self.unlike or (evidence.metric.splits and find_drift(evidence)):
            return self._at_random("the next test must stand for rows like the pool's")
        if evidence.floor is None or self._table is None:
            return self._at_random("the reference models cannot read this table, and picking rests on them")
        if assessment.variance_share is None:
            return self._at_random("this score does not show whether the model is biased, and picking would then harm")
        # A model that fits its own rows closely learns each new one where it lies. Others trade one place for another,
        # which is harmless if little is missed, or if all that counts is a boundary that the model can follow.
        picks = variance >= UNSTEADY and assessment.record.rungs[0].train_error < CLOSE_FIT
        if n_classes and (evidence.metric.output != "proba" or evidence.metric.by_rank):
            picks |= bias < (LITTLE_BIAS if evidence.traits.of_trees else MOSTLY_BIAS)
        steady = "picked rows would add to the bias of a model this stiff"
        weighs = (
            not n_classes and evidence.data.y.ndim == 1 and evidence.data.weights is None and variance >= NEGLIGIBLE
        )
        if not picks and not (weighs and _takes_weights(self._study.engine.model(MODEL))):
            return self._at_random(steady)
        if self._study.seconds_left == 0:
            return self._at_random("max_seconds left no time to score the pool")
        blend, members, by_model, halves = self._predictions(evidence, self._table)
        if blend is None or (not picks and (by_model is None or halves is None)):
            return self._at_random("the models could not score the pool")
        with one_thread():
            if picks:
                overlap = bool(n_classes) and 1 - bias - variance >= MOSTLY_NOISE
                return self._picked(evidence, self._table, blend, members, by_model, halves, overlap)
        noise = np.nanmean((evidence.rows.y - evidence.floor.crossed) ** 2)
        chances = choosing.inclusion_chances(np.sqrt(halves.var(axis=0) * ((blend - by_model) ** 2 + noise)), budget)
        drawn = choosing.draw(chances, by_model, blend - by_model, self._rng)
        why = (
            f"The rows listed were drawn with weights, because {steady}. Refit with those, and 1 for each old row. "
            + self._next_time("sample_weight")
        )
        return RowsToLabel(self.rows[self._fresh[drawn]], "weighted", why, chances.mean() / chances[drawn])

    def _picked(
        self,
        evidence: Evidence,
        table: EncodedTable,
        blend: Floats,
        members: Floats,
        by_model: Any,
        halves: Any,
        overlap: bool,
    ) -> RowsToLabel:
        if evidence.n_classes:
            belief, metric = blend if by_model is None else (blend + by_model) / 2, evidence.metric
            gains = metric.gains(belief, np.ones(len(belief))) if metric.splits else None
            scores = choosing.closeness(belief if gains is None else belief @ gains)
        else:
            scores = choosing.doubt(blend, [members] if by_model is None else [members, by_model[None]], halves)
        best, values = choosing.candidates(scores, self._budget, overlap=overlap), table.values
        encoder = TableFeatures(table.categorical, random_state=evidence.seed)
        sample = encoder.fit_transform(values[self._n_old + self._fresh[: choosing.MOST_FITTED]])
        factors = choosing.relevance(sample, blend, evidence.seed)
        used = factors > 0 if factors.any() else slice(1)
        places = encoder.transform(values[self._n_old + self._fresh[best]])[:, used] * factors[used]
        weights = np.ones(len(best)) if evidence.n_classes else scores[best] + 1e-9
        picked = best[choosing.spread_over(places, weights, self._budget, self._rng)]
        why = (
            "The rows listed were picked where the models are in most doubt. That should beat random rows, by an "
            "amount that cannot be forecast. They are harder than most, so they must not test the model. "
            + self._next_time("chosen")
        )
        return RowsToLabel(self.rows[self._fresh[picked]], "picked", why)

    def _next_time(self, keyword: str) -> str:
        if self.origin.rows is None:
            return f"Give them as {keyword}= next time."
        return "Add the file that --rows writes to your table with all its columns, and the commands will see to that."

    def _at_random(self, reason: str) -> RowsToLabel:
        why = f"The rows listed were drawn at random, because {reason}."
        return RowsToLabel(self.rows[self._fresh[: self._budget]], "random", why)

    def _predictions(self, evidence: Evidence, table: EncodedTable) -> tuple[Any, Any, Any, Any]:
        """For the fresh rows: the blend's, its flexible members', the model's, and those of its fits on halves."""
        study, data, old, new = self._study, evidence.data, np.arange(self._n_old), self._n_old + self._fresh
        assert study.panel is not None

        def source(stacked: Any, **changes: Any) -> PoolSource:
            labelled = replace(data, X=take_rows(stacked, old), **changes)
            return PoolSource(labelled, take_rows(stacked, new), evidence.seed)

        names, blend = study.panel.built_in_blend(study.fits)
        model, jobs, sources = study.engine.model(MODEL), {}, dict[bool, PoolSource]()
        for name in names:
            job = study.panel.jobs[name]
            if job.model.reads_text not in sources:
                sources[job.model.reads_text] = source(input_for(job.model, table), groups=None, fit_params=None)
            jobs[f"{name} {ON_POOL}"] = replace(job, source=sources[job.model.reads_text], remembered=False)
        wanted = [Task(name, (0, 0)) for name in jobs]
        output: Output = "value" if data.classes is None else "proba" if hasattr(model, "predict_proba") else "label"
        jobs[ON_POOL] = Job(model, source(self._stacked), output, data.classes, optional=True, quiet=True)
        whole = Task(ON_POOL, (0, 0))
        halves = [Task(ON_POOL, (k + 1, side)) for k in range(HALVINGS) for side in (0, 1)]
        halves = halves if output == "value" else []
        study.engine.add(jobs)
        fits = study.engine.run([whole, *wanted, *halves])
        said = {task: fit.predictions for task, fit in fits.items() if np.isfinite(fit.predictions).all()}
        if whole in study.engine.failures:
            failed = "The model fails on rows of the pool. Mend it or them, since it will be refitted on them."
            self.notes.append(with_reason(failed, shortened(study.engine.failures[whole], LONGEST_REASON)))
        if blend is None or not all(task in said for task in wanted):
            return None, None, None, None
        members, by_model = np.stack([said[task] for task in wanted]), said.get(whole)
        flexible = ~np.isin(names, TOO_SIMPLE)
        if by_model is not None and output == "label":  # A bare label says little of how sure the model is.
            by_model = (np.eye(evidence.n_classes)[by_model] + 3 * blend(members)) / 4
        refits = [said[task] for task in halves if task in said]
        members, belief = members[flexible] if flexible.any() else members, blend(members)
        return belief, members, by_model, np.stack(refits) if len(refits) > 1 else None

    def _without_copies(self) -> Indices:
        """Positions in `rows`. Where labelled rows hardly ever repeat, a copy of one is that same row again."""
        every, table = np.arange(len(self.rows)), self._table
        if table is None or sparse.issparse(table.values):
            return every
        copied = pd.util.hash_pandas_object(table.to_frame(), index=False).duplicated().to_numpy()
        fresh = every[~copied[self._n_old :]]
        if copied[: self._n_old].mean() > NEGLIGIBLE or len(fresh) == len(every):
            return every
        if len(fresh) < self._budget:
            if len(fresh) <= len(every) // 2:
                raise InputError(
                    f"Only {count(len(fresh), 'row')} of the pool are no copies of others or of labelled rows, and "
                    f"the budget is {self._budget:,}. Give unlabelled rows as the pool, or lower the budget."
                )
            return every
        if len(fresh) < 0.98 * len(every):
            share = percent(1 - len(fresh) / len(every))
            self.notes.append(f"{share} of the pool repeats labelled rows or its own, and was passed over.")
        return fresh

    def _unlike(self, features: EncodedTable) -> list[str]:
        """Ids and times always differ. Rows that were picked are no sample of anything."""
        design, new = self._study.design, self._n_old + self._fresh[:MOST_COMPARED]
        old = self._rng.permutation(np.flatnonzero(design.data.testable))[:MOST_COMPARED]
        # Topics or components that were fitted to the old rows alone would tell them from any others.
        if len(new) < FEWEST_COMPARED or (both := encode_table(take_rows(self._stacked, np.r_[old, new]))) is None:
            return []
        groups, columns = () if design.data.groups is None else design.data.groups, columns_of(None, features, {}, None)
        ignored = {each.name for each in columns if gate.is_row_id(each) or np.array_equal(each.codes, groups)}
        compared = set(features.sources) - ignored - {design.time_column, *design.found_subjects}
        weights, units = relative_weights(design.data)[old], design.clusters_of(old)
        is_new = np.arange(len(old) + len(new)) >= len(old)
        data = Dataset(X=None, y=np.zeros(len(is_new)), weights=np.r_[weights / weights.mean(), np.ones(len(new))])
        units = np.r_[units, units.max() + 1 + np.arange(len(new))]
        table = both.only(np.isin(both.sources, [*compared]))
        stacked = across_tables(data, design.metric, len(old), units, 2, design.seed, table=table)
        moved = sorted(
            (each for each in read_columns(stacked, is_new)[0] if each.moved), key=lambda each: -each.distance
        )
        distances = [each.distance for each in moved]
        matters = max(distances, default=0) >= FAR or np.linalg.norm(distances) >= FAR_TOGETHER
        return list(dict.fromkeys(each.name for each in moved)) if matters else []

    @property
    def precautions(self) -> tuple[str, ...]:
        if not self.unlike:
            return ()
        return (
            f"The pool is unlike the labelled rows, most of all in {listing([*map(repr, self.unlike[:3])])}. If the "
            "model will meet rows like the pool's, label the random ones listed here and run shift on them. If not, "
            "check the pool's units and spelling, or keep only its rows that are like the labelled ones.",
        )


def _takes_weights(model: Any) -> bool:
    try:
        return bool(weight_params(unfitted(check_model(model)), np.ones(1)))
    except InputError:
        return False
