"""What a diagnosis means and what to do about it, in plain words."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from whyerr._core.estimate import Estimate
from whyerr._core.wording import number, percent, span
from whyerr._results.diagnosis import Diagnosis

WORTH_MORE_ROWS = 0.03
CLEARLY_BEATEN = 0.95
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
    "To split the error, use a loss such as 'log', 'brier' or 'squared'.",
)
BELOW_GIVEN_NOISE = Obstacle(
    "the model errs less than the noise floor that you gave",
    "Check the floor's units, and that no column gives the target away.",
)
ERRATIC = Obstacle(
    "the learning curve is too erratic to tell bias from variance",
    "Add regularisation or rows to move the model away from the break in its curve, and diagnose it again.",
)
NO_REFERENCES = Obstacle(
    "without reference models, noise cannot be told from bias",
    "Give a known floor with noise=, or stronger models that can read this table with references=.",
)


def too_few(what: str) -> Obstacle:
    reason = f"no model tried does better, but so few {what} would hide most patterns"
    return Obstacle(reason, f"Collect more {what}, and diagnose again.", forecast_holds=False)


def advised(found: Diagnosis, *, obstacle: Obstacle | None, unit: str, known_noise: bool) -> Diagnosis:
    """With its headline, advice and target status. `unit` is what there can be more of: rows or groups."""
    headline, advice = _finding(found, obstacle, unit, known_noise)
    status = None
    if found.target_error is not None:
        status, sentence = _target(found, found.target_error)
        advice.insert(0, sentence)
    return replace(found, headline=headline, advice=tuple(advice), target_status=status)


def _finding(found: Diagnosis, obstacle: Obstacle | None, unit: str, known_noise: bool) -> tuple[str, list[str]]:
    if found.shares is None or found.verdict == "unclear":
        obstacle = obstacle or (
            _doubt(found.shares["bias"], found.shares["variance"], unit) if found.shares else NO_SPLIT
        )
        forecast = [_more_rows(found, unit)] if obstacle.forecast_holds else []
        return f"Unclear: {obstacle.reason}.", [obstacle.remedy, *forecast]
    share = percent(found.shares[found.verdict].value)
    if found.verdict == "bias":
        return f"Bias is the main thing to fix ({share} of the error): the model misses a pattern in the data.", [
            "Try a more flexible model, more features or interactions, less regularisation, or longer training.",
            _more_rows(found, unit),
        ]
    if found.verdict == "variance":
        return f"Variance is the main thing to fix ({share} of the error): the model chases its sample.", [
            "Try a simpler model, more regularisation, or bagging. Boosting is no cure for variance.",
            _more_rows(found, unit),
        ]
    claim = "the model is near the floor you gave" if known_noise else "no model tried does better with these features"
    if not known_noise and found.shares["noise"].high < CLEARLY_BEATEN:
        claim = f"no model tried does better by more than about {percent(1 - found.shares['noise'].value)}"
    return f"Most of the error is noise ({share}): {claim}.", [
        f"Look for new features or cleaner labels. Neither more {unit} nor another model is likely to help much.",
        *(["Check the labels of the suspect rows first."] if found.suspects else []),
    ]


def _doubt(bias: Estimate, variance: Estimate, unit: str) -> Obstacle:
    """Why neither part wins, and what would settle it."""
    named = f"bias ({percent(bias.value)})", f"variance ({percent(variance.value)})"
    if min(bias.low, variance.low) > 0.05:
        return Obstacle(
            f"{' and '.join(named)} both matter, and neither is clearly larger",
            "Try a change that can cut both, such as an ensemble or another family: whyerr remedies tests several.",
        )
    settle = f"To settle it, test changes directly (whyerr remedies), use more effort ('thorough'), or add {unit}."
    reducible = max(bias.value + variance.value, 0)
    if reducible < 0.2:
        return Obstacle(
            f"about {percent(reducible)} of the error looks reducible, but it could be more or less", settle
        )
    doubt = f"these {unit} cannot tell whether {' or '.join(named)} is the larger part of that"
    return Obstacle(f"about {percent(reducible)} of the error looks reducible, but {doubt}", settle)


def _more_rows(found: Diagnosis, unit: str) -> str:
    twice, fourfold = (1 - found.forecast(times * found.n_rows).value / (found.error.value or 1) for times in (2, 4))
    if fourfold < WORTH_MORE_ROWS or found.error.value <= 0:
        least = percent(WORTH_MORE_ROWS)
        return f"More {unit} are unlikely to help: four times as many would cut the error by under {least}."
    return f"Twice the {unit} should cut the error by about {percent(twice)}, and four times by {percent(fourfold)}."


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
