"""Remedies, the excess-risk split and suspect labels, against the lab's known truth and their targets."""

import argparse
import itertools
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sklearn import ensemble, linear_model, tree
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.dummy import DummyRegressor
from threadpoolctl import threadpool_limits

import whyerr
from whyerr import lab

PROBLEMS = ("wine", "linear", "sine", "friedman", "xor")
MODELS = ("linear", "tree", "forest")
CLASSES = {"wine": ((1, False), (2, True)), "sine": ((1, False), (5, False))}  # order, interactions
PARTS = ("error", "noise", "approximation", "estimation", "optimization")
ONE_PROCESS = {"n_jobs": 1, "progress": False}
FRESH_ROWS = 30_000  # With fewer, the truth has an error of its own that is not small beside the intervals.


def model_named(name, classify):
    kind = "Classifier" if classify else "Regressor"
    if name == "linear":
        return linear_model.LogisticRegression() if classify else linear_model.LinearRegression()
    if name == "tree":
        return getattr(tree, "DecisionTree" + kind)(random_state=0)
    return getattr(ensemble, "RandomForest" + kind)(30, random_state=0)


def excess_on_fresh_rows(model, X, y, fresh, best):
    """The risk less a constant. The true mean or class chances stand in for fresh labels, which only add noise."""
    predictions = clone(model).fit(X, y).predict(fresh)
    return -best[np.arange(len(best)), predictions].mean() if best.ndim == 2 else np.mean((predictions - best) ** 2)


def one_cure(case):
    """Every remedy is applied to the table, and its gain is then measured on fresh rows."""
    draw, (name, model_name, _) = case
    problem, model = getattr(lab, name)(), model_named(model_name, name == "xor")
    X, y = problem.sample(4000, random_state=draw)
    result = whyerr.remedies(model, X[:1000], y[:1000], random_state=draw, **ONE_PROCESS)
    fresh = problem.sample(FRESH_ROWS, random_state=1000 + draw)[0]
    truth = fresh, problem.best(fresh)
    now, gains = excess_on_fresh_rows(model, X[:1000], y[:1000], *truth), []
    for remedy in result.ranked:
        n = 1000 if remedy.model is not None else 2000 if remedy.name.startswith("twice") else 4000
        gains.append(now - excess_on_fresh_rows(model if remedy.model is None else remedy.model, X[:n], y[:n], *truth))
    top = result.ranked[0].gain
    return (
        top.low <= gains[0] <= top.high,
        (top.high - top.low) / result.error.value,
        gains[0],
        max(gains),
        result.error.value,
    )


def cures(each, quick):
    cases = [("sine", "tree", 0)] if quick else list(itertools.product(PROBLEMS, MODELS, range(6)))
    # Each run has its own seed. Runs that shared one would share their noise, and so miss together.
    inside, width, top, best, error = np.array(list(each(one_cure, enumerate(cases))), float).T
    yield (
        f"Top remedy's true gain inside its interval, {len(cases)} runs",
        f"{inside.mean():.0%}",
        "≥ 90%",
        inside.mean() >= 0.9,
    )
    yield "Mean width of that interval, over the error", f"{width.mean():.0%}", "≤ 30%", width.mean() <= 0.3
    for words, weights in (("summed", 1), ("each in units of its error", 1 / error)):
        reached = np.sum(top * weights) / np.sum(best * weights)
        yield f"Top remedy's true gain over the best candidate's, {words}", f"{reached:.0%}", "≥ 80%", reached >= 0.8


def one_table_of_noise(run):
    """Whether the result claims that anything beats the mean: in its finding, or by a gain that reaches past it."""
    rng = np.random.default_rng(run)
    model = (DummyRegressor(), model_named("linear", False), model_named("tree", False))[run % 3]
    result = whyerr.remedies(model, rng.normal(size=(200, 4)), rng.normal(size=200), random_state=run, **ONE_PROCESS)
    past_the_mean = any(remedy.gain.low > max(result.constant_gain.value, 0) for remedy in result.ranked if remedy.code)
    return result.finding != "no_signal" or past_the_mean


def noise(each, quick):
    claims = list(each(one_table_of_noise, range(2 if quick else 60)))
    words = f"Runs on pure noise that claim a gain over the mean, of {len(claims)}"
    yield words, f"{np.mean(claims):.1%}", "≤ 5%", np.mean(claims) <= 0.05


def polynomial(order, interactions):
    return lab.Polynomial(order, interactions=interactions)


def one_split(case):
    name, order, interactions, n, run = case
    X, y = getattr(lab, name)().sample(n, random_state=run)
    result = whyerr.excess_risk(polynomial(order, interactions), X, y, random_state=run, **ONE_PROCESS)
    return [(getattr(result, part).low, getattr(result, part).high) for part in PARTS]


def splits(each, quick, n=400):
    """On each problem, half of the runs use a class that is too small and half one that is large enough."""
    runs, names = 1 if quick else 50, " / ".join(PARTS)
    for name, classes in CLASSES.items():
        held, widths = [], []
        for shape in classes:
            exact = lab.excess_risk(getattr(lab, name)(), polynomial(*shape), n, n_fits=8 * runs + 8, **ONE_PROCESS)
            truth = np.array([getattr(exact, part).value for part in PARTS])
            cases = [(name, *shape, n, len(held) + run) for run in range(runs)]
            low, high = np.moveaxis(np.array(list(each(one_split, cases))), 2, 0)
            # A part that is exactly zero comes out of the lab's quadrature as rounding error.
            held += list((low - 1e-9 <= truth) & (truth <= high + 1e-9))
            widths += list((high - low) / truth[0])
        words = f"{name}, orders {classes[0][0]} and {classes[1][0]}, {n:,} rows, {len(held)} runs: coverage of {names}"
        held, widths = np.mean(held, axis=0), np.mean(widths, axis=0)
        yield words, " / ".join(f"{x:.0%}" for x in held), "≥ 88%", held.min() >= 0.88
        yield (
            f"{name}: mean widths over the error",
            " / ".join(f"{x:.0%}" for x in widths),
            "≤ 40%",
            widths.max() <= 0.4,
        )


def suspects(each, quick):
    X, y = load_digits(return_X_y=True)
    n, changed = (300, 15) if quick else (len(y), 90)
    X, y, rng = X[:n], y[:n], np.random.default_rng(0)
    rows = rng.choice(n, changed, replace=False)
    y[rows] = (y[rows] + rng.integers(1, 10, changed)) % 10
    found = whyerr.diagnose(linear_model.RidgeClassifier(), X, y, **ONE_PROCESS).suspects[:changed]
    hits = int(np.isin(found, rows).sum())
    yield (
        f"Changed labels among the top {changed} suspects, digits",
        str(hits),
        f"≥ {0.8 * changed:.0f}",
        hits >= 0.8 * changed,
    )


def one_cost(case):
    name, n, trees = case
    X, y = lab.xor(10).sample(n)
    started = time.process_time()
    getattr(whyerr, name)(ensemble.RandomForestClassifier(trees), X, y, **ONE_PROCESS)
    return time.process_time() - started


def cost(each, quick):
    n, trees = (200, 3) if quick else (5000, 100)
    slow, fast = each(one_cost, [(name, n, trees) for name in ("remedies", "diagnose")])
    words = f"CPU time of remedies over diagnose, forest of {trees} trees, {n:,} rows × 10"
    yield words, f"{slow / fast:.1f}×", "≤ 5×", slow / fast <= 5


def settle():
    threadpool_limits(1)
    warnings.simplefilter("ignore")


def main():
    parts = {part.__name__: part for part in (cures, noise, splits, suspects, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tiny smoke run, whose figures mean nothing")
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    parser.add_argument("--jobs", type=int, default=2, help="processes")
    options = parser.parse_args()
    settle()
    print("| Measure | Measured | Target | Met |\n|---|---|---|---|")
    with ProcessPoolExecutor(options.jobs, initializer=settle) as pool:
        for name in options.only:
            for words, figure, target, met in parts[name](map if options.quick else pool.map, options.quick):
                print(f"| {words} | {figure} | {target} | {'yes' if met else 'NO'} |", flush=True)


if __name__ == "__main__":
    main()
