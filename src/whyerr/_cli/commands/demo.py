from typing import Any

import click

import whyerr
from whyerr._cli import options as shared
from whyerr._cli.output import check_outputs, emit, tell


@click.command("demo")
@shared.outputs
def command(**options: Any) -> None:
    """Diagnose a decision tree on a real table, with no download."""
    check_outputs(options)
    tell(
        "A decision tree predicts a year's progress of diabetes in 442 patients, a table bundled with scikit-learn.", ""
    )
    from sklearn.datasets import load_diabetes
    from sklearn.tree import DecisionTreeRegressor

    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    # The fits are over sooner than workers could start.
    result = whyerr.diagnose(DecisionTreeRegressor(), X.to_numpy(), y.rename("progression"), n_jobs=1)
    emit(result, options)
    tell("", "Now try your own table: whyerr diagnose FILE --target COLUMN")
