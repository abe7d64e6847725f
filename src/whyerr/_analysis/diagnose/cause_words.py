"""Patterns, slices, miscalibration and outliers in plain words, and what each calls for."""

from collections.abc import Sequence

from whyerr._core.estimate import Estimate
from whyerr._core.losses import described
from whyerr._core.wording import count, number, percent, percent_with_span
from whyerr._results.causes import Pattern, Slice
from whyerr._results.diagnosis import Diagnosis, Outlier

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


def listing(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]


def causes(found: Diagnosis) -> tuple[str, ...]:
    """A sentence on miscalibration, one on the patterns and what they leave, and one for each slice."""
    sentences = []
    error = f"the {described(found.stand_in).title}" if found.stand_in else "the error"
    if found.patterns:
        worth = [
            f"{each.description}, worth {percent_with_span(each.gain)}{'' if i else f' of {error}'}"
            for i, each in enumerate(found.patterns[:MOST_TOLD])
        ]
        more = len(found.patterns) - MOST_TOLD
        sentences.append(f"It misses {'; '.join(worth)}{f'; and {more} more' * (more > 0)}.{_unexplained(found)}")
    sentences += [_slice(each) for each in found.slices]
    if found.stand_in and sentences:
        sentences.append(f"This score is no mean over rows, so {error} stands in for it here.")
    sentences = sentences or [NOTHING + _unexplained(found)]
    sentences += [
        f"The model leaves out {listing([repr(name) for name in each.columns])}, which would remove "
        f"{percent_with_span(each.gain)} of {error}. The floor and the advice leave it out too, since it may be a leak "
        "or protected."
        for each in found.left_out[:MOST_TOLD]
        if each.gain.value >= WORTH_TELLING
    ]
    if fault := calibration_fault(found):
        sentences.insert(
            0, f"{_fault(found, fault)}, which makes {percent_with_span(_miscalibrated(found))} of the error."
        )
    return tuple(sentences)


def beaten_by(found: Diagnosis) -> float:
    """The share of the error that the best model tried does not make."""
    return 1 - found.reached.value / found.error.value if found.reached and found.error.value > 0 else 0.0


def is_beaten(found: Diagnosis) -> bool:
    return beaten_by(found) >= WORTH_TELLING


def _unexplained(found: Diagnosis) -> str:
    if found.stand_in:
        return ""
    left = beaten_by(found) - sum(each.gain.value for each in found.patterns) - _miscalibrated(found).value
    if left < WORTH_TELLING or not (found.patterns or found.verdict == "bias"):
        return ""
    if not found.patterns:
        return " What other models gain is spread over many columns, or needs three or more at once."
    return f" Other models remove a further {percent(left)}, which these patterns do not explain."


def _slice(each: Slice) -> str:
    times = f"{number(each.error.value / each.rest.value, 2)} times as much" if each.rest.value > 0 else "most"
    figures = f"{count(each.n_rows, 'row')}; {number(each.error.value)} against {number(each.rest.value)}"
    return (
        f"It errs {times} where {each.rule} ({figures}){f', and the excess is {each.excess}' if each.excess else ''}."
    )


def main_pattern(found: Diagnosis) -> Pattern | None:
    """The largest, if it is worth a place in the headline."""
    return found.patterns[0] if found.patterns and found.patterns[0].gain.value >= WORTH_TELLING else None


def pattern_advice(found: Diagnosis, of_trees: bool) -> list[str]:
    worthwhile = [each for each in found.patterns[:2] if each.gain.value >= WORTH_TELLING]
    if not worthwhile:
        return []
    features = listing([_FEATURES[each.shape].format(*map(repr, each.features)) for each in worthwhile])
    gain = percent(sum(each.gain.value for each in worthwhile))
    error = described(found.stand_in).title if found.stand_in else "error"
    if of_trees:
        return [
            f"Stack the model with a linear model that has {features}. That should remove about {gain} of the {error}, "
            "or more. The trees would gain little from such features themselves."
        ]
    return [f"Give the model {features}. That should remove about {gain} of the {error}."]


def slice_advice(found: Diagnosis) -> list[str]:
    """For the largest slice of each kind. One of bias is left to the patterns in its columns."""
    named = {column for each in found.patterns for column in each.columns}
    first: dict[str, Slice] = {}
    for each in found.slices:
        if each.excess and not (each.excess == "bias" and named.intersection(each.columns)):
            first.setdefault(each.excess, each)
    return [f"Where {each.rule}, the excess is {part}: {_CURES[part]}." for part, each in first.items()]


def _miscalibrated(found: Diagnosis) -> Estimate:
    """As a share of the error: nothing, unless recalibration surely helps."""
    if found.miscalibration is None or found.reliability is None or found.reliability.fault is None:
        return Estimate(0, 0, 0)
    removed = found.miscalibration
    return Estimate(*(min(end / found.error.value, 1) for end in (removed.value, removed.low, removed.high)))


def calibration_fault(found: Diagnosis, least: float = WORTH_TELLING) -> str | None:
    return found.reliability.fault if found.reliability and _miscalibrated(found).value >= least else None


def calibration_headline(found: Diagnosis) -> str:
    if (fault := calibration_fault(found, LARGE)) is None:
        return ""
    return f"{_fault(found, fault)}: recalibrating would remove {percent(_miscalibrated(found).value)} of the error. "


def calibration_advice(found: Diagnosis) -> list[str]:
    if (fault := calibration_fault(found)) is None:
        return []
    source = {
        "overconfident": "Or stop training sooner, or regularise more.",
        "underconfident": "Or regularise less.",
        "shifted": "If its training rows were resampled or weighted by class, that is the likely source.",
    }[fault]
    return [
        "Calibrate the model, as with scikit-learn's CalibratedClassifierCV. That should remove about "
        f"{percent(_miscalibrated(found).value)} of the error. {source}"
    ]


def _fault(found: Diagnosis, fault: str) -> str:
    if fault != "shifted":
        return f"The model is {fault}"
    assert found.reliability is not None
    if not found.reliability.outcome.startswith("class "):
        return "The model's probabilities favour some classes over others"
    high = sum(point.predicted - point.observed.value for point in found.reliability.points) > 0
    return f"The model's probabilities of {found.reliability.outcome} are too {'high' if high else 'low'}"


def outlier_headline(outliers: Sequence[Outlier]) -> str:
    if not outliers:
        return ""
    rows = listing([str(each.file_row or each.row) for each in sorted(outliers, key=lambda each: each.row)])
    place = "of the file" if outliers[0].file_row else "(counting from 0)"
    share = percent(sum(each.share for each in outliers))
    return f" {share} of the error comes from row{'s' * (len(outliers) > 1)} {rows} {place}."
