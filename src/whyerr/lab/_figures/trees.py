"""Trees: in ensembles on the wine problem, and pruned on XOR."""

from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier

from whyerr._core.arrays import Floats
from whyerr._core.wording import count
from whyerr._render.palette import COLOURS
from whyerr.lab._figures.experiments import WINE_ROWS, draw_parts, fit_once, mean_risk, refits
from whyerr.lab._figures.style import FAINT, INK, Table, log_x, panels, title
from whyerr.lab._problems import wine, xor
from whyerr.lab._truth import N_TEST, Truth

BAGGED = (1, 2, 4, 8, 16, 32)
BOOSTED = (1, 2, 5, 10, 20, 40, 100, 300)
XOR_ROWS = 400
PRICE = 0.02
CLASS_COLOURS = ("#7B3294", "#008837")


def _running_means(forest: RandomForestRegressor, X: Floats) -> Floats:
    totals = np.cumsum([tree.predict(X) for tree in forest.estimators_], axis=0)
    return np.array([totals[size - 1] / size for size in BAGGED])


def bagging_and_boosting(figure: Any, seed: int) -> Table:
    table, (left, right), truth = Table(), panels(figure, "AB", sharey=True), Truth(wine(), "squared", N_TEST, seed)
    # A forest that offers every feature to every split is plain bagging.
    bagging = RandomForestRegressor(BAGGED[-1], max_features=1.0)
    draw_parts(table, left, truth, BAGGED, refits(truth, bagging, WINE_ROWS, 20, extract=_running_means))
    staged = refits(truth, GradientBoostingRegressor(), WINE_ROWS, 20, stages=("n_estimators", BOOSTED))
    draw_parts(table, right, truth, BOOSTED, staged)
    log_x(left, BAGGED)
    log_x(right, [1, 3, 10, 30, 100, 300])
    left.set(xlabel="deep trees averaged", ylabel="squared error")
    right.set(xlabel="rounds of shallow trees")
    title(left, "Bagging lowers variance")
    title(right, "Boosting lowers bias, and raises variance")
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return table


def xor_pruning(figure: Any, seed: int) -> Table:
    table, (*maps, ax), problem = Table(), panels(figure, "ABC;DDD"), xor()
    truth, (X, y) = Truth(problem, "zero_one", N_TEST, seed), problem.sample(XOR_ROWS, seed)
    side = np.linspace(-1, 1, 200)
    grid = np.column_stack([axis.ravel() for axis in np.meshgrid(side, side)])

    def read(tree: DecisionTreeClassifier) -> Floats:
        return np.append([tree.get_n_leaves(), truth.risk_of(tree)], tree.predict(grid))

    trees = {"Stopped early": {"min_impurity_decrease": PRICE}, "Grown deep": {}, "Then pruned": {"ccp_alpha": PRICE}}
    for panel, (name, settings) in zip(maps, trees.items(), strict=True):
        (leaves, risk), regions = np.split(fit_once(DecisionTreeClassifier(**settings), X, y, read), [2])
        table.note(panel.get_label(), "leaves", leaves)
        table.note(panel.get_label(), "true risk", risk)
        shading = {"cmap": ListedColormap(CLASS_COLOURS), "alpha": 0.2, "vmin": 0, "vmax": 1}
        panel.imshow(regions.reshape(len(side), -1), extent=(-1, 1, -1, 1), origin="lower", **shading)
        for kind, marker in enumerate("o^"):
            panel.plot(*X[y == kind].T, marker, color=CLASS_COLOURS[kind], markersize=3, markeredgewidth=0)
        panel.set(xticks=(-1, 0, 1), yticks=(-1, 0, 1), xlabel="$x_1$", ylabel="$x_2$")
        title(panel, f"{name}\n{count(int(leaves), 'leaf', 'leaves')}, risk {risk:.2f}")
    prices = [0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.014, PRICE, 0.03, 0.05]
    for label, setting, style in (
        ("stopped when no split gains that much", "min_impurity_decrease", {"linestyle": ":", "mfc": "white"}),
        ("grown deep, then pruned at that price", "ccp_alpha", {}),
    ):
        staged = refits(truth, DecisionTreeClassifier(), XOR_ROWS, 30, stages=(setting, prices))
        table.line(ax, label, prices, [mean_risk(truth, fits) for fits in staged], INK, marker="o", **style)
    table.level(ax, "Bayes risk", problem.bayes_risk, COLOURS["noise"], linestyle="--")
    ax.axvline(PRICE, color=FAINT, linewidth=0.6)
    ax.text(PRICE * 1.03, 0.33, "A and C", color=FAINT, fontsize=9)
    log_x(ax, [0.001, 0.002, 0.005, 0.01, 0.02, 0.05])
    ax.set(xlabel="price of a leaf, in Gini impurity", ylabel="true risk", ylim=(0.05, 0.55))
    ax.legend(loc="upper left")
    title(ax, f"Mean over 30 samples of {XOR_ROWS} rows")
    return table
