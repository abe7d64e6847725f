"""How far a review of logged predictions can be trusted, and what it costs. `fixable` needs --tables."""

import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from measuring import Row, in_fresh_process, report
from scipy import signal, special
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyerr
from whyerr._stats.breaks import Series

TRAINED, LOGGED, FRESH = 1000, 1000, 6000
DRAWS = 5
QUIET = {"n_jobs": 1, "progress": False}


def frozen_models(tables: Path, draw: int) -> Iterator[tuple]:
    """A name, a loss, and the predictions, targets and columns of a log and of fresh rows."""
    for path in sorted(tables.glob("*.csv.gz")):
        frame = pd.read_csv(path).dropna(subset=["target"]).sample(frac=1, random_state=draw)
        y = frame.pop("target")
        X = pd.get_dummies(frame, dtype=float).astype(float)
        X = X.fillna(X.median()).clip(X.quantile(0.001), X.quantile(0.999), axis=1).to_numpy()
        if classify := y.dtype.kind not in "iuf" or y.nunique() <= 10:
            common = y.map(y.value_counts()).to_numpy() > len(y) / 100
            X, y = X[common], pd.factorize(y[common], sort=True)[0]
        y, ends = np.asarray(y), np.cumsum([TRAINED, LOGGED, FRESH])
        linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300) if classify else Ridge())
        boosted = (LGBMClassifier if classify else LGBMRegressor)(verbose=-1, n_jobs=1)
        for name, model in {"linear": linear, "boosted": boosted}.items():
            model.fit(X[:TRAINED], y[:TRAINED])
            said = (model.predict_proba if classify else model.predict)(X[: ends[-1]])
            log, fresh = ((said[a:b], y[a:b], X[a:b]) for a, b in pairwise(ends))
            for loss in ("log", "zero_one") if classify else ("squared",):
                yield f"{path.name.partition('.')[0]} {name}", loss, log, fresh


def error(loss: str, y: np.ndarray, said: np.ndarray) -> float:
    if loss == "zero_one":
        return float(np.mean(said.argmax(axis=1) != y))
    return log_loss(y, said, labels=range(said.shape[1])) if loss == "log" else mean_squared_error(y, said)


def judged(loss: str, log: tuple, fresh: tuple) -> tuple[float, ...]:
    """The corrector's gain on the fresh rows, `fixable` with its interval, and the miss of a second log of them."""
    review, (said, y, X) = whyerr.diagnose_predictions(*log, loss=loss, **QUIET), fresh
    corrected = review.corrector.correct(said, X)
    samples = [np.arange(len(y)), *np.random.default_rng(0).integers(len(y), size=(20, LOGGED))]
    gain, *others = (1 - error(loss, y[at], corrected[at]) / error(loss, y[at], said[at]) for at in samples)
    return (
        gain,
        review.fixable.value,
        review.fixable.low,
        review.fixable.high,
        np.mean(np.abs(np.subtract(others, gain))),
    )


def fixable(shrink: int, tables: Path | None) -> Iterator[Row]:
    if tables is None:
        return
    cases = [case for draw in range(max(DRAWS // shrink, 1)) for case in frozen_models(tables, draw)][::shrink]
    gain, value, low, high, luck = np.array([judged(*case[1:]) for case in cases]).T
    miss, held = 100 * np.mean(np.abs(value - gain)), np.mean((low <= gain) & (gain <= high))
    median, bias = 100 * np.median(np.abs(value - gain)), 100 * np.mean(value - gain)
    measured = f"{miss:.1f} points; median {median:.1f}, bias {bias:+.1f}; the gain is {gain.mean():.0%}"
    yield f"`fixable` against the gain on fresh rows, {len(cases)} logs", "≤ 3.5 points", measured, miss <= 3.5
    yield (
        "The same miss, had the corrector been tested on 1,000 further rows",
        "",
        f"{100 * luck.mean():.1f} points",
        True,
    )
    yield "Its interval holds that gain", "≥ 90%", f"{held:.0%}", held >= 0.9


def best_predictor(shrink: int, tables: Path | None) -> Iterator[Row]:
    claims = []
    for run in range(63 // shrink):
        rng, loss = np.random.default_rng(run), ("squared", "log", "zero_one")[run % 3]
        X = rng.normal(size=((200, 500, 1000)[run // 3 % 3], 4))
        best = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2
        if loss == "squared":
            y = best + rng.standard_t(5, len(X)) * np.exp(X[:, 0] / 3)
        else:
            y = 1 * (rng.random(len(X)) < (best := special.expit(best)))
        review = whyerr.diagnose_predictions(best, y, X, loss=loss, **QUIET)
        claims.append(review.fixable.low > 0 or any(each.gain for each in review.actions))
    yield (
        f"A gain is claimed for the best predictor, {len(claims)} logs",
        "≤ 5%",
        f"{np.mean(claims):.1%}",
        np.mean(claims) <= 0.05,
    )


def dependent(rng: np.random.Generator, n_rows: int, correlation: float) -> np.ndarray:
    """A stationary autoregression with unit variance."""
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=n_rows + 500))[500:]


def searched(residuals: np.ndarray) -> Series:
    """As a review gives them: the mistakes, or the sizes and the signs of the residuals."""
    return Series(np.abs(residuals), np.ones(len(residuals)), np.arange(len(residuals)), 0.95, np.sign(residuals))


def wandering(rng: np.random.Generator, n_rows: int, spread: float = 1 / 3) -> np.ndarray:
    """Independent residuals, the logarithm of whose scatter remembers 50 rows."""
    return rng.normal(size=n_rows) * np.exp(spread * dependent(rng, n_rows, 0.98))


def steady_logs(shrink: int, tables: Path | None) -> Iterator[Row]:
    rng, lengths = np.random.default_rng(0), (100, 300, 1000, 2000, 20_000)
    logs = {
        "independent residuals": lambda n: rng.normal(size=n),
        "heavy tails": lambda n: rng.standard_t(3, n),
        "correlation 0.8": lambda n: dependent(rng, n, 0.8),
        "correlation 0.95": lambda n: dependent(rng, n, 0.95),
        "correlation 0.98": lambda n: dependent(rng, n, 0.98),
        "correlation 0.98, under independent noise": lambda n: 2 * dependent(rng, n, 0.98) + rng.normal(size=n),
        "a scatter that wanders": lambda n: wandering(rng, n),
        "a scatter that wanders widely": lambda n: wandering(rng, n, 0.8),
        "10% mistakes": lambda n: 1.0 * (rng.random(n) < 0.1),
        "mistakes whose rate wanders": lambda n: 1.0 * (rng.normal(size=n) + 0.6 * dependent(rng, n, 0.98) > 1),
    }
    for name, draw in logs.items():
        false = [np.mean([bool(searched(draw(n)).changes()) for _ in range(300 // shrink)]) for n in lengths]
        work = f"False breaks in {', '.join(map(str, lengths))} rows: {name}"
        yield work, "≤ 5%", ", ".join(f"{each:.1%}" for each in false), max(false) <= 0.05


def oracle_date(before: np.ndarray, after: np.ndarray, near: int) -> int:
    """From each row's log likelihood in both regimes: the date that is most often near, given that there is one break
    in the middle 70% of the log.
    """
    scores, edge = np.r_[0, np.cumsum(before - after)], int(0.15 * len(before))
    return edge + np.convolve(special.softmax(scores[edge:-edge]), np.ones(2 * near + 1), "same").argmax()


def breaks(shrink: int, tables: Path | None) -> Iterator[Row]:
    rng, n_rows, near = np.random.default_rng(0), 2000, 60
    logs = {
        "independent residuals, which grow by half": lambda after: rng.normal(size=n_rows) * (1 + after / 2),
        "heavy tails, which double": lambda after: rng.standard_t(3, n_rows) * (1 + after),
        "residuals of correlation 0.8, which double": lambda after: dependent(rng, n_rows, 0.8) * (1 + after),
        "residuals of correlation 0.8, which gain a bias of 2": lambda after: dependent(rng, n_rows, 0.8) + 2 * after,
        "residuals of correlation 0.95, which treble": lambda after: dependent(rng, n_rows, 0.95) * (1 + 2 * after),
        "a scatter that wanders, and then trebles": lambda after: wandering(rng, n_rows) * (1 + 2 * after),
    }
    rates = {f"mistakes, from 10% to {rate:.0%}": rate for rate in (0.25, 0.2)}
    for name in (*logs, *rates):
        runs = []
        for at in rng.integers(0.15 * n_rows, 0.85 * n_rows, 300 // shrink):
            after, rate = np.arange(n_rows) >= at, rates.get(name)
            log = 1.0 * (rng.random(n_rows) < np.where(after, rate, 0.1)) if rate else logs[name](after)
            best = oracle_date(*(np.log(np.where(log, p, 1 - p)) for p in (0.1, rate)), near) if rate else at
            found = searched(log).changes()
            runs.append((any(abs(each.at - at) <= near for each in found), bool(found), abs(best - at) <= near))
        dated, seen, oracle = np.mean(runs, axis=0)
        measured = f"{dated:.0%}; found in {seen:.0%}" + (f"; the oracle dates {oracle:.0%}" if rate else "")
        yield f"A break in {name}", "dated ≥ 90%", measured, dated >= 0.9


def stale_logs(shrink: int, tables: Path | None) -> Iterator[Row]:
    """In an incident, the squared error of the middle third is eight times that of the first."""
    rng, n_rows = np.random.default_rng(0), 1500
    logs = {
        "independent residuals": lambda: rng.normal(size=n_rows),
        "heavy tails": lambda: rng.standard_t(4, n_rows),
        "correlation 0.8": lambda: dependent(rng, n_rows, 0.8),
        "correlation 0.98": lambda: dependent(rng, n_rows, 0.98),
        "a scatter that wanders": lambda: wandering(rng, n_rows),
    }
    courses = {
        "steady": np.ones(n_rows),
        "an incident that passes": np.repeat([1, 8, 1], n_rows // 3),
        "an incident that leaves 1.7 times the error": np.repeat([1, 8, 1.7], n_rows // 3),
        "a drift to 1.7 times the error": np.linspace(1, 1.7, n_rows),
    }

    def advised(residuals: np.ndarray) -> bool:
        """The gap leaves no rows for a corrector, which has no part in this advice."""
        said, at = rng.normal(size=n_rows), np.arange(n_rows)
        review = whyerr.diagnose_predictions(said, said + residuals, time=at, gap=n_rows, **QUIET)
        return any("retrain" in each for each in review.advice)

    for name, draw in logs.items():
        rates = [np.mean([advised(draw() * each**0.5) for _ in range(200 // shrink)]) for each in courses.values()]
        work = f"Advice to retrain ({'; '.join(courses)}): {name}"
        yield work, "steady ≤ 5%", ", ".join(f"{each:.1%}" for each in rates), rates[0] <= 0.05


def equal_recipes(shrink: int, tables: Path | None) -> Iterator[Row]:
    """Every run has its own skill, and its own luck on each row. The second recipe's runs scatter twice as widely."""
    for n_runs in (1, 2, 3, 5):
        called = []
        for run in range(300 // shrink):
            rng = np.random.default_rng([n_runs, run])
            y = rng.normal(size=1000)
            recipes = {
                name: [
                    y + rng.normal(size=1000) * np.sqrt(1 + spread * (n_runs > 1) * rng.normal()) for _ in range(n_runs)
                ]
                for name, spread in (("a", 0.07), ("b", 0.14))
            }
            called.append(whyerr.compare_predictions(recipes, y).pairs[0].clear)
        yield (
            f"Equal recipes of {n_runs} runs are called different",
            "≤ 5%",
            f"{np.mean(called):.1%}",
            np.mean(called) <= 0.05,
        )


def large_log(n_rows: int, classify: bool, reviewed: bool) -> float:
    """CPU seconds."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 20))).add_prefix("x")
    said = X.x0 + X.x1
    y = said + np.sin(2 * X.x2) + X.x3 * X.x4 / 2 + rng.logistic(size=n_rows)
    said, y, start = special.expit(said) if classify else said, 1 * (y > 0) if classify else y, time.process_time()
    if reviewed:
        whyerr.diagnose_predictions(said, y, X, **QUIET)
    else:
        cross_val_score((LGBMClassifier if classify else LGBMRegressor)(verbose=-1, n_jobs=1), X, y, cv=5)
    return time.process_time() - start


def million(shrink: int, tables: Path | None) -> Iterator[Row]:
    for classify in (False, True):
        (ours, peak), (peer, _) = (
            in_fresh_process(large_log, 1_000_000 // shrink, classify, each) for each in (True, False)
        )
        work = f"A million rows × 20 of {'classes' if classify else 'values'}, over 5 folds of LightGBM"
        yield work, "≤ 1.0; < 2 GB", f"{ours / peer:.2f} ({ours:.0f} s); {peak:.2f} GB", ours <= peer and peak < 2


if __name__ == "__main__":
    report(__doc__, fixable, best_predictor, steady_logs, breaks, stale_logs, equal_recipes, million, shrink=10)
