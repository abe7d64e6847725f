"""What a diagnosis means and what to do about it, in plain words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from whyerr._core.estimate import Estimate
from whyerr._core.losses import described
from whyerr._core.wording import (
    count,
    more_rows,
    number,
    percent,
    percent_with_span,
    score_figure,
    score_with_span,
    span,
    with_span,
)
from whyerr._diagnose.results import Measurements, Outlier, Pattern, Slice
from whyerr._learners.families import Traits

WORTH_TELLING = 0.05  # of the error
LARGE = 0.15  # of the error
MOST_TOLD = 3
NOTHING = "No pattern that the model misses, and no slice where it errs far more, stands out from chance."
NO_COLUMNS = "No patterns or slices were sought, because X has no columns of numbers, categories or dates."
TOO_FEW_ROWS = "No patterns or slices were sought, because too few independent rows were tested to confirm one."

_FEATURES = {
    "curve": "a spline or bins of {0}",
    "slope": "a term in {0} that is not shrunk away",
    "levels": "an indicator for each level of {0}",
    "gap": "an indicator of where {0} is missing",
    "interaction": "the interaction of {0} and {1}",
}
_CURES = {
    "noise": "look for a new feature, or cleaner labels, for those rows",
    "bias": "another model would do better on those rows",
    "variance": "collect more rows of that kind, or use a steadier model",
}

FITS_ITS_ROWS = 0.5  # the training error, over the error
SLIGHT_LEAD, CLEAR_LEAD, CLEAR_LAG = 0.02, 0.25, 0.1  # of the best constant's error
FURTHEST_TRUSTED = 100  # times the table

Status = Literal["met", "within_reach", "out_of_reach", "below_noise"]


def listing(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]


def causes(figures: Measurements) -> tuple[str, ...]:
    """A sentence on miscalibration, one on the patterns and what they leave, and one for each slice."""
    sentences = []
    error = f"the {described(figures.stand_in).title}" if figures.stand_in else "the error"
    if figures.patterns:
        worth = [
            f"{each.description}, worth {percent_with_span(each.gain)}{'' if i else f' of {error}'}"
            for i, each in enumerate(figures.patterns[:MOST_TOLD])
        ]
        more = len(figures.patterns) - MOST_TOLD
        sentences.append(
            f"It misses {'; '.join(worth)}{f'; and {more} more' if more > 0 else ''}.{_unexplained(figures)}"
        )
    sentences += [_slice(each) for each in figures.slices]
    if figures.stand_in and sentences:
        sentences.append(f"This score is no mean over rows, so {error} stands in for it here.")
    sentences = sentences or [NOTHING + _unexplained(figures)]
    sentences += [
        f"The model leaves out {listing([repr(name) for name in each.columns])}, which would remove "
        f"{percent_with_span(each.gain)} of {error}. The floor and the advice leave it out too, since it may be a leak "
        "or protected."
        for each in figures.left_out[:MOST_TOLD]
        if each.gain.value >= WORTH_TELLING
    ]
    if fault := calibration_fault(figures):
        sentences.insert(
            0, f"{_fault(figures, fault)}, which makes {percent_with_span(_miscalibrated(figures))} of the error."
        )
    return tuple(sentences)


def beaten_by(figures: Measurements) -> float:
    """The share of the error that the best model tried does not make."""
    return 1 - figures.reached.value / figures.error.value if figures.reached and figures.error.value > 0 else 0.0


def is_beaten(figures: Measurements) -> bool:
    return beaten_by(figures) >= WORTH_TELLING


def _unexplained(figures: Measurements) -> str:
    if figures.stand_in:
        return ""
    left = beaten_by(figures) - sum(each.gain.value for each in figures.patterns) - _miscalibrated(figures).value
    if left < WORTH_TELLING or not (figures.patterns or figures.verdict == "bias"):
        return ""
    if not figures.patterns:
        return " What other models gain is spread over many columns, or needs three or more at once."
    return f" Other models remove a further {percent(left)}, which these patterns do not explain."


def _slice(each: Slice) -> str:
    times = f"{number(each.error.value / each.rest.value, 2)} times as much" if each.rest.value > 0 else "most"
    numbers = f"{count(each.n_rows, 'row')}; {number(each.error.value)} against {number(each.rest.value)}"
    return (
        f"It errs {times} where {each.rule} ({numbers}){f', and the excess is {each.excess}' if each.excess else ''}."
    )


def main_pattern(figures: Measurements) -> Pattern | None:
    """The largest, if it is worth a place in the headline."""
    return figures.patterns[0] if figures.patterns and figures.patterns[0].gain.value >= WORTH_TELLING else None


def pattern_advice(figures: Measurements, of_trees: bool) -> list[str]:
    worthwhile = [each for each in figures.patterns[:2] if each.gain.value >= WORTH_TELLING]
    if not worthwhile:
        return []
    features = listing([_FEATURES[each.shape].format(*map(repr, each.features)) for each in worthwhile])
    gain = percent(sum(each.gain.value for each in worthwhile))
    error = described(figures.stand_in).title if figures.stand_in else "error"
    if of_trees:
        return [
            f"Stack the model with a linear model that has {features}. That should remove about {gain} of the {error}, "
            "or more. The trees would gain little from such features themselves."
        ]
    return [f"Give the model {features}. That should remove about {gain} of the {error}."]


def slice_advice(figures: Measurements) -> list[str]:
    """For the largest slice of each kind. One of bias is left to the patterns in its columns."""
    named = {column for each in figures.patterns for column in each.columns}
    first: dict[str, Slice] = {}
    for each in figures.slices:
        if each.excess and not (each.excess == "bias" and named.intersection(each.columns)):
            first.setdefault(each.excess, each)
    return [f"Where {each.rule}, the excess is {part}: {_CURES[part]}." for part, each in first.items()]


def _miscalibrated(figures: Measurements) -> Estimate:
    """As a share of the error: nothing, unless recalibration surely helps."""
    if figures.miscalibration is None or figures.reliability is None or figures.reliability.fault is None:
        return Estimate(0, 0, 0)
    removed = figures.miscalibration
    return Estimate(*(min(end / figures.error.value, 1) for end in (removed.value, removed.low, removed.high)))


def calibration_fault(figures: Measurements, least: float = WORTH_TELLING) -> str | None:
    return figures.reliability.fault if figures.reliability and _miscalibrated(figures).value >= least else None


def calibration_headline(figures: Measurements) -> str:
    if (fault := calibration_fault(figures, LARGE)) is None:
        return ""
    return (
        f"{_fault(figures, fault)}: recalibrating would remove {percent(_miscalibrated(figures).value)} of the error. "
    )


def calibration_advice(figures: Measurements) -> list[str]:
    if (fault := calibration_fault(figures)) is None:
        return []
    source = {
        "overconfident": "Or stop training sooner, or regularise more.",
        "underconfident": "Or regularise less.",
        "shifted": "If its training rows were resampled or weighted by class, that is the likely source.",
    }[fault]
    return [
        "Calibrate the model, as with scikit-learn's CalibratedClassifierCV. That should remove about "
        f"{percent(_miscalibrated(figures).value)} of the error. {source}"
    ]


def _fault(figures: Measurements, fault: str) -> str:
    if fault != "shifted":
        return f"The model is {fault}"
    assert figures.reliability is not None
    if not figures.reliability.of_one_class:
        return "The model's probabilities favour some classes over others"
    high = sum(point.predicted - point.observed.value for point in figures.reliability.points) > 0
    return f"The model's probabilities of {figures.reliability.outcome} are too {'high' if high else 'low'}"


def outlier_headline(outliers: Sequence[Outlier]) -> str:
    if not outliers:
        return ""
    rows = listing([str(each.file_row or each.row) for each in sorted(outliers, key=lambda each: each.row)])
    place = "of the file" if outliers[0].file_row else "(counting from 0)"
    share = percent(sum(each.share for each in outliers))
    return f" {share} of the error comes from row{'s' if len(outliers) > 1 else ''} {rows} {place}."


@dataclass(frozen=True)
class Obstacle:
    """Why there is no verdict, and what would settle it. The forecast may be no use either."""

    reason: str
    remedy: str
    forecast_holds: bool = True


DRIFT = Obstacle(
    "the data drift over time, and that drives the error",
    "Retrain often, favour recent rows, or add features that explain the change. Do not count on the forecast.",
    forecast_holds=False,
)
FLAWLESS = Obstacle(
    "the model makes no measurable error, so there is nothing to split",
    "Check that no column gives the target away, then test on harder or newer rows.",
    forecast_holds=False,
)
NO_SPLIT = Obstacle(
    "this score has no split into noise, bias and variance",
    "To split the error, use a loss such as 'log', 'roc_auc' or 'squared'.",
)
BELOW_GIVEN_NOISE = Obstacle(
    "the model errs less than the noise floor that you gave",
    "Check the floor's units, and that no column gives the target away.",
)
ERRATIC = Obstacle(
    "the learning curve is too erratic to tell bias from variance",
    "Add regularisation or rows to move the model away from the break in its curve, and diagnose it again.",
)
CUT_SHORT = Obstacle(
    "max_seconds allowed too few fits to measure the variance",
    "Give it more time: under this loss, the variance takes at least two folds.",
)
NO_REFERENCES = Obstacle(
    "without reference models, noise cannot be told from bias",
    "Give a known floor with noise=, or stronger models that can read this table with references=.",
)


def too_few(what: str) -> Obstacle:
    reason = f"no model tried does better, but so few {what} would hide most patterns"
    return Obstacle(reason, f"Collect more {what}, and diagnose again.", forecast_holds=False)


@dataclass(frozen=True)
class Context:
    """What the words need besides the diagnosis. `unit` is what there can be more of: rows or groups.

    `lead` is the best constant's error less the model's, on the same rows. `left_out` names the columns that the
    reference models could not read.
    """

    unit: str = "rows"
    obstacle: Obstacle | None = None
    known_noise: bool = False
    both_matter: bool = False
    lead: Estimate | None = None
    left_out: tuple[str, ...] = ()
    later_rows: bool = False
    new_subjects: tuple[str, ...] = ()
    traits: Traits = field(default_factory=Traits)


def in_words(figures: Measurements, context: Context) -> dict[str, Any]:
    """The headline, the advice and the target's status."""
    finding, advice = _finding(figures, context)
    headline = _against_a_constant(figures, context.lead) + _as_a_score(figures, context)
    headline += calibration_headline(figures) + finding
    if (pattern := main_pattern(figures)) and figures.verdict != "bias":
        headline += f" The model misses {pattern.description}."
    first = [*calibration_advice(figures), *pattern_advice(figures, context.traits.of_trees)]
    advice = [*first, advice[0], *slice_advice(figures), *advice[1:]]
    advice = _with_training(advice, figures, context)
    status = None
    if figures.target_error is not None:
        status, sentence = _target(figures, figures.target_error)
        advice.insert(0, sentence + _new_features(context) if status == "below_noise" else sentence)
    headline += _scope(context) + outlier_headline(figures.outliers)
    return {"headline": headline, "advice": tuple(advice), "target_status": status}


def _scope(context: Context) -> str:
    """Which rows the figures are for, where whyerr chose that."""
    rows = ["later rows"] if context.later_rows else []
    if context.new_subjects:
        rows.append(f"new values of {' and '.join(map(repr, context.new_subjects))}")
    return f" The figures are for {' with '.join(rows)}." if rows else ""


def _with_training(advice: list[str], figures: Measurements, context: Context) -> list[str]:
    """What the seeds and the length of training add to the advice."""
    first, last = [], []
    if figures.seed_variance is not None and figures.variance is not None and figures.error.value > 0:
        share = figures.seed_variance.value / figures.error.value
        cure = f"The seed alone causes {percent(share)} of the error, and averaging 5 seeds should remove most of that."
        if share >= WORTH_TELLING and 2 * figures.seed_variance.value >= figures.variance.value:
            first.append(f"{cure} More rows need not.")
        elif share >= WORTH_TELLING:
            last.append(f"{cure} The rest of the variance comes from the sample.")
        else:
            last.append(f"Averaging seeds would gain little: the seed causes {percent(share)} of the error.")
    if context.traits.by_epochs and _trains_better_on_more(figures):
        first.append(
            "Train for longer before you add rows. With fixed epochs, more rows also mean more steps, and the error on "
            "the training rows still falls with them. So longer training may bring much of the forecast gain."
        )
    elif context.traits.by_epochs:
        last.append("With fixed epochs, more rows also mean more steps of training. The forecast includes both.")
    return [*first, *advice, *last]


def _trains_better_on_more(figures: Measurements) -> bool:
    """A model that is trained to its end fits more rows less well, not better."""
    *_, half, top = [None, *sorted(figures.curve, key=lambda point: point.n_rows)]
    if half is None or top is None or figures.train_error.value < FITS_ITS_ROWS * figures.error.value:
        return False
    return top.train_error.high < half.train_error.value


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
    name = score.name + (f" for {score.positive_class!r}" if score.positive_class else "")
    ahead = f", and {score_figure(later.value, now)} with four times the {context.unit}"
    holds = context.obstacle is None or context.obstacle.forecast_holds
    return f"{name[0].upper()}{name[1:]} {score_with_span(now)}{ahead if holds else ''}. "


def _beside(figures: Measurements, one: Estimate, other: Estimate) -> str:
    if (score := figures.score) is None:
        return f"{number(one.value)} against {number(other.value)}"
    first, second = (score_figure(score.of(each).value, score.of(figures.error)) for each in (one, other))
    return f"{score.name} {first} against {second}"


def _without_a_split(figures: Measurements, context: Context, rows: str) -> tuple[str, list[str]]:
    """What the reference models reached says whether another model is worth trying."""
    later = figures.forecast(4 * figures.n_rows)
    opening = f"The error is {with_span(figures.error)}, and {number(later.value)} with four times the {context.unit}. "
    advice = [NO_SPLIT.remedy, rows]
    if figures.reached is None:
        finding = "This score has no split into noise, bias and variance."
    elif is_beaten(figures):
        beside = _beside(figures, figures.reached, figures.error)
        finding = f"A blend of other models does better on these same rows ({beside})."
        advice.insert(0, "Try another family of model or, for labels, another threshold: whyerr remedies tests both.")
    else:
        finding = "No other model tried does clearly better on these same rows."
    return opening + finding if figures.score is None else finding, advice


def _new_features(context: Context) -> str:
    """What follows any advice to find new features."""
    names = listing([repr(name) for name in context.left_out[:3]]) if context.left_out else ""
    return names and f" The reference models could not read {names}, so signal there would have passed for noise."


def _finding(figures: Measurements, context: Context) -> tuple[str, list[str]]:
    rows = more_rows(figures.gain(2 * figures.n_rows), figures.gain(4 * figures.n_rows), context.unit)
    if figures.shares is None:
        return _without_a_split(figures, context, rows)
    if (obstacle := context.obstacle) is not None:
        return f"Unclear: {obstacle.reason}.", [obstacle.remedy, rows] if obstacle.forecast_holds else [obstacle.remedy]
    noise, bias, variance = (percent(figures.shares[part].value) for part in ("noise", "bias", "variance"))
    beaten = is_beaten(figures)
    better = f" A blend of other models errs {percent(beaten_by(figures))} less on these same rows." if beaten else ""
    if figures.verdict == "noise":
        curable = main_pattern(figures) or calibration_fault(figures)
        unlikely = "" if curable or beaten else " Another model is unlikely to help much."
        # A small gain that was measured comes before a search for new features.
        by_variance = figures.shares["variance"].value >= figures.shares["bias"].value
        cure = _for_variance(figures) if by_variance else _for_bias(figures, context)
        return f"Most of the error is noise ({noise}): {_near_the_floor(figures, context.known_noise)}.", [
            *([f"A small gain is left. {cure}{better}"] if beaten and not curable else []),
            f"Look for new features or cleaner labels.{unlikely}{_new_features(context)}",
            *(["Check the labels of the suspect rows first."] if figures.suspects else []),
            rows,
        ]
    if figures.verdict == "bias":
        headline = f"Bias is the main thing to fix ({bias} of the error): {_missed(figures)}."
        remedy = _for_bias(figures, context)
    elif figures.verdict == "variance":
        headline = f"Variance is the main thing to fix ({variance} of the error): the model chases its sample."
        remedy = _for_variance(figures)
    elif context.both_matter:
        headline = f"Bias ({bias} of the error) and variance ({variance}) both matter, and neither is clearly larger."
        remedy = "Try a change that can cut both, such as an ensemble or another family: whyerr remedies tests several."
    else:
        headline = f"Unclear: {_doubt(figures.shares['bias'].value, figures.shares['variance'].value, context.unit)}."
        remedy = f"To settle it, test changes (whyerr remedies), use effort 'thorough', or add {context.unit}."
    return headline, [remedy + better, rows]


def _missed(figures: Measurements) -> str:
    if pattern := main_pattern(figures):
        return f"the model misses {pattern.description}, worth {percent(pattern.gain.value)}"
    if calibration_fault(figures, LARGE):
        return "it includes the average model's miscalibration"
    if columns := list(dict.fromkeys(repr(column) for each in figures.patterns for column in each.columns)):
        return f"the model misses small effects, such as in {listing(columns[:3])}"
    return "the model misses a pattern in the data"


def _for_variance(figures: Measurements) -> str:
    penalty = "" if calibration_fault(figures) == "underconfident" else ", more regularisation,"
    return f"Try a simpler model{penalty} or bagging. Boosting is no cure for variance."


def _for_bias(figures: Measurements, context: Context) -> str:
    """The usual cures fit the training rows more closely, which harms a model that is too close to them already."""
    if figures.train_error.value < FITS_ITS_ROWS * figures.error.value:
        beside = _beside(figures, figures.train_error, figures.error)
        return f"Try another family of model, or better features: this one already fits its training rows ({beside})."
    if calibration_fault(figures) == "overconfident":
        return "Try another family of model, or better features."
    last = "less regularisation, or longer training" if context.traits.may_train_longer else "or less regularisation"
    return f"Try a more flexible model, more features or interactions, {last}."


def _near_the_floor(figures: Measurements, known_noise: bool) -> str:
    if known_noise:
        return "the model is near the floor you gave"
    if is_beaten(figures):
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
        return "below_noise", f"{goal} {hedge}below the noise floor ({floor}): it needs new features or cleaner labels."
    if needed.value <= FURTHEST_TRUSTED * figures.n_rows:
        about, fewest = number(needed.value, 2), number(needed.low, 2)
        most = "perhaps never" if math.isinf(needed.high) else f"at most {number(needed.high, 2)}"
        return "within_reach", f"{goal} within reach at about {about} rows (at least {fewest}, {most})."
    hedge = "" if needed.low > FURTHEST_TRUSTED * figures.n_rows else "probably "
    return "out_of_reach", f"{goal} {hedge}out of this model's reach, even with {FURTHEST_TRUSTED} times the rows."
