"""What a page says about a result, in the order in which someone who decides would ask."""

from dataclasses import dataclass

from whyerr._core.wording import count, percent
from whyerr._render.pictures import Picture, pictures
from whyerr._render.summary import Block, Sentences, Summary
from whyerr._results.base import Result, Run

_LIKE_THESE = "The figures speak for new rows like these. They say nothing of another population, or of a changed one."
_FLOOR = "The noise is judged from the best models tried. A pattern that none of them can learn is counted as noise."
_WITH_A_FLOOR = ("comparison", "diagnosis", "excess_risk", "remedies", "sweep")
_LIMITS = {
    "capacity": ("These are bounds for the worst case. The real gap is usually far smaller.",),
    "comparison": (
        _LIKE_THESE,
        "A model that was tuned on these rows is flattered. Only the choice among these models is allowed for.",
    ),
    "decomposition": ("The refits are taken to be independent, and the test rows unseen by all of them.",),
    "diagnosis": (_LIKE_THESE, "The forecast assumes that the learning curve goes on smoothly."),
    "excess_risk": (_LIKE_THESE,),
    "extrapolation": (
        _LIKE_THESE,
        "The forecast assumes that the curve goes on smoothly, with the same model trained in the same way.",
    ),
    "lab_excess_risk": ("The figures are for a simulated problem, whose truth is known.",),
    "remedies": (_LIKE_THESE,),
    "selection": (_LIKE_THESE, "Only these candidates are allowed for. Any others tried on the same rows add luck."),
    "sweep": (_LIKE_THESE, "One setting was varied, with the others held fixed."),
}
# For the kinds whose summaries have no advice of their own.
_NEXT_STEPS = {
    "capacity": "To bound this model's error, certify it, on held-out rows if you have them.",
    "certificate": "Quote the bound with its assumptions. If the model is changed, certify it again on fresh rows.",
    "decomposition": "Work on the largest part that can be reduced: bias needs a more flexible model, and variance a "
    "steadier one or more rows.",
    "extrapolation": "Weigh the gain against the cost of the rows. One more run at a larger size would narrow it.",
    "selection": "Report the corrected score, not the winner's own.",
}


@dataclass(frozen=True, kw_only=True)
class Story:
    """All strings are plain text. `part` picks the colour beside the headline."""

    title: str
    headline: str
    precautions: tuple[str, ...] = ()
    model: str | None = None
    part: str | None = None
    causes: tuple[str, ...] = ()
    next_steps: tuple[str, ...] = ()
    pictures: tuple[Picture, ...] = ()
    numbers: tuple[Block, ...] = ()
    limits: tuple[str, ...] = ()
    record: tuple[tuple[str, str], ...] = ()


def tell(result: Result, summary: Summary) -> Story:
    said: dict[str, list[str]] = {"cause": [], "next_step": [], "limit": []}
    numbers = []
    for block in summary.blocks:
        if isinstance(block, Sentences) and block.role in said:
            said[block.role] += block.sentences
        else:
            numbers.append(block)
    if not said["next_step"] and result.kind in _NEXT_STEPS:
        said["next_step"].append(_NEXT_STEPS[result.kind])
    return Story(
        title=summary.title,
        headline=summary.headline,
        precautions=summary.precautions,
        model=result.run.model if result.run else None,
        part=getattr(result, "verdict", None),
        causes=tuple(said["cause"]),
        next_steps=tuple(said["next_step"]),
        pictures=tuple(pictures(result, summary.headline).values()),
        numbers=tuple(numbers),
        limits=(
            *said["limit"],
            *_standing_limits(result),
            *(each for each in result.notes if each not in result.precautions),
        ),
        record=_record(result.run or Run()),
    )


def _standing_limits(result: Result) -> tuple[str, ...]:
    run = result.run or Run()
    judged = getattr(result, "noise", None) and result.kind in _WITH_A_FLOOR
    limits = (*_LIMITS.get(result.kind, ()), *[_FLOOR] * bool(judged and "noise" not in dict(run.settings)))
    if (covered := getattr(result, "plan_covered", 1)) < 1:
        limits = (f"Time ran out after {percent(covered)} of the planned fits.", *limits)
    return limits


def _record(run: Run) -> tuple[tuple[str, str], ...]:
    shape = [count(n, noun) for n, noun in ((run.n_rows, "row"), (run.n_columns, "feature")) if n is not None]
    record = {
        "Target": run.target,
        "Data": " × ".join(shape),
        "Source": run.source,
        "Fingerprint": run.table_digest,
        "Model": run.model,
        "Seed": None if run.seed is None else str(run.seed),
        "Settings": ", ".join(f"{name}={value}" for name, value in run.settings),
        "Versions": ", ".join(f"{name} {version}" for name, version in run.versions),
    }
    return tuple((name, value) for name, value in record.items() if value)
