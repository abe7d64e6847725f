"""`whyerr lab`: the figures of the theory, computed on the spot."""

import click

from whyerr._core.wording import printable


@click.group("lab")
def command() -> None:
    """Draw the theory of supervised learning, on problems whose truth is known."""


@command.command("figures")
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
    from whyerr.lab._figures.catalogue import save_figures

    names = [name.strip() for given in only for name in given.split(",")]
    for path in save_figures(out, names, seed=seed, suffix=suffix):
        click.echo(printable(str(path)))


@command.command("list")
def list_figures() -> None:
    """Name the figures, and say what each shows."""
    from whyerr.lab._figures.catalogue import FIGURES

    width = max(map(len, FIGURES))
    for name, entry in FIGURES.items():
        click.echo(f"{name:{width}}  {entry.shows}")
