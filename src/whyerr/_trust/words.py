"""A certificate, a capacity and a selection, in words."""

import math

from whyerr._core.losses import described
from whyerr._core.wording import count, number, span, whole, with_span
from whyerr._report.summary import Block, Sentences, Summary, TextTable
from whyerr._trust.results import OUT_OF_BAG, Capacity, Certificate, Selection

METHODS = {
    "clopper_pearson": "Clopper-Pearson (exact binomial)",
    "betting": "betting",
    "approximate": "approximate (envelope of the t and Hall intervals)",
    "occam": "Occam (description length)",
    "vc": "Vapnik's relative VC bound",
    "pac_bayes_first_order": "first-order PAC-Bayes, out of bag",
    "pac_bayes_tandem": "tandem PAC-Bayes, out of bag",
}

USEFUL_GAP = 0.05
DELTA = 0.05

CANDIDATES_SHOWN = 5


def metric_title(result: Certificate) -> str:
    metric = described(result.loss)
    if not metric.splits or metric.output == "score":
        return f"mean {result.loss} loss"
    return f"mean {metric.title}" if metric.titles_one_row else metric.title


def rounded_up(bound: float) -> str:
    """A bound to three digits. Rounding down would claim more than was shown."""
    if bound <= 1e-300:
        return number(bound)
    unit = 10.0 ** (math.floor(math.log10(bound)) - 2)
    return number(math.ceil(round(bound / unit, 9)) * unit)


def summarise_certificate(result: Certificate) -> Summary:
    rows = [("observed", number(result.observed)), ("upper bound", rounded_up(result.bound))]
    if result.interval is not None:
        rows.append(("approximate interval", span(result.interval)))
    rows += [("best constant guess", number(result.baseline)), ("method", METHODS[result.method])]
    if result.n_tried > 1:
        rows.append(("models tried", whole(result.n_tried) if result.n_tried < 10**15 else "over 10^15"))
    title = metric_title(result)
    blocks: list[Block] = [
        TextTable(title[0].upper() + title[1:], ("", ""), tuple(rows)),
        Sentences("Assumptions", (result.assumptions,), "limit"),
    ]
    if result.vacuous:
        blocks.append(Sentences("What to do instead", (_instead(result),), "next_step"))
    if tighter := _tighter(result):
        blocks.append(TextTable("A tighter claim, if the losses stay as they are", ("bound", "needs about"), tighter))
    sample = count(result.n_rows, "training row" if result.trained_on else "held-out row")
    sample += f" in {count(result.n_groups, 'group')}" if result.n_groups else ""
    kind = "Approximate bound" if result.method == "approximate" else "Certificate"
    return Summary(f"{kind}: {sample}", _headline(result), tuple(blocks))


def _headline(result: Certificate) -> str:
    where = "a new group" if result.n_groups else "new rows"
    claim = f"{result.confidence * 100:g}% confidence, the {metric_title(result)} on {where} is at most"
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
    if result.method in OUT_OF_BAG:
        return "Certify on held-out rows, which measure the vote itself and not its single trees."
    if result.trained_on:
        return "Certify on held-out rows, where the size of the model costs nothing, or fit a much smaller model."
    units = "groups" if result.n_groups else "rows"
    narrower = ", or declare a narrower range of losses" if result.method == "betting" else ""
    return f"Hold out more {units}{narrower}."


def _tighter(result: Certificate) -> tuple[tuple[str, str], ...]:
    # A forest's bound falls towards a multiple of its trees' error, not towards the observed one.
    limit = result.outlook[-1].bound if result.method in OUT_OF_BAG else result.observed
    margin = (min(result.bound, result.baseline) if result.baseline > limit else result.bound) - limit
    targets = (limit + margin / parts for parts in (2, 4, 10) if margin > 0)
    rows = []
    for target in targets:
        if math.isfinite(needed := result.rows_needed(target)):
            groups = f" in {number(needed * result.n_groups / result.n_rows, 2)} groups" if result.n_groups else ""
            rows.append((number(target), f"{number(needed, 2)} rows{groups}"))
    return tuple(rows)


def occam_gap(result: Capacity, n_rows: float) -> float:
    """Hoeffding's one-sided gap with the description length as ln K: the worst case over training errors."""
    return math.sqrt((result.description_length - math.log(DELTA)) / (2 * n_rows))


def rows_for_useful_gap(result: Capacity) -> int:
    return math.ceil((occam_gap(result, 1) / USEFUL_GAP) ** 2)


def summarise_capacity(result: Capacity) -> Summary:
    exact = result.vc_low == result.vc_high
    dimension = whole(result.vc_low) if exact else f"between {result.vc_low:,} and {result.vc_high:,}"
    size = [("trees", result.n_trees), ("splits", result.n_splits)]
    if result.family == "linear":
        size = [("parameters", result.n_parameters)]
    rows = (
        *((name, whole(value)) for name, value in size),
        ("ln K", f"at most {number(result.log_hypotheses)}"),
        ("description length", f"{number(result.description_length)} nats"),
        ("VC dimension", dimension),
    )
    meaning = (
        f"By Occam's bound, {count(rows_for_useful_gap(result), 'training row')} put the error rate within "
        f"{USEFUL_GAP} of the training error, with 95% confidence. A low training error needs fewer.",
        "certify(..., trained_on=True) gives the bound for your rows. Held-out rows almost always give a tighter one.",
    )
    return Summary(
        f"Capacity: {result.family}, {count(result.n_features, 'feature')}",
        f"ln K is at most {number(result.log_hypotheses)}, and the VC dimension is {dimension}.",
        (TextTable("Models of this size", ("", ""), rows), Sentences("What it means", meaning)),
    )


def summarise_selection(result: Selection) -> Summary:
    method = "nested cross-validation" if result.method == "nested" else "bootstrap of the choice"
    folds = result.fold_optimism
    luck = result.optimism - (folds or 0.0)
    luck = 0.0 if abs(luck) < 1e-12 * abs(result.naive) else luck
    about = "" if result.positive_class is None else f" for the class {result.positive_class!r}"
    headline = f"The winner scored {number(result.naive)}{about}; on new rows, expect {with_span(result.corrected)}."
    if folds is not None and number(result.naive - folds) != number(result.naive):
        headline += f" The search's folds are unsound, and {'raised' if folds > 0 else 'lowered'} its score"
        headline += f" by {number(abs(folds))}."
    rows = [
        ("naive", number(result.naive)),
        (f"corrected, with {result.confidence * 100:g}% interval", with_span(result.corrected)),
        *([] if folds is None else [("due to the folds", number(folds))]),
        ("luck", number(luck)),
        ("method", method),
    ]
    if result.effective_candidates is not None:
        rows.append(("effective candidates", f"{number(result.effective_candidates, 2)} of {result.n_candidates:,}"))
    direction = "higher" if result.greater_is_better else "lower"
    blocks: list[Block] = [
        TextTable(f"The winner's {result.metric}{about} ({direction} is better)", ("", ""), tuple(rows))
    ]
    if result.tied:
        shown = [(str(each), _score(result, each), result.candidates[each]) for each in result.tied[:CANDIDATES_SHOWN]]
        if len(result.tied) > CANDIDATES_SHOWN:
            shown.append(("", "", f"and {len(result.tied) - CANDIDATES_SHOWN:,} more"))
        others = len(result.tied) - 1
        rivals = "cannot be told from it" if folds is None else "may be as good or better on sound folds"
        title = f"The winner, and {count(others, 'candidate')} that {rivals}" if others else "A clear winner"
        blocks.append(TextTable(title, ("position", result.metric, "candidate"), tuple(shown)))
    return Summary(
        f"Winner's curse: {count(result.n_candidates, 'candidate')}, {count(result.n_rows, 'row')}",
        headline,
        tuple(blocks),
    )


def _score(result: Selection, position: int) -> str:
    score = result.scores[position]
    return "failed" if score is None else number(score)
