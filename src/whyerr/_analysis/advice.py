"""What a diagnosis means and what to do about it, in plain words."""

import math
from dataclasses import replace
from typing import Literal

from whyerr._core.estimate import Estimate
from whyerr._core.wording import number, percent, span
from whyerr._results.diagnosis import Diagnosis

WORTH_MORE_ROWS = 0.03
FURTHEST_TRUSTED = 100  # times the table

Status = Literal["met", "within_reach", "out_of_reach", "below_noise"]


def advised(found: Diagnosis, *, obstacle: str | None, unit: str, known_noise: bool) -> Diagnosis:
    """With its headline, advice and target status. `obstacle` is a reason why no verdict can be given."""
    headline, advice = _finding(found, obstacle, unit, known_noise)
    status = None
    if found.target_error is not None:
        status, sentence = _target(found, found.target_error)
        advice.insert(0, sentence)
    return replace(found, headline=headline, advice=tuple(advice), target_status=status)


def _finding(found: Diagnosis, obstacle: str | None, unit: str, known_noise: bool) -> tuple[str, list[str]]:
    more_rows = _more_rows(found, unit)
    if found.drift:
        return f"Unclear: {obstacle}.", [
            "Retrain often, favour recent rows, or add features that explain the change.",
            "Do not count on the forecast: it assumes that old rows are as useful as new ones.",
        ]
    if found.shares is None:
        return f"Unclear: {obstacle}.", [
            more_rows,
            "To split the error, use a loss such as 'log', 'brier' or 'squared'.",
        ]
    if found.error.value == 0 or (obstacle and "no measurable" in obstacle):
        return f"Unclear: {obstacle}.", [
            "Check that no column gives the target away, then test on harder or newer rows."
        ]
    noise, bias, variance = (percent(found.shares[part].value) for part in ("noise", "bias", "variance"))
    if found.verdict == "bias":
        return f"Bias is the main thing to fix ({bias} of the error): the model misses a pattern in the data.", [
            "Try a more flexible model, more features or interactions, less regularisation, or longer training.",
            more_rows,
        ]
    if found.verdict == "variance":
        return f"Variance is the main thing to fix ({variance} of the error): the model chases its sample.", [
            "Try a simpler model, more regularisation, or bagging. Boosting is no cure for variance.",
            more_rows,
        ]
    if found.verdict == "noise":
        claim = (
            "the model is near the floor you gave" if known_noise else "no model tried does better with these features"
        )
        return f"Most of the error is noise ({noise}): {claim}.", [
            "Look for new features or cleaner labels. Neither more rows nor another model is likely to help much.",
            *(["Check the labels of the suspect rows first."] if found.suspects else []),
        ]
    reason, remedy = _doubt(found.shares["bias"], found.shares["variance"], unit)
    return f"Unclear: {obstacle or reason}.", [remedy, more_rows]


def _doubt(bias: Estimate, variance: Estimate, unit: str) -> tuple[str, str]:
    """Why neither part wins, and what would settle it."""
    if min(bias.low, variance.low) > 0.05:
        return (
            f"bias ({percent(bias.value)}) and variance ({percent(variance.value)}) both matter, and neither is clearly larger",
            "Try a change that can cut both, such as an ensemble or another family of model. remedies tests several.",
        )
    settle = f"To settle it, test changes directly with remedies, use effort='thorough', or add {unit}."
    if bias.value + variance.value < 0.2:
        return (
            f"about {percent(max(bias.value + variance.value, 0))} of the error looks reducible, too near little to call",
            settle,
        )
    return (
        f"these {unit} cannot tell whether bias ({percent(bias.value)}) or variance ({percent(variance.value)}) is larger",
        settle,
    )


def _more_rows(found: Diagnosis, unit: str) -> str:
    if found.error.value <= 0:
        return f"More {unit} have no measurable error to cut."
    twice, fourfold = (1 - found.forecast(times * found.n_rows).value / found.error.value for times in (2, 4))
    if fourfold < WORTH_MORE_ROWS:
        return f"More {unit} are unlikely to help: four times as many would cut the error by under {percent(WORTH_MORE_ROWS)}."
    return (
        f"Twice the {unit} should cut the error by about {percent(twice)}, and four times by about {percent(fourfold)}."
    )


def _target(found: Diagnosis, target: float) -> tuple[Status, str]:
    goal, needed = f"The target error of {number(target)}", found.rows_needed(target)
    if found.error.value <= target:
        doubt = (
            "" if found.error.high <= target else f", though not surely: the error may be {number(found.error.high)}"
        )
        return "met", f"{goal} is already met{doubt}."
    if found.noise is not None and target < found.noise.value:
        surely = "" if target < found.noise.low or found.noise.low == found.noise.high else "probably "
        return "below_noise", (
            f"{goal} is {surely}below the noise floor ({span(found.noise)}): it needs new features or cleaner labels."
        )
    if needed.value <= FURTHEST_TRUSTED * found.n_rows:
        most = "never" if math.isinf(needed.high) else f"as many as {number(needed.high, 2)}"
        return "within_reach", (
            f"{goal} is within reach at about {number(needed.value, 2)} rows (perhaps {number(needed.low, 2)}, perhaps {most})."
        )
    surely = "" if needed.low > FURTHEST_TRUSTED * found.n_rows else "probably "
    return "out_of_reach", (
        f"{goal} is {surely}out of this model's reach, even with {FURTHEST_TRUSTED} times the rows: change the model."
    )
