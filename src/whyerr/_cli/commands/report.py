"""`whyerr report`: one page from saved results."""

import os

import click

from whyerr._cli.output import check_outputs
from whyerr._cli.pages import save_page
from whyerr._core.errors import InputError

MOST_RESULTS = 25  # Compared models are lettered.


@click.command("report", short_help="Draw a page from saved results, without refitting.")
@click.argument("files", metavar="RESULT.json...", nargs=-1, required=True)
@click.option("--html", metavar="PATH", help="Where to save the page; by default a new file, whyerr-report.html.")
def command(files: tuple[str, ...], html: str | None) -> None:
    """Draw one self-contained page from results that --json or to_json saved. Nothing is refitted.

    Diagnoses of several models on one table are compared side by side.
    """
    if len(files) > MOST_RESULTS:
        raise InputError(f"A page holds at most {MOST_RESULTS} results; got {len(files):,}. Report fewer at a time.")
    check_outputs({"html": html}, *files)
    from whyerr._render import comparison
    from whyerr._render.html import page
    from whyerr._results.loading import load

    results = [(os.path.basename(file), load(file)._shareable()) for file in dict.fromkeys(files)]
    try:
        text = page(comparison.stories(results))
    except InputError:
        raise
    except (ValueError, ArithmeticError) as error:
        # Loading checks each field's type and the main invariants, but not that every figure is one a run could give.
        names = " or ".join(map(repr, files))
        raise InputError(f"{names} seems damaged: its figures cannot be drawn ({error}). Save it again.") from error
    save_page(text, html, "whyerr-report")
