from typing import Any

import click

import whyerr
from whyerr._cli import options as shared
from whyerr._cli.output import check_outputs, emit, tell
from whyerr._cli.pages import save_page


def deliveries(n_rows: int = 2000) -> tuple[Any, Any]:
    """Simulated, with a rush at six in the evening that is worse at weekends, and erratic traffic on long trips."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    hour, distance = rng.uniform(10, 22, n_rows).round(1), rng.uniform(1, 10, n_rows).round(1)
    weekend, items = rng.random(n_rows) < 0.3, rng.integers(1, 7, n_rows)
    rush = (4 + 5 * weekend) * np.exp(-((hour - 18) ** 2) / 4)
    minutes = 10 + 2 * distance + 0.5 * items + rush + np.where(distance > 8, 4, 1.5) * rng.normal(size=n_rows)
    X = pd.DataFrame({"hour": hour, "distance": distance, "weekend": weekend, "items": items})
    return X, pd.Series(minutes, name="minutes")


@click.command("demo", short_help="Diagnose a model on a built-in table, and write a report.")
@shared.outputs
def command(**options: Any) -> None:
    """Diagnose a linear model on a simulated table, whose faults are known, and write a report.

    Without --html, the report is a new file in this folder: whyerr-demo.html, or whyerr-demo-2.html if that is taken.
    """
    check_outputs(options)
    tell(
        "A linear model predicts the minutes that 2,000 simulated deliveries take. It does not know of the evening",
        "rush, which is worse at weekends, and traffic makes trips over 8 km erratic. whyerr is told none of this.",
        "",
    )
    from sklearn.linear_model import LinearRegression

    # The fits are over sooner than workers could start.
    result = whyerr.diagnose(LinearRegression(), *deliveries(), effort="quick", n_jobs=1)
    emit(result, options | {"html": None})
    tell("")
    save_page(result.to_html(), options["html"], "whyerr-demo", to_stderr=options["json"] == "-")
    tell("Now try your own table: whyerr diagnose FILE --target COLUMN")
