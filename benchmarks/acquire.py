"""What `acquire` and `second_labels=` achieve, beside random rows, margin sampling and planted truth.

python benchmarks/acquire.py --tables FOLDER
"""

import time
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from measuring import in_fresh_process, report
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyerr
from whyerr._diagnose.inference.label_noise import read_label_noise
from whyerr._engine import store
from whyerr._study.options import Options
from whyerr._study.study import Study

LABELLED, ADDED, POOL, TESTED, DRAWS = 500, 500, 5000, 5000, 3
QUIET, QUICK = {"verbose": -1, "n_jobs": 1}, {"effort": "quick", "n_jobs": 1}


def error_of(model, X, y, test, weights=None):
    last = f"{model.steps[-1][0]}__" if hasattr(model, "steps") else ""
    said = clone(model).fit(X, y, **{} if weights is None else {f"{last}sample_weight": weights}).predict(test[0])
    return np.mean(said != test[1]) if y.dtype.kind == "i" else np.mean((said - test[1]) ** 2)


def read(path):
    frame = pd.read_csv(path)
    y = frame.pop("target")
    X = pd.get_dummies(frame, dtype=float).astype(float)
    X = X.fillna(X.median()).clip(X.quantile(0.001), X.quantile(0.999), axis=1)
    return X.to_numpy(), y.to_numpy(float) if y.dtype.kind in "if" else pd.factorize(y, sort=True)[0]


def by_margin(model, X, y, pool):
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import UncertaintySampling

    sampler = UncertaintySampling("margin_sampling", random_state=0)
    wrapped = SklearnClassifier(clone(model), classes=np.unique(y).astype(float))
    return sampler.query(X, y.astype(float), wrapped, candidates=pool, batch_size=ADDED)


def against_random(model, X, y, seed, *, margin):
    """The change in error against the mean of a few random draws, for whyerr's rows and for margin sampling's."""
    rng = np.random.default_rng(seed)
    old, pool, test, _ = np.split(rng.permutation(len(y)), np.cumsum([LABELLED, POOL, TESTED]))

    def after(added, weights=None):
        rows, weights = np.r_[old, pool[added]], weights and np.r_[np.ones(LABELLED), weights]
        return error_of(model, X[rows], y[rows], (X[test], y[test]), weights)

    result = whyerr.acquire(model, X[old], y[old], pool=X[pool], budget=ADDED, random_state=seed, n_jobs=1)
    random = np.mean([after(rng.permutation(POOL)[:ADDED]) for _ in range(DRAWS)])
    return {
        "whyerr": after(result.to_label, result.weights) / random - 1,
        "margin": after(by_margin(model, X[old], y[old], X[pool])) / random - 1 if margin else np.nan,
        "sampling": result.sampling,
    }


def choosing(shrink, tables):
    runs = []
    for path in sorted(tables.glob("*.csv.gz"))[::shrink] if tables else ():
        X, y = read(path)
        classify = y.dtype.kind == "i"
        name, linear = ("logistic regression", LogisticRegression(max_iter=300)) if classify else ("ridge", Ridge())
        booster = (LGBMClassifier if classify else LGBMRegressor)(**QUIET)
        for seed in range(3 if shrink == 1 else 1):
            for learner, model in {"LightGBM": booster, name: make_pipeline(StandardScaler(), linear)}.items():
                run = against_random(model, X, y, seed, margin=classify)
                runs.append({"table": path.name.split(".")[0], "learner": learner, **run})
    for learner, each in pd.DataFrame(runs).groupby("learner") if runs else ():
        median, n_worse = each["whyerr"].median(), (each["whyerr"] > 0.02).sum()
        found = f"{median:+.1%}; over 2% worse in {n_worse} of {len(each)}; {dict(Counter(each['sampling']))}"
        if learner == "LightGBM":
            met = median <= -0.08 and n_worse <= len(each) / 10
            yield f"{learner}, against random rows", "−8%; over 2% worse in a tenth", found, met
            medians = each.groupby("table")["whyerr"].median().sort_values()
            yield "By table", "", ", ".join(f"{table} {value:+.0%}" for table, value in medians.items()), True
        else:
            yield f"{learner}, against random rows", "no worse", found, median <= 0
        if len(classes := each.dropna()):
            both = (
                f"{classes[who].median():+.1%} ({(classes[who] > 0.02).sum()} worse)" for who in ("whyerr", "margin")
            )
            yield f"{learner} on classes: whyerr, and margin sampling", "", ", ".join(both), True


def planted_table(kind, classify, rng, n_rows):
    """Columns, three that could be bought, the labels in hand and the right ones."""
    X, offered = rng.normal(size=(n_rows, 5)), rng.normal(size=(n_rows, 3))
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + 0.7 * X[:, 2] + 0.2 * rng.normal(size=n_rows)
    signal += 1.5 * offered[:, 0] if kind == "column" else 0
    right, slips = (signal > 0) * 1 if classify else signal, rng.random(n_rows) < (0.15 if classify else 0.06)
    wrong = 1 - right if classify else right + rng.choice([-1, 1], n_rows) * rng.uniform(5, 10, n_rows)
    offered[:, 2] = X[:, 0] + 0.3 * offered[:, 2]
    return X, offered, np.where(slips, wrong, right) if kind == "relabel" else right, right


def planted_run(kind, seed):
    """Models and tasks take turns. Two columns or three are useless, and one of those restates a column in hand."""
    rng, classify = np.random.default_rng([seed, len(kind)]), seed % 2 == 1
    n_rows, budget = {"label": (150, 450), "relabel": (800, 150), "column": (600, 100)}[kind]
    trees = (DecisionTreeClassifier if classify else DecisionTreeRegressor)(min_samples_leaf=3)
    models = [(LGBMClassifier if classify else LGBMRegressor)(**QUIET), trees]
    model, (X, offered, y, right) = models[seed // 2 % 2], planted_table(kind, classify, rng, n_rows + 4000)
    columns = pd.DataFrame(offered[:n_rows], columns=["first", "second", "third"])
    columns.iloc[n_rows // 3 if seed % 3 == 0 else n_rows :, :2] = np.nan
    result = whyerr.acquire(
        model, X[:n_rows], y[:n_rows], budget=budget, new_columns=columns, random_state=seed, **QUICK
    )
    best = result.options[0]
    useless = [each for each in result.options if each.column and (kind, each.column) != ("column", "first")]
    run = {"first": best.kind == kind and best not in useless, "useless": any(each.recommended for each in useless)}
    gain = next(each.gain for each in result.options if each.kind == kind and each not in useless)
    old, wider = np.arange(n_rows), np.c_[X, offered[:, 0]] if kind == "column" else X
    labels = np.where(np.isin(np.arange(len(y)), result.to_relabel if kind == "relabel" else []), right, y)
    rows = np.arange(n_rows + budget * (kind == "label"))
    before = error_of(model, X[old], y[old], (X[-3000:], right[-3000:]))
    # A gain is a share of the error on labels like those in hand, wrong ones included.
    today = error_of(model, X[old], y[old], (X[-3000:], y[-3000:]))
    real = (before - error_of(model, wider[rows], labels[rows], (wider[-3000:], right[-3000:]))) / today
    return run | {
        "real": real,
        "said": gain.value if gain else np.nan,
        "held": bool(gain and gain.low <= real <= gain.high),
    }


def planted(shrink, tables):
    runs = {
        kind: pd.DataFrame([planted_run(kind, seed) for seed in range(24 // shrink)])
        for kind in ("label", "relabel", "column")
    }
    for kind, each in runs.items():
        found = f"{each['first'].sum()} of {len(each)}; said {each['said'].mean():.0%}, real {each['real'].mean():.0%}"
        yield (
            f"The planted {kind} is first",
            "90%",
            f"{found}; held in {each['held'].sum()}",
            each["first"].mean() >= 0.9,
        )
    useless = pd.concat(runs.values())["useless"]
    yield "Runs that recommend any useless column", "5%", f"{useless.sum()} of {len(useless)}", useless.mean() <= 0.05


def repeated_labels(case, n_rows, rng):
    """A model, columns, two labels for each row, and the true noise in the first."""
    X, hidden = rng.normal(size=(n_rows, 2)), rng.normal(size=n_rows)
    if case.startswith("values"):
        noise = rng.standard_t(5, (2, n_rows)) * np.sqrt(0.6) if "tails" in case else rng.normal(size=(2, n_rows))
        noise[1] *= 1.3 if "worse" in case else 1
        return LinearRegression(), X, 2 * X[:, 0] + 0.5 * hidden + noise, 1.0
    n_classes = 4 if "four" in case else 2
    right = np.digitize(X[:, 0] + 0.3 * hidden, [-0.7, 0, 0.7] if n_classes == 4 else [0])
    rates = (
        np.where(X[:, 1] > 0, 0.2, 0.0) if "uneven" in case else np.array([[0.1], [0.16 if "worse" in case else 0.1]])
    )
    slips = (rng.random((2, n_rows)) < rates) * rng.integers(1, n_classes, (2, n_rows))
    return LogisticRegression(), X, (right + slips) % n_classes, 0.1


def second_labels(shrink, tables):
    """The references are left out for speed, so the model's own predictions are the third opinion."""
    values, classes = ("", ", long tails", ", worse second"), ("", ", four", ", uneven", ", worse second")
    for case in (*(f"values{each}" for each in values), *(f"classes{each}" for each in classes)):
        found = []
        for seed in range(300 // shrink):
            rng, n_repeated = np.random.default_rng([seed, len(case)]), (30, 100, 400)[seed % 3]
            model, X, (y, again), noise = repeated_labels(case, 400, rng)
            again = np.where(np.arange(400) < n_repeated, again, np.nan)
            options = Options(second_labels=again, groups=False, time=False, **QUICK)
            with Study(model, X, y, options, with_floor=False) as study:
                study.add("model", model)
                evidence = study.cross_validate("model")
            bound = read_label_noise(evidence, evidence.estimate(*evidence.errors(evidence.on_rung(0)))).noise
            found.append((bound.low / noise, bound.value / noise) if bound else (np.inf, np.nan))
        low, value = np.array(found).T
        said = f"{np.mean(low <= 1):.1%}; over the truth, bound {np.median(low):.2f}, value {np.nanmedian(value):.2f}"
        yield f"The bound holds: {case}", "95%", said, np.mean(low <= 1) >= 0.95


def on_a_million(model, n_pool):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000 + n_pool, 20))
    y = np.sin(2 * X[:2000, 0]) + X[:2000, 1] * X[:2000, 2] + 0.3 * rng.normal(size=2000)
    y, seconds = y > 0 if hasattr(model, "predict_proba") else y, []
    whyerr.diagnose(model, X[:100], y[:100], **QUICK)
    store.MOST_BYTES = 0  # Or the second call would find the first one's reference models in memory.
    for analyse, more in ((whyerr.diagnose, {}), (whyerr.acquire, {"pool": X[2000:], "budget": 1000})):
        start = time.process_time()
        analyse(model, X[:2000], y, n_jobs=1, **more)
        seconds.append(time.process_time() - start)
    return seconds[1] / seconds[0] - 1


def million(shrink, tables):
    for model in (LGBMRegressor(**QUIET), LGBMClassifier(**QUIET), Ridge(), LogisticRegression()):
        added, peak = in_fresh_process(on_a_million, model, 1_000_000 // shrink)
        work = f"1,000 rows from a million, {type(model).__name__}"
        yield work, "adds 1 diagnosis; 2 GB", f"adds {added:.2f}; {peak:.2f} GB", added <= 1 and peak < 2


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report(__doc__, choosing, planted, second_labels, million, shrink=6)
