"""The theory's figures: their names, and how one is drawn and saved."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from whyerr._core.errors import InputError, unknown_name
from whyerr._core.files import StrPath, check_writable, write_atomically
from whyerr.lab._figures import theory, wine
from whyerr.lab._figures.style import STYLE, DrawnData


class Entry(NamedTuple):
    draw: Callable[[DrawnData, Any, int], None]
    inches: tuple[float, float]
    shows: str


ONE, TWO, THREE, DIAGRAM = (6.4, 4.0), (9.6, 4.0), (11.0, 3.9), (8.0, 4.2)
FIGURES = {
    "training-loss": Entry(wine.training_loss, ONE, "Training loss falls with the polynomial's order"),
    "overfitting": Entry(wine.overfitting, ONE, "Training loss, test error and true risk part ways"),
    "restricted-class": Entry(wine.restricted_class, ONE, "A typical sample's curves without interactions"),
    "approximation-diagram": Entry(theory.approximation, DIAGRAM, "The class inside all functions"),
    "approximation-gap": Entry(wine.approximation, TWO, "The gap that no number of rows closes"),
    "estimation-diagram": Entry(theory.estimation, DIAGRAM, "The sample's minimiser inside the class"),
    "estimation-gap": Entry(wine.estimation, TWO, "The gap that rows close, and three ways to choose the order"),
    "loss-slice": Entry(wine.loss_slice, ONE, "The training loss along one weight"),
    "descent-path": Entry(wine.descent_path, THREE, "Gradient descent on one, two and four weights"),
    "optimization-diagram": Entry(theory.optimization, DIAGRAM, "The solver's output beside the minimiser"),
    "optimization-gap": Entry(wine.optimization, TWO, "The gap that steps close"),
    "two-decompositions": Entry(theory.two_decompositions, (9.6, 6.4), "The three errors beside bias and variance"),
    "bias-limit": Entry(wine.bias_limit, ONE, "Bias approaches the approximation error as the rows grow"),
    "trade-off": Entry(theory.trade_off, (9.0, 6.4), "Bias falls and variance rises with the order"),
    "learning-curves": Entry(theory.learning_curves, TWO, "High bias and high variance against a target error"),
    "double-descent": Entry(theory.double_descent, TWO, "Simulated, beside its closed form"),
    "trade-off-losses": Entry(theory.three_losses, THREE, "The trade-off under three losses"),
    "bagging-boosting": Entry(wine.bagging_and_boosting, TWO, "Bagging cuts variance, and boosting cuts bias"),
    "uniform-bound": Entry(theory.uniform_bound, ONE, "The union bound against the real gap"),
    "xor-pruning": Entry(wine.xor_pruning, (9.0, 6.8), "A pruned tree finds what one stopped early misses"),
    "mean-to-gaussian": Entry(theory.mean_to_gaussian, (9.0, 6.4), "How a skewed mean nears the Gaussian"),
    "penalty-kernels": Entry(theory.penalty_kernels, (11.5, 6.0), "A penalty's spectrum, kernel, prior and fit"),
}
# Without these, each run's files would differ by a date.
UNDATED: dict[str, dict[str, Any]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def render(name: str, seed: int, suffix: str) -> tuple[bytes, DrawnData]:
    """The figure as a file's bytes, and its numbers."""
    entry, table, image = FIGURES[name], DrawnData(), io.BytesIO()
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        figure = Figure(figsize=entry.inches, layout="constrained")
        entry.draw(table, figure, seed)
        figure.savefig(image, format=suffix, metadata=UNDATED[suffix])
    return image.getvalue(), table


def save_figures(folder: StrPath, names: Iterable[str] = (), *, seed: int = 0, suffix: str = "png") -> Iterator[Path]:
    """Write NAME.suffix and NAME.csv for each name, or for all, and give each picture's path once it is there."""
    chosen = list(dict.fromkeys(names)) or list(FIGURES)
    for name in chosen:
        if name not in FIGURES:
            raise InputError(f"{unknown_name('figure', name, FIGURES)} `whyerr lab list` shows them all.")
    target = Path(folder).expanduser()
    try:
        target.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {str(folder)!r}: {error.strerror}. Choose another.") from error
    for name in chosen:
        check_writable(target / f"{name}.{suffix}")
        check_writable(target / f"{name}.csv")
    for name in chosen:
        image, table = render(name, seed, suffix)
        write_atomically(target / f"{name}.{suffix}", image)
        write_atomically(target / f"{name}.csv", _as_csv(table))
        yield target / f"{name}.{suffix}"


def _as_csv(table: DrawnData) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([("panel", "series", "x", "value", "low", "high"), *table.rows])
    return text.getvalue()
