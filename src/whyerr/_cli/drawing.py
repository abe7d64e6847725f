"""The commands that only draw: one page from saved results, and the theory's figures."""

import os

import click

from whyerr._cli.output import check_outputs, save_page
from whyerr._core.errors import InputError
from whyerr._core.wording import printable

MOST_RESULTS = 25  # Compared models are lettered.


@click.command("report", short_help="Draw a page from saved results, without refitting.")
@click.argument("files", metavar="RESULT.json...", nargs=-1, required=True)
@click.option("--html", metavar="PATH", help="Where to save the page; by default a new file, whyerr-report.html.")
def report_command(files: tuple[str, ...], html: str | None) -> None:
    """Draw one self-contained page from results that --json or to_json saved. Nothing is refitted.

    Diagnoses of several models on one table are compared side by side.
    """
    if len(files) > MOST_RESULTS:
        raise InputError(f"A page holds at most {MOST_RESULTS} results; got {len(files):,}. Report fewer at a time.")
    check_outputs({"html": html}, *files)
    from whyerr._compare import plots
    from whyerr._report.page import page
    from whyerr._report.result import load

    results = [(os.path.basename(file), load(file)._shareable()) for file in dict.fromkeys(files)]
    try:
        text = page(plots.stories(results))
    except InputError:
        raise
    except (ValueError, ArithmeticError) as error:
        # Loading checks each field's type and the main invariants, but not that every figure is one a run could give.
        names = " or ".join(map(repr, files))
        raise InputError(f"{names} seems damaged: its figures cannot be drawn ({error}). Save it again.") from error
    save_page(text, html, "whyerr-report")


@click.group("lab")
def lab_command() -> None:
    """Draw the theory of supervised learning, on problems whose truth is known."""


@lab_command.command("figures")
@click.option("--out", metavar="DIR", required=True, help="The folder for the figures. It is made if need be.")
@click.option(
    "--only", metavar="NAME", multiple=True, help="Draw only this figure. Repeat it, or use commas, for more."
)
@click.option("--format", "suffix", type=click.Choice(["png", "svg", "pdf"]), default="png", show_default=True)
@click.option("--seed", type=click.IntRange(0), metavar="N", default=0, help="Another seed draws other samples.")
def figures(out: str, only: tuple[str, ...], suffix: str, seed: int) -> None:
    """Compute each figure, and save it with its numbers as CSV. Files of the same names are replaced."""
    if not out:
        raise click.BadParameter("give a folder, such as figures.", param_hint="--out")
    from whyerr.lab._figures import save_figures

    names = [name.strip() for given in only for name in given.split(",")]
    for path in save_figures(out, names, seed=seed, suffix=suffix):
        click.echo(printable(str(path)))


@lab_command.command("list")
def list_figures() -> None:
    """Name the figures, and say what each shows."""
    from whyerr.lab._figures import FIGURES

    width = max(map(len, FIGURES))
    for name, entry in FIGURES.items():
        click.echo(f"{name:{width}}  {entry.shows}")


COMMANDS = (report_command, lab_command)
