"""The lab's two splits of the excess risk, in words."""

from whyerr._core.losses import described
from whyerr._core.wording import count, number, with_span
from whyerr._render.summary import Summary, Table
from whyerr._results.lab_excess_risk import LabExcessRisk


def cause_labels(result: LabExcessRisk) -> dict[str, str]:
    labels = {"approximation": "approximation (the class)"}
    if result.optimization is None:
        return labels | {"estimation": "estimation (sample and solver)"}
    return labels | {"estimation": "estimation (the sample)", "optimization": "optimisation (the solver)"}


def effect_labels(result: LabExcessRisk) -> dict[str, str]:
    return {"bias": described(result.loss).bias_title, "variance": "variance"}


def summarise(result: LabExcessRisk) -> Summary:
    def table(title: str, labels: dict[str, str]) -> Table:
        return Table(
            title, ("", ""), tuple((label, with_span(getattr(result, part))) for part, label in labels.items())
        )

    bridge = {
        "estimation_bias": "estimation bias (bias − approximation)",
        "estimation_variance": "estimation variance (the rest of estimation)",
    }
    return Summary(
        f"Excess risk: {result.loss} loss, {count(result.n_refits, 'refit')}, {count(result.n_rows, 'row')}",
        f"The risk is {with_span(result.error)}, which is {number(result.error.value - result.noise.value)} above the "
        f"noise of {number(result.noise.value)}.",
        (
            table(f"The excess by cause, with {result.confidence * 100:g}% intervals", cause_labels(result)),
            table("The same excess as bias and variance", effect_labels(result)),
            table("What ties the two", bridge),
        ),
    )
