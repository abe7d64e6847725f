"""An error as the score that its user knows, where it stands for one."""

from whyerr._core.estimate import Estimate
from whyerr._core.wording import score_with_span, with_span
from whyerr._results.score import Score


def score_name(score: Score) -> str:
    return score.name if score.positive_class is None else f"{score.name} for {score.positive_class!r}"


def as_known(error: Estimate, score: Score | None) -> str:
    return with_span(error) if score is None else score_with_span(score.of(error))
