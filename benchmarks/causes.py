"""Patterns, slices and suspects against what was planted, beside sliceline and cleanlab, and the time that they add.

The peers are optional: `pip install sliceline cleanlab`. sliceline gets the same held-out losses, with each column cut
in three, and names its best slice. cleanlab gets its defaults and cross-validated probabilities. A slice is found if it
and a reported one each have a third of their rows in the other, and a reported one is false if it has fewer.
"""

import argparse
import time
import warnings
from functools import cache
from importlib.util import find_spec

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from measuring import clocked
from scipy import sparse, special
from scipy.optimize import brentq
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyerr

ROWS, WORTH, EDGE = 1500, 0.1, 0.478  # Two normal columns both exceed EDGE on a tenth of the rows.
SERIAL = {"n_jobs": 1, "progress": False}
SHAPES = {"curve": (("x2",), lambda X: X[:, 2] ** 2 - 1), "pair": (("x2", "x3"), lambda X: X[:, 2] * X[:, 3])}


def diagnose(model, X, y, **options):
    """A given floor spares the reference models, which the search does not use."""
    return whyerr.diagnose(model, X, y, noise=0, effort="quick", **SERIAL, **options)


def line(X):
    return 1.5 * X[:, 0] - X[:, 1]


def model_for(loss):
    return Ridge() if loss in ("squared", "absolute") else LogisticRegression()


def flipped(X, rate, rng):
    """Two classes that a line tells apart but for flips, so that the error is the same everywhere."""
    return (X[:, 0] > 0) ^ (rng.random(len(X)) < rate)


def nothing_planted(case, seed):
    rng = np.random.default_rng([1, seed])
    X = rng.normal(size=(ROWS, 200 if case == "200 columns" else 12))
    model, noise, options = Ridge(), rng.normal(size=ROWS), {}
    if case == "heavy tails":
        noise = rng.standard_t(2.5, ROWS)
    elif case == "groups":
        options["groups"] = groups = np.arange(ROWS) // 25
        X[:, 4:8], noise = rng.normal(size=(60, 4))[groups], noise + rng.normal(size=60)[groups]
    elif case == "time":
        options["time"] = X[:, 5] = np.arange(ROWS)
        X[:, 4] = np.convolve(rng.normal(size=ROWS + 29), np.ones(30), "valid")
        noise += np.convolve(rng.normal(size=ROWS + 29), np.ones(30), "valid") / 5
    elif case == "uneven noise":
        noise *= np.exp(X[:, 2])
    elif case == "full tree":
        model = DecisionTreeRegressor()
        X = X[:, :3]
    elif case == "one neighbour":
        model, X = KNeighborsRegressor(1), X[:, :3]
    y = line(X) + noise
    if case in ("log", "zero_one", "tree of classes"):
        options["loss"] = "log" if case == "log" else "zero_one"
        model, y = LogisticRegression(), rng.random(ROWS) < special.expit(line(X))
        if case == "tree of classes":
            model, X = DecisionTreeClassifier(), X[:, :4]
    elif case == "tree's probabilities":
        X, options["loss"] = np.column_stack([X[:, :2] > 0, X[:, 2:4]]), "brier"
        model, y = DecisionTreeClassifier(min_samples_leaf=3), rng.random(ROWS) < special.expit(line(X) + X[:, 2] / 2)
    elif case == "even flips":
        model, y = DecisionTreeClassifier(max_depth=1), flipped(X, 0.1, rng)
    found = diagnose(model, X, y, **options)
    return bool(found.patterns), bool(found.slices)


def false_alarms(each):
    even = ("plain", "heavy tails", "groups", "time", "200 columns", "even flips")
    # In the others the error really is higher in some places, so a slice is no false alarm.
    classes = ("log", "zero_one", "tree of classes", "tree's probabilities")
    for case in (*even, "uneven noise", "full tree", "one neighbour", *classes):
        patterns, slices = np.mean(each(nothing_planted, case), axis=0)
        also = f", a slice in {slices:.0%}" * (case in even)
        yield f"Nothing planted: {case}", "≤ 5%", f"a pattern in {patterns:.0%}{also}"


@cache
def amplitude(loss, shape):
    """At which the best predictor errs `WORTH` less than the best linear one."""
    if loss in ("squared", "absolute"):
        X, noise = (rng := np.random.default_rng(2)).normal(size=(200_000, 4)), rng.normal(size=200_000)
        term, power = SHAPES[shape][1](X), 2 if loss == "squared" else 1
        centre = np.mean if loss == "squared" else np.median

        def worth(size):
            misses = noise + size * term
            return 1 - np.mean(np.abs(noise) ** power) / np.mean(np.abs(misses - centre(misses)) ** power)
    else:
        X = np.random.default_rng(2).normal(size=(30_000, 4))

        def worth(size):
            p = special.expit(line(X) + size * SHAPES[shape][1](X))
            linear = LogisticRegression().fit(np.r_[X, X], np.repeat([1, 0], len(X)), sample_weight=np.r_[p, 1 - p])
            q = linear.predict_proba(X)[:, 1]
            if loss == "log":
                return 1 + np.mean(special.entr(p) + special.entr(1 - p)) / np.mean(
                    p * np.log(q) + (1 - p) * np.log(1 - q)
                )
            return 1 - np.mean(np.minimum(p, 1 - p)) / np.mean(np.where(q > 0.5, 1 - p, p))

    return brentq(lambda size: worth(size) - WORTH, 0.01, 3, xtol=1e-3)


def planted_pattern(loss, shape, seed):
    rng = np.random.default_rng([3, seed])
    X, (columns, term) = rng.normal(size=(ROWS, 12)), SHAPES[shape]
    signal = line(X) + amplitude(loss, shape) * term(X)
    y = signal + rng.normal(size=ROWS) if loss in ("squared", "absolute") else rng.random(ROWS) < special.expit(signal)
    patterns = diagnose(model_for(loss), X, y, loss=loss).patterns
    gain = next((each.gain for each in patterns if each.columns == columns), None)
    return (1, gain.low <= WORTH <= gain.high, gain.value) if gain else (0, np.nan, np.nan)


def patterns(each):
    for loss in ("squared", "absolute", "log", "zero_one"):
        for shape in SHAPES:
            found, covered, gain = np.nanmean(each(planted_pattern, loss, shape), axis=0)
            measured = f"found in {found:.0%}; mean gain {gain:.1%}; covered in {covered:.0%}"
            yield f"A {shape} worth 10%, {loss} loss", "≥ 90% found", measured


def judged(masks, planted):
    found = any((mask & planted).sum() > max(mask.sum(), planted.sum()) / 3 for mask in masks)
    return found, sum((mask & planted).sum() < mask.sum() / 3 for mask in masks)


def rows_of(rule, frame):
    return frame.eval(rule.replace("≤", "<=")).to_numpy()


def planted_slice(loss, times, seed):
    rng = np.random.default_rng([4, seed])
    X = pd.DataFrame(rng.normal(size=(ROWS, 12))).add_prefix("x")
    planted = ((X.x2 > EDGE) & (X.x3 > EDGE)).to_numpy() & (times > 1)
    if loss == "squared":
        model, y = Ridge(), line(X.to_numpy()) + rng.normal(size=ROWS) * np.where(planted, times**0.5, 1)
    else:
        model, y = DecisionTreeClassifier(max_depth=1), flipped(X.to_numpy(), np.where(planted, times, 1) * 0.12, rng)
    found = diagnose(model, X.to_numpy(), y, loss=loss)
    ours = judged([rows_of(each.rule, X) for each in found.slices], planted)
    if not find_spec("sliceline"):
        return *ours, np.nan, np.nan
    from sliceline import Slicefinder

    bins = X.apply(lambda column: pd.qcut(column, 3, labels=False)).to_numpy()
    with warnings.catch_warnings(action="ignore"):
        peer = Slicefinder(alpha=0.95, k=1, max_l=3, min_sup=30, verbose=False).fit(bins, found.row_table()["loss"])
    return *ours, *judged(list(peer.transform(bins).T == 1) if len(peer.top_slices_) else [], planted)


def slices(each):
    for loss in ("squared", "zero_one"):
        for times in (3, 1):
            found, false, its_found, its_false = np.mean(each(planted_slice, loss, times), axis=0)
            measured = f"found {found:.0%}, {false:.2f} false a run; sliceline {its_found:.0%}, {its_false:.2f}"
            yield f"A slice with {times}× the error, {loss} loss", "≥ 90% found" if times > 1 else "none", measured


def labelled(name, rng):
    if name == "overlap":
        y = (np.arange(1000) < 120).astype(int)
        return rng.normal(size=(1000, 4)) + np.outer(y, [1, 0, 0, 0]), y
    if name == "blobs":
        y = rng.integers(0, 3, 1000)
        return rng.normal(size=(1000, 6)) + 2.5 * np.eye(6)[y], y
    X, y = {"cancer": load_breast_cancer, "digits": load_digits, "wine": load_wine}[name](return_X_y=True)
    return X[:900], y[:900]


def flipped_labels(name, rate, seed):
    X, y = labelled(name, rng := np.random.default_rng([5, seed]))
    wrong = rng.random(len(y)) < rate
    y = np.where(wrong, (y + rng.integers(1, y.max() + 1, len(y))) % (y.max() + 1), y)
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    ours = wrong[list(whyerr.diagnose(model, X, y, effort="quick", **SERIAL).suspects)]
    if not find_spec("cleanlab"):
        return wrong.sum(), ours.sum(), (~ours).sum(), np.nan, np.nan
    from cleanlab.filter import find_label_issues

    theirs = wrong[find_label_issues(y, cross_val_predict(model, X, y, method="predict_proba"), n_jobs=1)]
    return wrong.sum(), ours.sum(), (~ours).sum(), theirs.sum(), (~theirs).sum()


def suspects(each):
    for name, rate in (("overlap", 0), ("blobs", 0), ("blobs", 0.1), ("cancer", 0.1), ("wine", 0.1), ("digits", 0.05)):
        wrong, found, false, its_found, its_false = np.mean(each(flipped_labels, name, rate, fewer=8), axis=0)
        measured = f"of {wrong:.0f}: found {found:.0f}, {false:.0f} false; cleanlab {its_found:.0f}, {its_false:.0f}"
        yield f"{rate:.0%} of the labels flipped, {name}", "as many, fewer false", measured


def share_added(model, X, y, **options):
    with (
        clocked("whyerr._diagnose.reduce", "find_causes", time.process_time) as causes,
        clocked("whyerr._diagnose.treat", "missed_patterns", time.process_time) as patterns,
    ):
        start = time.process_time()
        whyerr.diagnose(model, X, y, **SERIAL, **options)
    spent = sum(causes + patterns)
    rest = time.process_time() - start - spent
    return f"{spent / rest:.1%} ({spent:.2f} s on {rest:.1f} s)"


def cost(each):
    X, y = make_friedman1(600, 5000, noise=1.0, random_state=0)
    small = make_friedman1(2000, 10, noise=1.0, random_state=0)
    cases = {
        "ridge, 2,000 rows": (Ridge(), *small),
        "logistic regression, 2,000 rows": (LogisticRegression(), small[0], small[1] > 14),
        "10-tree forest, 2,000 rows": (RandomForestRegressor(10), *small),
        "ridge, 100,000 rows × 20": (Ridge(), *make_friedman1(100_000, 20, noise=1.0, random_state=0)),
        "ridge, 600 sparse rows × 5,000": (Ridge(), sparse.csr_matrix(X * (X > 0.98)), y),
    }
    for name, arguments in cases.items():
        yield f"CPU time added: {name}", "≤ 15%", share_added(*arguments)
    # The references take minutes on this table, and leaving them out can only raise the share.
    yield "CPU time added: ridge, 600 rows × 5,000, no references", "≤ 15%", share_added(Ridge(), X, y, noise=0)


def main():
    parts = {part.__name__: part for part in (false_alarms, patterns, slices, suspects, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    def each(run, *arguments, fewer=1):
        seeds = range(max(options.runs // fewer, 1))
        return np.array(Parallel(options.jobs)(delayed(run)(*arguments, seed) for seed in seeds), dtype=float)

    print("| Case | Target | Measured |\n|---|---|---|")
    for name in options.only:
        for row in parts[name](each):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
