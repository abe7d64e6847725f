"""What a diagnosis means, in plain words: its headline and its causes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from whyerr._core.estimate import Estimate
from whyerr._core.losses import described
from whyerr._core.wording import (
    count,
    listing,
    number,
    percent,
    percent_with_span,
    score_figure,
    score_with_span,
    sentence,
    span,
    with_span,
)
from whyerr._diagnose.actions import WORTH_TELLING, Step
from whyerr._diagnose.results import Action, Measurements, Outlier, Slice, Status
from whyerr._report.result import Score, score_name

MOST_TOLD = 3
NOTHING = "No pattern that the model misses, and no slice where it errs far more, stands out from chance."
NO_COLUMNS = "No patterns or slices were sought, because X has no columns of numbers, categories or dates."
TOO_FEW_ROWS = "No patterns or slices were sought, because too few independent rows were tested to confirm one."


SLIGHT_LEAD, CLEAR_LEAD, CLEAR_LAG = 0.02, 0.25, 0.1  # of the best constant's error
FURTHEST_TRUSTED = 100  # times the table


@dataclass(frozen=True)
class Obstacle:
    """Why there is no verdict, and a sentence on what would settle it, or else the action that would."""

    reason: str
    remedy: str | Action = ""
    forecast_holds: bool = True


DRIFT = Obstacle(
    "the data drift over time, and that drives the error",
    Action(kind="rows", text="Retrain often on recent rows, or add columns that explain the change."),
    forecast_holds=False,
)
FLAWLESS = Obstacle(
    "the model makes no measurable error, so there is nothing to split",
    Action(kind="keep", text="Check that no column gives the target away, then test on harder or newer rows."),
    forecast_holds=False,
)
GAMED = Obstacle(
    "a useless model wins this score, by flagging every row or only the surest",
    Action(
        kind="keep",
        text="Change nothing for this score's sake. Diagnose again with a floor on the other side, as in "
        "loss='recall_at_precision=0.8' or 'precision_at_recall=0.8', or with costs, as in 'cost=0,1,8,0'.",
    ),
    forecast_holds=False,
)
NO_SPLIT = Obstacle("this score has no split into noise, bias and variance")
BELOW_GIVEN_NOISE = Obstacle(
    "the model errs less than the noise floor that you gave",
    "Check the floor's units, and that no column gives the target away.",
)
UNCONFIRMED = Obstacle("the split points to bias, but no change that was tried and no other model bears that out")
ERRATIC = Obstacle("the learning curve is too erratic to tell bias from variance")
CUT_SHORT = Obstacle("max_seconds allowed too few fits to measure the variance", "It takes at least two folds.")
NO_REFERENCES = Obstacle(
    "without reference models, noise cannot be told from bias",
    "Give a known floor with noise=, or stronger models that can read this table with references=.",
)


def too_few(what: str) -> Obstacle:
    reason = f"no model tried does better, but so few {what} would hide most patterns"
    return Obstacle(reason, Action(kind="rows", text=f"Collect more {what}, and diagnose again."), forecast_holds=False)


@dataclass(frozen=True)
class Context:
    """What the words need besides the figures. `unit` is what there can be more of: rows or groups.

    `lead` is the best constant's error less the model's, on the same rows. `first` is the step that is the first
    action, if a change to the model is.
    """

    unit: str = "rows"
    obstacle: Obstacle | None = None
    known_noise: bool = False
    both_matter: bool = False
    lead: Estimate | None = None
    later_rows: bool = False
    new_subjects: tuple[str, ...] = ()
    first: Step | None = None


def headline_of(figures: Measurements, context: Context) -> tuple[str, Status | None]:
    """With the target's status."""
    headline, status = fault_headline(context.first), None
    if context.obstacle is not GAMED:
        headline += _against_a_constant(figures, context.lead)
    headline += _as_a_score(figures, context) + _finding(figures, context)
    headline += _scope(context) + outlier_headline(figures.outliers, figures.stand_in_title)
    if figures.target_error is not None:
        status, on_target = _target(figures, figures.target_error)
        headline += f" {on_target}"
    return headline, status


def fault_headline(step: Step | None) -> str:
    if step is None:
        return ""
    fault, cuts = (step.fault, "cuts") if step.gain.low > 0 else (f"it seems that {step.fault}", "should cut")
    cure = step.cure if step.kind == "family" else "Mending that"
    return f"{sentence(fault)} {cure} {cuts} the error by {percent(step.gain.value)}. "


def causes(figures: Measurements, steps: Sequence[Step]) -> tuple[str, ...]:
    """A sentence on the patterns that no action adds and what they leave, one for each slice, and one on the seed."""
    kinds, error, sentences = {step.kind for step in steps}, f"the {figures.stand_in_title}", []
    if figures.patterns and "features" not in kinds:
        worth = [
            f"{each.description}, worth {percent_with_span(each.gain)}{'' if i else f' of {error}'}"
            for i, each in enumerate(figures.patterns[:MOST_TOLD])
        ]
        more = len(figures.patterns) - MOST_TOLD
        opening = "Apart from that, it" if kinds - {"family"} else "It"
        sentences.append(f"{opening} misses {'; '.join(worth)}{f'; and {more} more' if more > 0 else ''}.")
        if figures.stand_in:
            sentences.append(f"This score is no mean over rows, so {error} stands in for it in the patterns.")
    sentences += [slice_sentence(each, figures.score, figures.stand_in) for each in figures.slices]
    if not sentences and not figures.patterns:
        spread = " What other models gain is spread over many columns, or needs three or more at once."
        is_diffuse = kinds == {"family"} and figures.verdict == "bias"
        if is_diffuse:
            sentences.append(NOTHING + spread)
        elif not any(each.stands_out for each in figures.confusions):
            sentences.append(NOTHING)
    if figures.seed_variance is not None and figures.error.value > 0:
        share = figures.seed_variance.value / figures.error.value
        averaging = "would remove most of that" if share >= WORTH_TELLING else "would gain little"
        sentences.append(f"The seed alone causes {percent(share)} of the error, so averaging seeds {averaging}.")
    return tuple(sentences)


def beaten_by(figures: Measurements) -> float:
    """The share of the error that the best model tried does not make."""
    return 1 - figures.reached.value / figures.error.value if figures.reached and figures.error.value > 0 else 0.0


def slice_sentence(each: Slice, score: Score | None, stand_in: str | None) -> str:
    if score and each.by_score:
        here, there = (score_figure(score.of(side).value, score.of(each.error)) for side in (each.error, each.rest))
        return f"The {score.name} is {here} where {each.rule} ({count(each.n_rows, 'row')}), against {there} elsewhere."
    times = f"{number(each.error.value / each.rest.value, 2)} times as much" if each.rest.value > 0 else "most"
    unit = f"{described(stand_in).title} " if stand_in and not each.by_score else ""
    numbers = f"{count(each.n_rows, 'row')}; {unit}{number(each.error.value)} against {number(each.rest.value)}"
    return (
        f"It errs {times} where {each.rule} ({numbers}){f', and the excess is {each.excess}' if each.excess else ''}."
    )


def outlier_headline(outliers: Sequence[Outlier], error: str) -> str:
    if not outliers:
        return ""
    rows = listing([str(each.file_row or each.row) for each in sorted(outliers, key=lambda each: each.row)])
    place = "of the file" if outliers[0].file_row else "(counting from 0)"
    share = percent(sum(each.share for each in outliers))
    return f" {share} of the {error} comes from row{'s' if len(outliers) > 1 else ''} {rows} {place}."


def _scope(context: Context) -> str:
    """Which rows the figures are for, where whyerr chose that."""
    rows = ["later rows"] if context.later_rows else []
    if context.new_subjects:
        rows.append(f"new values of {' and '.join(map(repr, context.new_subjects))}")
    return f" The figures are for {' with '.join(rows)}." if rows else ""


def _against_a_constant(figures: Measurements, lead: Estimate | None) -> str:
    """The sentence that comes before all else, if the model has not been shown to learn anything."""
    if lead is None or figures.baseline is None or not figures.baseline.value > 0:
        return ""
    beside = _beside(figures, figures.error, figures.baseline)
    # The lead is that of the top rung, and the error that of the whole table.
    share = 1 - figures.error.value / figures.baseline.value
    if share < -CLEAR_LAG and lead.high < 0:
        return f"The model is no better than a constant, and in fact worse ({beside}). "
    if share < SLIGHT_LEAD and (lead.low <= 0 or share <= 0):
        return f"The model is no better than a constant ({beside}). "
    return f"The model may be no better than a constant ({beside}). " if lead.low <= 0 and share < CLEAR_LEAD else ""


def _as_a_score(figures: Measurements, context: Context) -> str:
    if (score := figures.score) is None:
        return ""
    now, later = score.of(figures.error), score.of(figures.forecast(4 * figures.n_rows))
    name = score_name(score)
    ahead = f", and {score_figure(later.value, now)} with four times the {context.unit}"
    holds = context.obstacle is None or context.obstacle.forecast_holds
    return f"{name[0].upper()}{name[1:]} {score_with_span(now)}{ahead if holds else ''}. "


def _beside(figures: Measurements, one: Estimate, other: Estimate) -> str:
    if (score := figures.score) is None:
        return f"{number(one.value)} against {number(other.value)}"
    first, second = (score_figure(score.of(each).value, score.of(figures.error)) for each in (one, other))
    return f"{score.name} {first} against {second}"


def _finding(figures: Measurements, context: Context) -> str:
    """The split, which explains the fault. Where none was found, it takes the fault's place."""
    if (obstacle := context.obstacle) is NO_SPLIT:
        return _without_a_split(figures, context)
    if obstacle is not None or figures.shares is None:
        obstacle = obstacle or NO_SPLIT
        remedy = f" {obstacle.remedy}" if obstacle.remedy and isinstance(obstacle.remedy, str) else ""
        return f"{'The split is unclear' if context.first else 'Unclear'}: {obstacle.reason}.{remedy}"
    shares = {part: share.value for part, share in figures.shares.items()}
    noise, bias, variance = (percent(shares[part]) for part in ("noise", "bias", "variance"))
    if figures.verdict == "noise":
        why = "" if context.first else f": {_near_the_floor(figures, context.known_noise)}"
        return f"Most of the error is noise ({noise}){why}."
    if figures.verdict != "unclear":
        why = "the model chases its sample" if figures.verdict == "variance" else _missed(figures)
        share = f"({percent(shares[figures.verdict])} of the error)"
        if context.first:
            return f"In the split, most of what can be fixed is {figures.verdict} {share}."
        return f"{figures.verdict.title()} is the main thing to fix {share}: {why}."
    if context.both_matter:
        return f"Bias ({bias} of the error) and variance ({variance}) both matter, and neither is clearly larger."
    doubt = _doubt(shares["bias"], shares["variance"], context.unit)
    return f"{'The split is unclear' if context.first else 'Unclear'}: {doubt}."


def _without_a_split(figures: Measurements, context: Context) -> str:
    later = figures.forecast(4 * figures.n_rows)
    opening = f"The error is {with_span(figures.error)}, and {number(later.value)} with four times the {context.unit}. "
    finding = "This score has no split into noise, bias and variance."
    return opening + finding if figures.score is None else finding


def _missed(figures: Measurements) -> str:
    if figures.patterns and (pattern := figures.patterns[0]).gain.value >= WORTH_TELLING:
        return f"the model misses {pattern.description}, worth {percent(pattern.gain.value)}"
    return "the model misses something, but no change that was tried finds it"


def _near_the_floor(figures: Measurements, known_noise: bool) -> str:
    if known_noise:
        return "the model is near the floor you gave"
    if beaten_by(figures) >= WORTH_TELLING:
        return f"no model tried does better by more than about {percent(beaten_by(figures))}"
    return "no model tried does better with these features"


def _doubt(bias: float, variance: float, unit: str) -> str:
    """Why neither part wins."""
    reducible = f"about {percent(max(bias + variance, 0))} of the error looks reducible"
    if bias + variance < 0.2:
        return f"{reducible}, but it could be more or less"
    either = f"bias ({percent(bias)}) or variance ({percent(variance)})"
    return f"{reducible}, but these {unit} cannot tell whether {either} is the larger part of that"


def _target(figures: Measurements, target: float) -> tuple[Status, str]:
    goal, needed = f"The target error of {number(target)} is", figures.rows_needed(target)
    if figures.error.value <= target:
        doubt = f", though not surely: the error may be as high as {number(figures.error.high)}"
        return "met", f"{goal} already met{doubt if figures.error.high > target else ''}."
    if figures.noise is not None and target < figures.noise.value:
        hedge = "" if target < figures.noise.low else "probably "
        floor = span(figures.noise) if figures.noise.low < figures.noise.high else number(figures.noise.value)
        return (
            "below_noise",
            f"{goal} {hedge}below the noise floor ({floor}): no model tried comes that low with these columns.",
        )
    if needed.value <= FURTHEST_TRUSTED * figures.n_rows:
        about, fewest = number(needed.value, 2), number(needed.low, 2)
        most = "perhaps never" if math.isinf(needed.high) else f"at most {number(needed.high, 2)}"
        return "within_reach", f"{goal} within reach at about {about} rows (at least {fewest}, {most})."
    hedge = "" if needed.low > FURTHEST_TRUSTED * figures.n_rows else "probably "
    return "out_of_reach", f"{goal} {hedge}beyond this model's forecast, even for {FURTHEST_TRUSTED} times the rows."
