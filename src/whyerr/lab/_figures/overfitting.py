"""One sample of wines, fitted by polynomials of rising order."""

from typing import Any

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._models.polynomial import Polynomial
from whyerr._render.palette import COLOURS
from whyerr.lab._figures.experiments import WINE_ROWS, fit_once
from whyerr.lab._figures.style import INK, Table, panels, title
from whyerr.lab._problems import wine
from whyerr.lab._truth import N_TEST, TEST, Truth, draw


def _errors(orders: range, interactions: bool, seed: int) -> Floats:
    """The training loss, the test error and the true risk, each by order."""
    truth = Truth(wine(), "squared", N_TEST, seed)
    train, test = wine().sample(WINE_ROWS, seed), draw(wine(), N_TEST, seed, TEST)

    def read(fit: Polynomial) -> list[Any]:
        return [*(np.mean((fit.predict(X) - y) ** 2) for X, y in (train, test)), truth.risk_of(fit)]

    return np.transpose([fit_once(Polynomial(order, interactions=interactions), *train, read) for order in orders])


def _frame(figure: Any, orders: range, heading: str) -> tuple[Table, Any]:
    (ax,) = panels(figure, "A")
    ax.set(xticks=orders, xlabel="order of the polynomial", ylabel="mean squared error")
    title(ax, heading)
    return Table(), ax


def _finish(table: Table, ax: Any, orders: range, train: Floats) -> Table:
    table.line(ax, f"training loss on {WINE_ROWS} rows", orders, train, COLOURS["train_error"], marker="o")
    table.level(ax, "Bayes risk", wine().bayes_risk, COLOURS["noise"], linestyle="--")
    ax.legend()
    return table


def training_loss(figure: Any, seed: int) -> Table:
    orders = range(1, 10)
    table, ax = _frame(figure, orders, "A larger class always fits its own sample better")
    return _finish(table, ax, orders, _errors(orders, True, seed)[0])


def overfitting(figure: Any, seed: int) -> Table:
    orders = range(1, 10)
    table, ax = _frame(figure, orders, "With interactions, the risk soars as the training loss falls")
    train, test, risk = _errors(orders, True, seed)
    table.line(ax, "true risk", orders, risk, INK, marker="o")
    table.line(ax, f"test error on {N_TEST:,} rows", orders, test, INK, marker="o", linestyle=":", mfc="white")
    ax.set_yscale("log")
    return _finish(table, ax, orders, train)


def restricted_class(figure: Any, seed: int) -> Table:
    orders = range(1, 6)
    table, ax = _frame(figure, orders, "Without interactions, the risk stays near the Bayes risk")
    train, _, risk = _errors(orders, False, seed)
    table.line(ax, "true risk", orders, risk, INK, marker="o")
    ax.margins(y=0.45)
    return _finish(table, ax, orders, train)
