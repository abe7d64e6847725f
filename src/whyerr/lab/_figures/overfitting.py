"""Samples of wines, fitted by polynomials of rising order."""

from typing import Any

import numpy as np

from whyerr._core.arrays import Floats
from whyerr._models.polynomial import Polynomial
from whyerr._render.palette import COLOURS
from whyerr.lab._figures.experiments import WINE_ROWS, fit_once, refits, risks_of
from whyerr.lab._figures.style import FAINT, INK, Table, panels, title
from whyerr.lab._problems import wine
from whyerr.lab._refits import fresh_keys
from whyerr.lab._truth import N_TEST, TEST, Truth, draw

SAMPLES = 100


def _errors(orders: range, seed: int) -> Floats:
    """The training loss, the test error and the true risk, each by order."""
    truth = Truth(wine(), "squared", N_TEST, seed)
    train, test = wine().sample(WINE_ROWS, seed), draw(wine(), N_TEST, seed, TEST)

    def read(fit: Polynomial) -> list[Any]:
        return [*(np.mean((fit.predict(X) - y) ** 2) for X, y in (train, test)), truth.risk_of(fit)]

    return np.transpose([fit_once(Polynomial(order, interactions=True), *train, read) for order in orders])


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
    return _finish(table, ax, orders, _errors(orders, seed)[0])


def overfitting(figure: Any, seed: int) -> Table:
    orders = range(1, 10)
    table, ax = _frame(figure, orders, "With interactions, the risk soars as the training loss falls")
    train, test, risk = _errors(orders, seed)
    table.line(ax, "true risk", orders, risk, INK, marker="o")
    table.line(ax, f"test error on {N_TEST:,} rows", orders, test, INK, marker="o", linestyle=":", mfc="white")
    ax.set_yscale("log")
    return _finish(table, ax, orders, train)


def restricted_class(figure: Any, seed: int) -> Table:
    orders = range(1, 6)
    table, ax = _frame(figure, orders, "Without interactions, the risk stays near the Bayes risk")
    truth, n = Truth(wine(), "squared", N_TEST, seed), WINE_ROWS
    staged = refits(truth, Polynomial(), n, SAMPLES, stages=("order", orders), with_training=True)
    targets = np.array([draw(wine(), n, seed, *key)[1] for key in fresh_keys(truth, n, SAMPLES)])
    risks = np.array([risks_of(truth, fits[:, :-n]) for fits in staged])
    losses = np.mean((staged[:, :, -n:] - targets) ** 2, axis=2)
    # The typical sample is the one that ranks nearest the middle at every order, and in how far its loss falls.
    ranks = np.vstack([risks, losses, losses[0] - losses[-1]]).argsort(axis=1).argsort(axis=1)
    typical = np.abs(ranks - (len(targets) - 1) / 2).max(axis=0).argmin()
    quartiles = np.quantile(risks, (0.25, 0.75), axis=1)
    for name, values in zip(("lower", "upper"), quartiles, strict=True):
        table.add("A", f"{name} quartile of the risk", orders, values)
    table.line(ax, "true risk, on a typical sample", orders, risks[:, typical], INK, marker="o")
    ax.fill_between(orders, *quartiles, color=FAINT, alpha=0.18, lw=0, label=f"middle half of {SAMPLES} samples")
    return _finish(table, ax, orders, losses[:, typical])
