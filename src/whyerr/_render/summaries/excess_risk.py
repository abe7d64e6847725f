"""The excess-risk split in words."""

from whyerr._core.estimate import Estimate
from whyerr._core.wording import count, with_span
from whyerr._render.summaries.diagnosis import error_name
from whyerr._render.summary import Bar, Bars, Block, Sentences, Summary, Table
from whyerr._results.excess_risk import ExcessRisk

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
        "Get more rows, or use a smaller class or more regularisation.",
    ),
    "optimization": (
        "It is the solver: the fit stops well short of its own optimum",
        "Train for longer, scale the features, or use another solver. The class and the rows can stay as they are.",
    ),
}


def labels(result: ExcessRisk) -> dict[str, str]:
    """The parts that were measured or are known."""
    named = {"noise": "noise", "approximation": "approximation (the class)", "estimation": "estimation (the sample)"}
    return named | ({"optimization": "optimisation (the solver)"} if result.solver in ("exact", "iterative") else {})


def summarise(result: ExcessRisk) -> Summary:
    blocks: list[Block] = []
    error = f"The {error_name(result.loss)} is {with_span(result.error)}."
    if result.noise is None:
        headline, advice = f"{error} This score has no split.", "To split the error, use a loss such as squared or log."
    elif result.verdict != "unclear":
        headline, advice = f"{_CAUSES[result.verdict][0]}. {error}", _CAUSES[result.verdict][1]
    elif result.growing_class:
        headline = f"Unclear: this model's class grows with the sample, so the split means little. {error}"
        advice = "Use diagnose, whose split into bias and variance needs no fixed class."
    else:
        headline = f"Unclear: no one cause stands out. {error}"
        advice = "Use remedies, which tries changes to the class, the solver and the rows, and measures each."
    if result.noise is not None:
        bars = tuple(_bar(result, part, label) for part, label in labels(result).items())
        blocks.append(Bars(f"Where the error comes from, with {result.confidence * 100:g}% intervals", bars))
    model = "the converged model" if result.solver == "iterative" and result.noise is not None else "the model"
    ends = ((f"{model}, on its training rows", result.train_error), (f"{model}, on new rows", result.test_error))
    blocks.append(
        Table("The best of the class lies between", ("", ""), tuple((name, with_span(each)) for name, each in ends))
    )
    target = f" of {result.run.target}" if result.run and result.run.target else ""
    title = f"Excess risk{target}: {count(result.n_rows, 'row')}, {count(result.n_fits, 'fit')}"
    return Summary(title, headline, (*blocks, Sentences("What to do", (advice,), "next_step")))


def _bar(result: ExcessRisk, part: str, label: str) -> Bar:
    amount, whole = getattr(result, part), result.error.value or 1.0
    share = Estimate(*(end / whole for end in (amount.value, amount.low, amount.high)))
    if result.optimization is not None and result.optimization.low >= 0:
        share = Estimate(share.value, share.low, max(min(share.high, 1), share.value))
    return Bar(label, part, share, with_span(amount))
