"""`whyerr.shift` on planted causes, and its time and memory on large tables.

The truth owes nothing to whyerr: the model is fitted on the whole old table, and its errors are taken on 200,000 fresh
rows of each population, weighted by the odds of being new, which are known in closed form.
"""

import argparse
import resource
import time
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed
from scipy import special
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score

import whyerr

PARTS = ("mix", "unfamiliar", "relation")
CULPRITS = {"mix": "x0", "unfamiliar": "x1", "relation": "x2"}
CAUSES = [(), ("harmless",), *((part,) for part in PARTS), PARTS[:2], PARTS[::2], PARTS[1:]]
MODELS = {
    "linear": (Ridge(), LogisticRegression()),
    "boosting": (HistGradientBoostingRegressor(max_iter=50), HistGradientBoostingClassifier(max_iter=50)),
}
HARD_SHARE, HARD_SHARE_NEW, FAR_SHARE = 0.15, 0.65, 0.25


@dataclass(frozen=True)
class Population:
    """Rows with x0 > 0 are noisy. Beyond 2, x1 turns against its old slope. x2 gains an effect. x7 does nothing."""

    classify: bool
    causes: tuple[str, ...] = ()

    def sample(self, n_rows, rng, n_columns=10):
        X = rng.normal(size=(n_rows, n_columns))
        hard = rng.random(n_rows) < (HARD_SHARE_NEW if "mix" in self.causes else HARD_SHARE)
        far = rng.random(n_rows) < FAR_SHARE * ("unfamiliar" in self.causes)
        X[:, 0] = np.abs(X[:, 0]) * np.where(hard, 1, -1)
        X[:, 1] = np.where(far, rng.uniform(2, 3, n_rows), rng.uniform(-2, 2, n_rows))
        X[:, 7] += "harmless" in self.causes
        signal = np.where(far, -X[:, 1] * (1 if self.classify else 0.2), X[:, 1]) + X[:, 3] - 0.5 * X[:, 4]
        signal += X[:, 2] * (2.5 if self.classify else 1.2) * ("relation" in self.causes)
        if self.classify:
            return X, (rng.random(n_rows) < special.expit(signal * np.where(hard, 0.1, 6))).astype(int)
        return X, signal + rng.normal(size=n_rows) * np.where(hard, 2, 0.7)

    def odds(self, X):
        """The density of this population over that of the old one."""
        odds = np.where(X[:, 1] > 2, np.inf, 1 - FAR_SHARE * ("unfamiliar" in self.causes))
        if "mix" in self.causes:
            odds *= np.where(X[:, 0] > 0, HARD_SHARE_NEW / HARD_SHARE, (1 - HARD_SHARE_NEW) / (1 - HARD_SHARE))
        return odds * np.exp(X[:, 7] - 0.5) if "harmless" in self.causes else odds


def true_parts(fitted, new, rng, n_rows=200_000):
    sides = []
    for population in (Population(new.classify), new):
        X, y = population.sample(n_rows, rng)
        sides.append(((fitted.predict(X) - y) ** 2.0, new.odds(X)))
    (old_losses, old_odds), (losses, odds) = sides
    familiar = odds <= 19
    relation = np.average(losses, weights=familiar / (1 + odds))
    relation -= np.average(old_losses, weights=(old_odds <= 19) * old_odds / (1 + old_odds))
    change, unfamiliar = losses.mean() - old_losses.mean(), losses.mean() - losses[familiar].mean()
    return {"change": change, "mix": change - unfamiliar - relation, "unfamiliar": unfamiliar, "relation": relation}


def one_run(model, classify, causes, seed, n_rows):
    rng, new = np.random.default_rng([seed, classify, CAUSES.index(causes)]), Population(classify, causes)
    model, (X, y) = MODELS[model][classify], Population(classify).sample(n_rows, rng)
    # A moment's limit leaves out the cures that refit, which are not scored here.
    result = whyerr.shift(model, X, y, *new.sample(n_rows, rng), random_state=seed, n_jobs=1, max_seconds=1e-9)
    truth = true_parts(clone(model).fit(X, y), new, rng)
    found = {part: getattr(result, part) for part in PARTS}
    slack = 0.002 * result.old_error.value  # The truth is simulated too.
    return (
        truth["change"],
        np.mean([abs(found[part].value - truth[part]) for part in PARTS]) / abs(truth["change"]),
        *(found[part].low - slack <= truth[part] <= found[part].high + slack for part in PARTS),
        bool(result.columns) and result.columns[0].name in [CULPRITS.get(cause) for cause in causes],
        result.verdict in (set(causes) - {"harmless"} or {"chance"}),
    )


def planted(model, runs, first_seed, n_rows, jobs):
    print("| Task | Planted | Change | Miss | Covered: mix | unfamiliar | relation | Column first | Verdict right |")
    print("|---|---|" + "---:|" * 7)
    for classify in (False, True):
        for causes in CAUSES:
            seeds = range(first_seed, first_seed + runs)
            found = Parallel(jobs)(delayed(one_run)(model, classify, causes, seed, n_rows) for seed in seeds)
            change, *shares = np.mean(found, axis=0)
            cells = [f"{share:.0%}" for share in shares]
            if not set(causes) & set(PARTS):
                cells[0] = cells[4] = ""
            task = "classification" if classify else "regression"
            print("|", " | ".join([task, " and ".join(causes) or "nothing", f"{change:.3f}", *cells]), "|", flush=True)


def cost(n_rows):
    """The model is ridge regression, whose own fits take almost no time. Both sides get one core."""
    from lightgbm import LGBMRegressor

    rng = np.random.default_rng(0)
    old, new = (Population(False, causes).sample(n_rows, rng, 30) for causes in ((), PARTS))
    start = time.process_time()
    whyerr.shift(Ridge(), *old, *new, n_jobs=1, progress=False)
    own, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    start = time.process_time()
    cross_val_score(LGBMRegressor(n_jobs=1, verbose=-1), *old, cv=5)
    peer = time.process_time() - start
    print(f"{n_rows:,} rows each side: {own:.1f} CPU-seconds, or {own / peer:.2f} cross-validations of LightGBM.")
    print(f"Peak memory of the process, with both tables: {peak:.2f} GB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["planted", "cost"])
    parser.add_argument("--model", choices=list(MODELS), default="linear")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=1500)
    parser.add_argument("--large-rows", type=int, default=100_000)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    if options.only != "planted":
        cost(options.large_rows)
    if options.only != "cost":
        planted(options.model, options.runs, options.first_seed, options.rows, options.jobs)
