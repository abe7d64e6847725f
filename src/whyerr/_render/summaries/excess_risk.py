"""The excess-risk split in words."""

from whyerr._core.estimate import Estimate
from whyerr._core.wording import count, with_span
from whyerr._render.summaries.diagnosis import error_name
from whyerr._render.summaries.scores import as_known, score_name
from whyerr._render.summary import Bar, Bars, Block, Sentences, Summary, Table
from whyerr._results.excess_risk import PARTS, ExcessRisk

_CAUSES = {
    "noise": (
        "It is mostly noise",
        "Look for new features or cleaner labels. No model tried does much better with these.",
    ),
    "approximation": (
        "It is the class: even its best member is far from the best possible",
        "Use a richer class: more features or interactions, or another family. More rows or training will not do it.",
    ),
    "estimation": (
        "It is the sample: there are too few rows to pick well from this class",
        "Get more rows, use a smaller class, or tune the regularisation with sweep.",
    ),
    "optimization": (
        "It is the solver: the fit stops well short of its own optimum",
        "Train for longer, scale the features, or use another solver. The class and the rows can stay as they are.",
    ),
}
# For each restraint: the headline, the advice, and its name in a sentence.
_RESTRAINTS = {
    "penalty": (
        "It is the penalty: the class holds much better models than it allows",
        "Weaken the penalty: sweep finds how far. The class and the rows can stay as they are.",
        "the penalty",
    ),
    "class weights": (
        "Class weights hold the model back: they pull the fit away from what this loss rewards",
        "Remove the class weights. If a rare class matters more, say so in the loss, as with CostLoss.",
        "the class weights",
    ),
    "objective": (
        "It is the objective: the model is trained for another loss than the one that you measure",
        "Train the same kind of model under the loss that you measure.",
        "the loss that it is trained for",
    ),
    "threshold": (
        "It is the threshold: the model's scores support better decisions than it makes",
        "Tune the decision threshold: remedies gives the code.",
        "the decision threshold",
    ),
    "greedy search": (
        "It is the greedy search: a much better tree of this depth exists, and the fit misses it",
        "Grow a deeper tree and prune it, or use a forest, or add the interaction as a feature.",
        "the greedy search",
    ),
}


def labels(result: ExcessRisk) -> dict[str, str]:
    """The parts that were measured or are known."""
    named = {"noise": "noise", "approximation": "approximation (the class)", "estimation": "estimation (the sample)"}
    if result.held_back_by not in (None, "greedy search"):
        named["estimation"] = f"estimation (sample, {result.held_back_by})"
    searched = result.optimization is not None and result.optimization.low < result.optimization.high
    known = searched or result.solver in ("exact", "iterative")
    return named | ({"optimization": "optimisation (the solver)"} if known else {})


def _is_to_blame(result: ExcessRisk) -> bool:
    """Whether a restraint is most of the part that the verdict names."""
    part = "optimization" if result.held_back_by == "greedy search" else "estimation"
    cost = result.held_back
    return cost is not None and result.verdict == part and cost.value > getattr(result, part).value / 2


def summarise(result: ExcessRisk) -> Summary:
    blocks: list[Block] = []
    name = score_name(result.score) if result.score else error_name(result.loss)
    error = f"The {name} is {as_known(result.error, result.score)}."
    if result.noise is None:
        headline, advice = f"{error} This score has no split.", "To split the error, use a loss such as squared or log."
    elif _is_to_blame(result):
        opening, advice, _ = _RESTRAINTS[str(result.held_back_by)]
        headline = f"{opening}. {error}"
    elif result.verdict != "unclear":
        headline, advice = f"{_CAUSES[result.verdict][0]}. {error}", _CAUSES[result.verdict][1]
    elif result.growing_class:
        headline = f"Unclear: this model's class grows with the sample, so the split means little. {error}"
        advice = "Use diagnose, whose split into bias and variance needs no fixed class."
    elif result.not_ruled_out and _leads(result):
        other = _RESTRAINTS[result.not_ruled_out][2] if result.not_ruled_out in _RESTRAINTS else "the solver"
        headline = (
            f"Unclear: the model has a limit that more rows will not lift, set by its class or by {other}. {error}"
        )
        advice = "Use remedies, which tries richer models and other ways to fit this one, and measures each."
    else:
        headline = f"Unclear: no one cause stands out. {error}"
        advice = "Use remedies, which tries changes to the class, the solver and the rows, and measures each."
    if result.noise is not None:
        whole = f"the error, {error_name(result.loss)}," if result.score else "the error"
        bars = tuple(_bar(result, part, label) for part, label in labels(result).items())
        blocks.append(Bars(f"Where {whole} comes from, with {result.confidence * 100:g}% intervals", bars))
    model = "the model" if result.noise is None else "the best fit found"
    ends = ((f"{model}, on its training rows", result.train_error), (f"{model}, on new rows", result.test_error))
    blocks.append(
        Table(
            "The best of the class lies between",
            ("", ""),
            tuple((end, as_known(each, result.score)) for end, each in ends),
        )
    )
    target = f" of {result.run.target}" if result.run and result.run.target else ""
    title = f"Excess risk{target}: {count(result.n_rows, 'row')}, {count(result.n_fits, 'fit')}"
    steps = [advice]
    if result.held_back_by is not None and result.held_back is not None:
        _, cure, restraint = _RESTRAINTS[result.held_back_by]
        steps.append(f"The cost of {restraint} is {with_span(result.held_back)}." + f" {cure}" * (cure != advice))
    return Summary(title, headline, (*blocks, Sentences("What to do", tuple(steps), "next_step")))


def _leads(result: ExcessRisk) -> bool:
    """Whether approximation is the largest part that can be reduced."""
    return max(PARTS[1:], key=lambda part: getattr(result, part).value) == "approximation"


def _bar(result: ExcessRisk, part: str, label: str) -> Bar:
    amount, whole = getattr(result, part), result.error.value or 1.0
    share = Estimate(*(end / whole for end in (amount.value, amount.low, amount.high)))
    if result.optimization is not None and result.optimization.low >= 0:
        share = Estimate(share.value, share.low, max(min(share.high, 1), share.value))
    return Bar(label, part, share, with_span(amount))
