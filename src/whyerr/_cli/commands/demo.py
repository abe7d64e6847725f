from typing import Any

import click

import whyerr
from whyerr._cli import options as shared
from whyerr._cli.output import check_outputs, emit, tell
from whyerr._cli.pages import save_page


@click.command("demo", short_help="Diagnose a bundled table, and write a report.")
@shared.outputs
def command(**options: Any) -> None:
    """Diagnose a decision tree on a real table, with no download, and write a report.

    Without --html, the report is a new file in this folder: whyerr-demo.html, or whyerr-demo-2.html if that is taken.
    """
    check_outputs(options)
    tell(
        "A decision tree predicts a year's progress of diabetes in 442 patients, a table bundled with scikit-learn.", ""
    )
    from sklearn.datasets import load_diabetes
    from sklearn.tree import DecisionTreeRegressor

    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    # The fits are over sooner than workers could start.
    result = whyerr.diagnose(DecisionTreeRegressor(), X.to_numpy(), y.rename("progression"), n_jobs=1)
    emit(result, options | {"html": None})
    tell("")
    save_page(result.to_html(), options["html"], "whyerr-demo", to_stderr=options["json"] == "-")
    tell("Now try your own table: whyerr diagnose FILE --target COLUMN")
