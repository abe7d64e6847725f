"""Which of the tested changes comes first, and the list of actions that they make with those on the data."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar, cast

import numpy as np
from scipy.special import ndtri

from whyerr._core.estimate import Estimate
from whyerr._core.wording import WORTH_MORE_ROWS, count, listing, more_rows, percent, percent_with_span, sentence
from whyerr._diagnose.results import Action, ActionKind, Measurements, Pattern
from whyerr._stats.means import best_constant
from whyerr._study.evidence import Design

LEAST_GAIN = 0.02  # of the error
LEAST_CHANCE, CHANCE_FOR_ANOTHER_FAMILY = 0.8, 0.95  # of helping. Giving up one's model needs firmer evidence.
WORTH_TELLING = 0.05  # of the error
MANY_SUSPECTS, SMALL_STEP = 0.03, 0.05  # shares of the rows and of the error

# A cause comes before its symptom, and a small change before a large one.
SET_UP = ("unweight", "scale", "objective")
ORDER = (*SET_UP, "regularise", "loosen", "level", "threshold", "calibrate", "clip", "features", "target", "family")
NEAR, NEAR_FOR_SET_UP = 0.8, 0.6  # of the best gain


@dataclass(frozen=True, eq=False)
class Step:
    """A tested change. `fault` is a clause, and `cure` the subject of a sentence. `gain` is from the first model,
    and `error` is what was left on the training folds.
    """

    kind: str
    fault: str
    cure: str
    gain: Estimate
    error: Estimate
    model: Any
    code: str | None
    stands_alone: bool = False


@dataclass(frozen=True, eq=False)
class Treatment:
    """`patterns` are those that the cures of faults leave."""

    steps: tuple[Step, ...] = ()
    patterns: tuple[Pattern, ...] = ()
    n_tried: int = 0
    out_of_time: bool = False


class Gainful(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def gain(self) -> Estimate: ...


G = TypeVar("G", bound=Gainful)


def is_worthwhile(gain: float, standard_error: float, least: float = LEAST_GAIN, chance: float = LEAST_CHANCE) -> bool:
    return bool(gain >= max(least, ndtri(chance) * standard_error))


def first_of(cures: Sequence[G]) -> G | None:
    """The earliest in `ORDER` of those that gain nearly the most. In logarithms, 99% is twice the gain of 90%."""

    def size(cure: G) -> float:
        return -math.log1p(-min(cure.gain.value, 1 - 1e-9))

    best = max(map(size, cures), default=0.0)
    near = [each for each in cures if size(each) >= best * (NEAR_FOR_SET_UP if each.kind in SET_UP else NEAR)]
    return min(near, key=lambda each: (ORDER.index(each.kind), -size(each)), default=None)


def is_gamed(design: Design) -> bool:
    """Whether a useless model wins the metric, by flagging every row or only the surest."""
    if design.metric.output != "label" or design.metric.counts_mistakes or design.n_classes != 2:
        return False
    y, weights, positive = design.rows.y, design.rows.weights, design.metric.positive
    one_hit = np.where(np.arange(len(y)) == np.argmax(y == positive), positive, 1 - positive)
    return bool(min(best_constant(design.metric, design.rows, 2)[1], design.metric.error(y, one_hit, weights)) <= 0)


@dataclass(frozen=True)
class Circumstances:
    """What the actions on the data need besides the figures. `unit` is what there can be more of.

    `first` is an action that must come before any other, and `suspect_share` the suspects' share of the error.
    `unread` names the columns that the reference models could not read.
    """

    unit: str = "rows"
    first: Action | None = None
    forecast_holds: bool = True
    suspect_share: float = 0.0
    unread: tuple[str, ...] = ()


def actions_of(figures: Measurements, treatment: Treatment, context: Circumstances) -> tuple[Action, ...]:
    """The changes to the model in the order that they were made, then the others by their gains."""
    changes = list(model_actions(treatment.steps))
    clipped = any(step.kind == "clip" for step in treatment.steps)
    relabel = list(_relabel(figures, context, cured=clipped))
    measured = sorted([*_rows(figures, context, bool(changes)), *_unused(figures)], key=_less_gain)
    written_off = context.forecast_holds and figures.gain(4 * figures.n_rows).high < WORTH_MORE_ROWS
    also = f" More {context.unit} are unlikely to help either." if written_off else ""
    keep = [] if changes or context.first else [keep_action(treatment, also)]
    first, small = [context.first] if context.first else [], all(s.gain.low < SMALL_STEP for s in treatment.steps[:1])
    pressing = (figures.outliers and not clipped) or len(figures.suspects) >= MANY_SUSPECTS * figures.n_rows
    if small and relabel and pressing:
        first, relabel = [*first, *relabel], []
    sure = [each for each in measured if each.gain and each.gain.low > 0 and each.gain.value >= WORTH_TELLING]
    doubtful = [each for each in measured if each not in sure]
    if first and first[0] is context.first and changes:
        first, changes = [*changes[:1], *first], changes[1:]
    return with_code((*first, *changes, *sure, *keep, *relabel, *doubtful, *_new_columns(figures, context)))


def with_code(actions: Iterable[Action], field: str = "actions") -> tuple[Action, ...]:
    """A model that no code can spell is taken from its place in this `field` of the result."""
    return tuple(
        replace(each, code=f"model = result.{field}[{place}].model")
        if each.model is not None and not each.code
        else each
        for place, each in enumerate(actions)
    )


def model_actions(steps: Sequence[Step]) -> Iterator[Action]:
    for place, step in enumerate(steps):
        also, in_all = ("", "") if place == 0 else (" instead", "") if step.stands_alone else (" as well", " in all")
        kind, cuts = cast(ActionKind, step.kind), "cuts" if step.gain.low > 0 else "probably cuts"
        text = f"{sentence(step.fault)} {step.cure}{also} {cuts} the error by {percent_with_span(step.gain)}"
        yield Action(kind=kind, text=f"{text}{in_all}.", gain=step.gain, code=step.code, model=step.model)


def keep_action(treatment: Treatment, also: str = "") -> Action:
    if treatment.out_of_time:
        tried = f"only {count(treatment.n_tried, 'change')}, without a gain" if treatment.n_tried else "no change"
        return Action(kind="keep", text=f"Keep the model for now: max_seconds left time to try {tried}.")
    if not treatment.n_tried:
        return Action(kind="keep", text="Keep the model: no change could be tried. Test your own with whyerr remedies.")
    tried = count(treatment.n_tried, "change")
    text = f"Keep the model: of {tried} tried, none is likely to cut the error by {percent(LEAST_GAIN)} or more."
    return Action(kind="keep", text=text + also)


def _less_gain(action: Action) -> float:
    return -action.gain.value if action.gain else 0.0


def _rows(figures: Measurements, context: Circumstances, changed: bool) -> Iterator[Action]:
    twice, fourfold = figures.gain(2 * figures.n_rows), figures.gain(4 * figures.n_rows)
    if context.forecast_holds and fourfold.value >= WORTH_MORE_ROWS * (1 if twice.low > 0 else 2):
        whose = " That is for the model as it is." if changed else ""
        yield Action(kind="rows", text=more_rows(twice, fourfold, context.unit) + whose, gain=twice)


def _unused(figures: Measurements) -> Iterator[Action]:
    for each in figures.left_out[:2]:
        if each.gain.value >= WORTH_TELLING:
            names, stood_in = listing([repr(name) for name in each.columns]), figures.stand_in is not None
            text = (
                f"The model leaves out {names}, which would remove {percent_with_span(each.gain)} of the "
                f"{figures.stand_in_title}. Use it only if it is no leak, and is not protected."
            )
            yield Action(kind="column", text=text, gain=None if stood_in else each.gain)


def _relabel(figures: Measurements, context: Circumstances, *, cured: bool) -> Iterator[Action]:
    """Nobody knows how many of the labels are wrong until they are checked, so the gain is unknown."""
    dominant = [each for each in figures.outliers if each.row in figures.suspects and not cured]
    if figures.suspects and (dominant or context.suspect_share >= WORTH_TELLING):
        rows, share = count(len(figures.suspects), "suspect row"), percent(min(context.suspect_share, 1))
        text = f"Check the labels of {rows}, which other models firmly contradict. They hold {share} of the error."
        yield Action(kind="relabel", text=text)


def _new_columns(figures: Measurements, context: Circumstances) -> Iterator[Action]:
    where = next((f" where {each.rule}" for each in figures.slices if each.excess == "noise"), "")
    if figures.verdict == "noise":
        text = f"Look for new columns{where and ', above all'}{where}: no model tried explains most of the error."
    elif where:
        text = f"Look for a new column for the rows{where}: no model tried explains their excess error."
    else:
        return
    if context.unread:
        unread = listing([*map(repr, context.unread[:3])])
        text += f" Those models could not read {unread}, whose signal would pass for noise."
    yield Action(kind="column", text=text)
