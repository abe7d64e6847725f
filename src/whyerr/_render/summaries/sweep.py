"""A sweep in words."""

from typing import Any

from whyerr._core.wording import count, number, percent, with_span
from whyerr._render.summaries.diagnosis import error_name, part_labels
from whyerr._render.summaries.scores import as_known, score_name
from whyerr._render.summary import Sentences, Summary, Table
from whyerr._results.sweep import Sweep

LONGEST_VALUE = 40
MOST_ROWS = 25
_SHAPES = {
    "u": "The error falls and then rises along {param}",
    "falling": "The error falls along {param}, and does not measurably rise again",
    "rising": "The error rises along {param}, with no measurable dip",
    "flat": "No value of {param} is measurably better than another",
    "double_descent": "Double descent: the error peaks partway along {param}, and falls again beyond the peak",
}


def value_label(value: Any, longest: int = LONGEST_VALUE) -> str:
    text = f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())
    return text if len(text) <= longest else text[: longest - 1] + "…"


def summarise(result: Sweep) -> Summary:
    at = f"where the {score_name(result.score)} is" if result.score else "at"
    best = f"{value_label(result.best)}, {at} {as_known(result.error[result.best_index], result.score)}"
    lowest = "The best, by chance perhaps, is" if result.shape == "flat" else "The best value is"
    target = f" for {result.run.target}" if result.run and result.run.target else ""
    return Summary(
        f"Sweep of {result.param}{target}: samples of {count(result.n_rows, 'row')}, {count(result.n_fits, 'fit')}",
        f"{_SHAPES[result.shape].format(param=result.param)}. {lowest} {best}.",
        (_table(result), Sentences("What to do", _advice(result), "next_step")),
    )


def _table(result: Sweep) -> Table:
    marks = {"best": result.best_index, "simplest": result.simplest_index, "threshold": result.threshold_index}
    parts = {} if result.noise is None else {part: part_labels(result.loss)[part] for part in ("bias", "variance")}
    step = -(-len(result.values) // MOST_ROWS)
    rows = tuple(
        (
            value_label(value),
            as_known(result.error[i], result.score),
            *(number(getattr(result, part)[i].value) for part in parts),
            number((result.score.of(result.train_error[i]) if result.score else result.train_error[i]).value),
            ", ".join(mark for mark, index in marks.items() if index == i),
        )
        for i, value in enumerate(result.values)
        if i % step == 0 or i in marks.values()
    )
    name = result.score.name if result.score else error_name(result.loss)
    what, where = name if result.score else "error", "each value" if step == 1 else "some values"
    title = f"The {what} at {where}, with {result.confidence * 100:g}% intervals"
    if result.noise is not None:
        whole = f"each {error_name(result.loss)}" if result.score else "each"
        title += f". Of {whole}, {with_span(result.noise)} is noise"
    trained = "on training rows" if result.score else "training error"
    return Table(title, (result.param, name, *parts.values(), trained, ""), rows)


def _advice(result: Sweep) -> tuple[str, ...]:
    def setting(value: Any) -> str:
        return f"{result.param}={value_label(value)}"

    error, gap = result.error[result.best_index].value, result.gap[result.simplest_index]
    if result.shape == "flat":
        advice = [
            f"Spend no more time on {result.param} in this range. The simplest value is {value_label(result.simplest)}."
        ]
    elif result.simplest_index == result.best_index:
        advice = [f"Use {setting(result.best)}. No simpler value that was tried does as well."]
    else:
        advice = [
            f"Use {setting(result.best)}, or the simpler {setting(result.simplest)}, which is not measurably worse: it "
            f"errs more by {with_span(gap)}."
        ]
    if result.threshold_index is not None:
        beware = " The peak moves with the number of rows, so keep well clear of it." * (
            result.shape == "double_descent"
        )
        advice.append(
            f"The training error reaches zero at {setting(result.threshold)}: the interpolation threshold.{beware}"
        )
    if result.noise is not None and error > 0:
        low, high = (percent(min(end / error, 1)) for end in (result.noise.low, result.noise.high))
        advice.append(f"At the best value, {low} to {high} of the error is noise.")
    return tuple(advice)
