"""The corrections that a log supports, and the one to hand over.

fixable = 1 − error(corrected predictions) / error(predictions)
"""

from dataclasses import dataclass, replace
from typing import Any

from whyerr._changes.corrections import Calibration, Clip, applicable, corrected_by
from whyerr._core.errors import UndefinedScore
from whyerr._core.estimate import Estimate
from whyerr._core.notes import Note
from whyerr._data.encoding import EncodedTable, FrameEncoder
from whyerr._diagnose.actions import is_gamed
from whyerr._diagnose.causes.held_out import FEWEST_ROWS, tells_time
from whyerr._diagnose.review.corrector import MOST_CLASSES_SHOWN, Corrector
from whyerr._diagnose.review.members import Plan, fitted, held_out, plan_of, residual_jobs, target_jobs
from whyerr._diagnose.review.trials import Fix, LogTrials
from whyerr._engine import Engine, one_thread
from whyerr._learners.scorers import Replay
from whyerr._study.log import Log

MOST_ROWS, MOST_CELLS = 80_000, 4_000_000  # Cells are rows × classes.
LIKELY, LEAST_GAIN = 0.5, 0.005  # in standard errors and of the error, for a correction to be made at all
FAMILIES = ("linear", "kernel", "extra trees", "boosted trees")  # of the residuals; the later ones are slower
WORTH_MEMBERS = 0.01  # of the error, beyond a simple correction
WILD = 0.1  # of the error, which clipping must remove to come before the members


@dataclass(frozen=True, eq=False)
class Fixes:
    """Those `tested` on `n_rows` rows, and the one `chosen`, if any is likely to help."""

    fixable: Estimate | None = None
    corrector: Corrector | None = None
    tested: tuple[Fix, ...] = ()
    chosen: Fix | None = None
    n_fits: int = 0
    n_rows: int = 0
    notes: tuple[Note | str, ...] = ()


def untested(log: Log, reason: str) -> Fixes:
    return Fixes(corrector=Corrector(log.forms[0]), notes=(f"No correction was tested: {reason}.",))


def find_fixes(log: Log) -> Fixes:
    if log.of_losses:
        return Fixes()
    if log.design.data.y.ndim > 1:
        return Fixes(notes=("A corrector takes one target. To get one, give one column of y at a time.",))
    if is_gamed(log.design):
        return untested(log, "a useless one would win")
    log = log.at_most(min(MOST_ROWS, MOST_CELLS // max(log.design.n_classes, 1)))
    plan = plan_of(log.design, log.options)
    if len(log.design.rows.y) < FEWEST_ROWS or not plan.trials:
        return untested(log, f"that takes {FEWEST_ROWS} rows, and in time order some that come early enough")
    try:
        return _tested(log, plan)
    except UndefinedScore:
        return untested(log, "too few rows of some class could be held out")


def _tested(log: Log, plan: Plan) -> Fixes:
    design, form, trials, features = log.design, log.forms[0], LogTrials(log, plan.trials), _features(log)
    stand_in = Replay({"predict_proba": trials.belief} if form.kind == "proba" else {}, None)
    kinds, base = [*applicable(design, stand_in)], Corrector(form)
    if design.metric.output == "label" and design.n_classes > 2 and form.kind == "proba":
        kinds.append(Calibration)
    if Clip in kinds and (clip := trials.simple(Clip, stand_in)).gain.value >= WILD:
        base = clip.corrector
    n_families = 2 if features is None or design.n_classes > MOST_CLASSES_SHOWN else 3 if design.n_classes > 2 else 4
    jobs, tables = (target_jobs(design, plan.splits, features), [features]) if features else ({}, [])
    jobs |= residual_jobs(design, plan.splits, tables, corrected_by(base._steps, trials.belief), FAMILIES[:n_families])
    with Engine(jobs, seed=design.seed, schedule=log.options.schedule) as engine:
        seconds = log.options.max_seconds and log.options.max_seconds / 2
        outputs = held_out(engine, plan.splits, list(jobs), design.data.n_rows, seconds)
    if not (trials := trials.within(outputs)).splits:
        return untested(log, "max_seconds allowed too few folds")
    with one_thread():
        simple, joined = [trials.simple(kind, stand_in) for kind in kinds], trials.joined(base, outputs)
        best, members = _best(simple, joined), {}
        if best is joined and joined.corrector._mix:
            members = {name: fitted(design, name, jobs[name]) for name in joined.corrector._mix.names}
            reads: Any = {"_encoder": _encoder(log, features), "_features": features.names} if features else {}
            corrector = replace(joined.corrector, _members=members, **reads if members else {})
            best = joined = replace(joined, corrector=corrector, gain=trials.forecast(joined))
    complete = len(trials.splits) == len(plan.trials)
    cut = () if complete else ("max_seconds allowed only some of the corrector's folds, so its interval is wider.",)
    return Fixes(
        fixable=best.gain if best else Estimate(0, 0, max(0, *(each.gain.high for each in (*simple, joined)))),
        corrector=best.corrector if best else Corrector(form),
        tested=(*simple, *([joined] if best is joined else ())),
        chosen=best,
        n_fits=engine.n_fits + len(members),
        n_rows=len(design.rows.y),
        notes=(*engine.notes, *cut),
    )


def _best(simple: list[Fix], joined: Fix) -> Fix | None:
    likely = [each for each in (*simple, joined) if each.gain.value > max(LIKELY * each.standard_error, LEAST_GAIN)]
    return max(likely, key=lambda each: each.gain.value - WORTH_MEMBERS * (each is joined), default=None)


def _features(log: Log) -> EncodedTable | None:
    """The columns that the model may read, but for those that only tell the time."""
    if (table := (design := log.design).table) is None:
        return None
    return table.only(design.read & ~tells_time(table.values, design.data.time, design.subsamples.scored))


def _encoder(log: Log, features: EncodedTable) -> Any:
    """New rows need only the columns that are read."""
    if not isinstance(encoder := log.encoder, FrameEncoder):
        return encoder
    coders = {name: each for name, each in encoder.coders.items() if name in features.sources}
    return FrameEncoder(coders, {name: each for name, each in encoder.readers.items() if name in features.texts}, ())
