"""What a diagnosis means and what to do about it, in plain words."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from whyerr._analysis.diagnose import cause_words
from whyerr._analysis.diagnose.cause_words import WORTH_TELLING, beaten_by, is_beaten
from whyerr._core.estimate import Estimate
from whyerr._core.wording import more_rows, number, percent, score_figure, score_with_span, span, with_span
from whyerr._models.tuning.families import Traits
from whyerr._results.diagnosis import Diagnosis

FITS_ITS_ROWS = 0.5  # the training error, over the error
SLIGHT_LEAD, CLEAR_LEAD, CLEAR_LAG = 0.02, 0.25, 0.1  # of the best constant's error
FURTHEST_TRUSTED = 100  # times the table

Status = Literal["met", "within_reach", "out_of_reach", "below_noise"]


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
    scope: str = ""
    traits: Traits = field(default_factory=Traits)


def advised(found: Diagnosis, context: Context) -> Diagnosis:
    """With its headline, advice and target status."""
    finding, advice = _finding(found, context)
    headline = _against_a_constant(found, context.lead) + _as_a_score(found, context)
    headline += cause_words.calibration_headline(found) + finding
    if (pattern := cause_words.main_pattern(found)) and found.verdict != "bias":
        headline += f" The model misses {pattern.description}."
    first = [*cause_words.calibration_advice(found), *cause_words.pattern_advice(found, context.traits.of_trees)]
    advice = [*first, advice[0], *cause_words.slice_advice(found), *advice[1:]]
    advice = _with_training(advice, found, context)
    status = None
    if found.target_error is not None:
        status, sentence = _target(found, found.target_error)
        advice.insert(0, sentence + _new_features(context) * (status == "below_noise"))
    headline += context.scope + cause_words.outlier_headline(found.outliers)
    return replace(found, headline=headline, advice=tuple(advice), target_status=status)


def _with_training(advice: list[str], found: Diagnosis, context: Context) -> list[str]:
    """What the seeds and the length of training add to the advice."""
    first, last = [], []
    if found.seed_variance is not None and found.variance is not None and found.error.value > 0:
        share = found.seed_variance.value / found.error.value
        cure = f"The seed alone causes {percent(share)} of the error, and averaging 5 seeds should remove most of that."
        if share >= WORTH_TELLING and 2 * found.seed_variance.value >= found.variance.value:
            first.append(f"{cure} More rows need not.")
        elif share >= WORTH_TELLING:
            last.append(f"{cure} The rest of the variance comes from the sample.")
        else:
            last.append(f"Averaging seeds would gain little: the seed causes {percent(share)} of the error.")
    if context.traits.by_epochs and _trains_better_on_more(found):
        first.append(
            "Train for longer before you add rows. With fixed epochs, more rows also mean more steps, and the error on "
            "the training rows still falls with them. So longer training may bring much of the forecast gain."
        )
    elif context.traits.by_epochs:
        last.append("With fixed epochs, more rows also mean more steps of training. The forecast includes both.")
    return [*first, *advice, *last]


def _trains_better_on_more(found: Diagnosis) -> bool:
    """A model that is trained to its end fits more rows less well, not better."""
    *_, half, top = [None, *sorted(found.curve, key=lambda point: point.n_rows)]
    if half is None or top is None or found.train_error.value < FITS_ITS_ROWS * found.error.value:
        return False
    return top.train_error.high < half.train_error.value


def _against_a_constant(found: Diagnosis, lead: Estimate | None) -> str:
    """The sentence that comes before all else, if the model has not been shown to learn anything."""
    if lead is None or found.baseline is None or not found.baseline.value > 0:
        return ""
    figures = _beside(found, found.error, found.baseline)
    # The lead is that of the top rung, and the error that of the whole table.
    share = 1 - found.error.value / found.baseline.value
    if share < -CLEAR_LAG and lead.high < 0:
        return f"The model is no better than a constant, and in fact worse ({figures}). "
    if share < SLIGHT_LEAD and (lead.low <= 0 or share <= 0):
        return f"The model is no better than a constant ({figures}). "
    return f"The model may be no better than a constant ({figures}). " if lead.low <= 0 and share < CLEAR_LEAD else ""


def _as_a_score(found: Diagnosis, context: Context) -> str:
    if (score := found.score) is None:
        return ""
    now, later = score.of(found.error), score.of(found.forecast(4 * found.n_rows))
    name = score.name + (f" for {score.positive_class!r}" if score.positive_class else "")
    ahead = f", and {score_figure(later.value, now)} with four times the {context.unit}"
    holds = context.obstacle is None or context.obstacle.forecast_holds
    return f"{name[0].upper()}{name[1:]} {score_with_span(now)}{ahead * holds}. "


def _beside(found: Diagnosis, one: Estimate, other: Estimate) -> str:
    if (score := found.score) is None:
        return f"{number(one.value)} against {number(other.value)}"
    first, second = (score_figure(score.of(each).value, score.of(found.error)) for each in (one, other))
    return f"{score.name} {first} against {second}"


def _without_a_split(found: Diagnosis, context: Context, rows: str) -> tuple[str, list[str]]:
    """What the reference models reached says whether another model is worth trying."""
    later = found.forecast(4 * found.n_rows)
    opening = f"The error is {with_span(found.error)}, and {number(later.value)} with four times the {context.unit}. "
    advice = [NO_SPLIT.remedy, rows]
    if found.reached is None:
        finding = "This score has no split into noise, bias and variance."
    elif is_beaten(found):
        finding = (
            f"A blend of other models does better on these same rows ({_beside(found, found.reached, found.error)})."
        )
        advice.insert(0, "Try another family of model or, for labels, another threshold: whyerr remedies tests both.")
    else:
        finding = "No other model tried does clearly better on these same rows."
    return opening * (found.score is None) + finding, advice


def _new_features(context: Context) -> str:
    """What follows any advice to find new features."""
    names = cause_words.listing([repr(name) for name in context.left_out[:3]]) if context.left_out else ""
    return names and f" The reference models could not read {names}, so signal there would have passed for noise."


def _finding(found: Diagnosis, context: Context) -> tuple[str, list[str]]:
    rows = more_rows(found.gain(2 * found.n_rows), found.gain(4 * found.n_rows), context.unit)
    if found.shares is None:
        return _without_a_split(found, context, rows)
    if (obstacle := context.obstacle) is not None:
        return f"Unclear: {obstacle.reason}.", [obstacle.remedy, *[rows] * obstacle.forecast_holds]
    noise, bias, variance = (percent(found.shares[part].value) for part in ("noise", "bias", "variance"))
    beaten = is_beaten(found)
    better = f" A blend of other models errs {percent(beaten_by(found))} less on these same rows." * beaten
    if found.verdict == "noise":
        curable = cause_words.main_pattern(found) or cause_words.calibration_fault(found)
        unlikely = "" if curable or beaten else " Another model is unlikely to help much."
        # A small gain that was measured comes before a search for new features.
        by_variance = found.shares["variance"].value >= found.shares["bias"].value
        cure = _for_variance(found) if by_variance else _for_bias(found, context)
        return f"Most of the error is noise ({noise}): {_near_the_floor(found, context.known_noise)}.", [
            *([f"A small gain is left. {cure}{better}"] if beaten and not curable else []),
            f"Look for new features or cleaner labels.{unlikely}{_new_features(context)}",
            *(["Check the labels of the suspect rows first."] if found.suspects else []),
            rows,
        ]
    if found.verdict == "bias":
        headline = f"Bias is the main thing to fix ({bias} of the error): {_missed(found)}."
        remedy = _for_bias(found, context)
    elif found.verdict == "variance":
        headline = f"Variance is the main thing to fix ({variance} of the error): the model chases its sample."
        remedy = _for_variance(found)
    elif context.both_matter:
        headline = f"Bias ({bias} of the error) and variance ({variance}) both matter, and neither is clearly larger."
        remedy = "Try a change that can cut both, such as an ensemble or another family: whyerr remedies tests several."
    else:
        headline = f"Unclear: {_doubt(found.shares['bias'].value, found.shares['variance'].value, context.unit)}."
        remedy = f"To settle it, test changes (whyerr remedies), use effort 'thorough', or add {context.unit}."
    return headline, [remedy + better, rows]


def _missed(found: Diagnosis) -> str:
    if pattern := cause_words.main_pattern(found):
        return f"the model misses {pattern.description}, worth {percent(pattern.gain.value)}"
    if cause_words.calibration_fault(found, cause_words.LARGE):
        return "it includes the average model's miscalibration"
    if columns := list(dict.fromkeys(repr(column) for each in found.patterns for column in each.columns)):
        return f"the model misses small effects, such as in {cause_words.listing(columns[:3])}"
    return "the model misses a pattern in the data"


def _for_variance(found: Diagnosis) -> str:
    penalty = "" if cause_words.calibration_fault(found) == "underconfident" else ", more regularisation,"
    return f"Try a simpler model{penalty} or bagging. Boosting is no cure for variance."


def _for_bias(found: Diagnosis, context: Context) -> str:
    """The usual cures fit the training rows more closely, which harms a model that is too close to them already."""
    if found.train_error.value < FITS_ITS_ROWS * found.error.value:
        figures = _beside(found, found.train_error, found.error)
        return f"Try another family of model, or better features: this one already fits its training rows ({figures})."
    if cause_words.calibration_fault(found) == "overconfident":
        return "Try another family of model, or better features."
    last = "less regularisation, or longer training" if context.traits.may_train_longer else "or less regularisation"
    return f"Try a more flexible model, more features or interactions, {last}."


def _near_the_floor(found: Diagnosis, known_noise: bool) -> str:
    if known_noise:
        return "the model is near the floor you gave"
    if is_beaten(found):
        return f"no model tried does better by more than about {percent(beaten_by(found))}"
    return "no model tried does better with these features"


def _doubt(bias: float, variance: float, unit: str) -> str:
    """Why neither part wins."""
    reducible = f"about {percent(max(bias + variance, 0))} of the error looks reducible"
    if bias + variance < 0.2:
        return f"{reducible}, but it could be more or less"
    either = f"bias ({percent(bias)}) or variance ({percent(variance)})"
    return f"{reducible}, but these {unit} cannot tell whether {either} is the larger part of that"


def _target(found: Diagnosis, target: float) -> tuple[Status, str]:
    goal, needed = f"The target error of {number(target)} is", found.rows_needed(target)
    if found.error.value <= target:
        doubt = f", though not surely: the error may be as high as {number(found.error.high)}"
        return "met", f"{goal} already met{doubt if found.error.high > target else ''}."
    if found.noise is not None and target < found.noise.value:
        hedge = "" if target < found.noise.low else "probably "
        floor = span(found.noise) if found.noise.low < found.noise.high else number(found.noise.value)
        return "below_noise", f"{goal} {hedge}below the noise floor ({floor}): it needs new features or cleaner labels."
    if needed.value <= FURTHEST_TRUSTED * found.n_rows:
        about, fewest = number(needed.value, 2), number(needed.low, 2)
        most = "perhaps never" if math.isinf(needed.high) else f"at most {number(needed.high, 2)}"
        return "within_reach", f"{goal} within reach at about {about} rows (at least {fewest}, {most})."
    hedge = "" if needed.low > FURTHEST_TRUSTED * found.n_rows else "probably "
    return "out_of_reach", f"{goal} {hedge}out of this model's reach, even with {FURTHEST_TRUSTED} times the rows."
