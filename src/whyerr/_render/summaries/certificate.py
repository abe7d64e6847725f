"""A certificate in words."""

import math

from whyerr._core.losses import described
from whyerr._core.wording import count, number, span
from whyerr._render.summary import Block, Sentences, Summary, Table
from whyerr._results.certificate import Certificate

METHODS = {
    "clopper_pearson": "Clopper-Pearson (exact binomial)",
    "betting": "betting",
    "approximate": "approximate (envelope of the t and Hall intervals)",
    "occam": "Occam (description length)",
    "vc": "Vapnik's relative VC bound",
    "pac_bayes_first_order": "first-order PAC-Bayes, out of bag",
    "pac_bayes_tandem": "tandem PAC-Bayes, out of bag",
}


def measure(result: Certificate) -> str:
    metric = described(result.loss)
    if not metric.splits or metric.output == "score":
        return f"mean {result.loss} loss"
    return f"mean {metric.title}" if metric.title.split(" of ")[0].endswith(("loss", "deviance")) else metric.title


def rounded_up(bound: float) -> str:
    """A bound to three digits. Rounding down would claim more than was shown."""
    if bound <= 1e-300:
        return number(bound)
    unit = 10.0 ** (math.floor(math.log10(bound)) - 2)
    return number(math.ceil(round(bound / unit, 9)) * unit)


def summarise(result: Certificate) -> Summary:
    rows = [("observed", number(result.observed)), ("upper bound", rounded_up(result.bound))]
    if result.interval is not None:
        rows.append(("approximate interval", span(result.interval)))
    rows += [("best constant guess", number(result.baseline)), ("method", METHODS[result.method])]
    if result.n_tried > 1:
        rows.append(("models tried", f"{result.n_tried:,}" if result.n_tried < 10**15 else "over 10^15"))
    blocks: list[Block] = [
        Table(measure(result)[0].upper() + measure(result)[1:], ("", ""), tuple(rows)),
        Sentences("Assumptions", (result.assumptions,), "limit"),
    ]
    if result.vacuous:
        blocks.append(Sentences("What to do instead", (_instead(result),), "next_step"))
    if tighter := _tighter(result):
        blocks.append(Table("A tighter claim, if the losses stay as they are", ("bound", "needs about"), tighter))
    sample = count(result.n_rows, "training row" if result.trained_on else "held-out row")
    sample += f" in {count(result.n_groups, 'group')}" if result.n_groups else ""
    kind = "Approximate bound" if result.method == "approximate" else "Certificate"
    return Summary(f"{kind}: {sample}", _headline(result), tuple(blocks))


def _headline(result: Certificate) -> str:
    where = "a new group" if result.n_groups else "new rows"
    claim = f"{result.confidence * 100:g}% confidence, the {measure(result)} on {where} is at most"
    if result.method == "approximate":
        headline = f"Approximate, not a guarantee: with about {claim} {rounded_up(result.bound)}."
    else:
        headline = f"With {claim} {rounded_up(result.bound)}."
    if (metric := described(result.loss)).per_row and metric.score_title:
        headline += f" So the {metric.score_title} is at least {number(math.floor(1000 * (1 - result.bound)) / 1000)}."
    headline += " That is vacuous: no better than guessing." if result.vacuous else ""
    if result.may_be_training_rows:
        headline += " But the model may have been fitted on these rows, and the bound is then false."
    return headline


def _instead(result: Certificate) -> str:
    if result.observed >= result.baseline:
        return "The model does no better than a constant guess on these rows. Improve it first: diagnose says how."
    if result.method.startswith("pac_bayes"):
        return "Certify on held-out rows, which measure the vote itself and not its single trees."
    if result.trained_on:
        return "Certify on held-out rows, where the size of the model costs nothing, or fit a much smaller model."
    units = "groups" if result.n_groups else "rows"
    narrower = ", or declare a narrower range of losses" if result.method == "betting" else ""
    return f"Hold out more {units}{narrower}."


def _tighter(result: Certificate) -> tuple[tuple[str, str], ...]:
    # A forest's bound falls towards a multiple of its trees' error, not towards the observed one.
    limit = result.outlook[-1].bound if result.method.startswith("pac_bayes") else result.observed
    margin = (min(result.bound, result.baseline) if result.baseline > limit else result.bound) - limit
    targets = (limit + margin / parts for parts in (2, 4, 10) if margin > 0)
    rows = []
    for target in targets:
        if math.isfinite(needed := result.rows_needed(target)):
            groups = f" in {number(needed * result.n_groups / result.n_rows, 2)} groups" if result.n_groups else ""
            rows.append((number(target), f"{number(needed, 2)} rows{groups}"))
    return tuple(rows)
