"""How close whyerr.diagnose comes to known answers, beside mlxtend and scikit-learn's learning curve.

Misses and widths are in points: hundredths of the error. Coverage is the per cent of 95% intervals that hold the truth.
"""

import argparse
import tempfile
import time
import warnings
import zlib
from unittest import mock

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from metric_settings import METRIC_SETTINGS
from problems import LEARNERS, PROBLEMS, SIZES, true_parts
from scipy.optimize import curve_fit
from settings import ROWS, SETTINGS
from sklearn.base import clone
from sklearn.model_selection import learning_curve

import whyerr

PARTS = ("noise", "bias", "variance")
FIGURES = ("error", *PARTS, "later")


def fresh(*name):
    """Samples that the method's constants have never seen."""
    return np.random.default_rng([zlib.crc32(repr(name).encode()), 2026])


def by_whyerr(learner, X, y, loss, **keywords):
    found = whyerr.diagnose(learner, X, y, loss=loss, n_jobs=1, progress=False, **keywords)
    estimates = {name: getattr(found, name) for name in FIGURES[:-1]} | {"later": found.forecast(4 * len(y))}
    figures = {name: (each.value, each.low, each.high) for name, each in estimates.items()}
    return figures | {"verdict": found.verdict, "fits": found.n_fits}


def by_mlxtend(learner, X, y, loss):
    """Its default 200 rounds on a 70/30 split. It has no noise term."""
    from mlxtend.evaluate import bias_variance_decomp

    cut, name = len(y) * 7 // 10, "mse" if loss == "squared" else "0-1_loss"
    error, bias, _ = bias_variance_decomp(clone(learner), X[:cut], y[:cut], X[cut:], y[cut:], name, random_seed=0)
    verdict = "bias" if 2 * bias > error else "variance"
    return {"error": (error,), "noise": (0,), "bias": (bias,), "variance": (error - bias,), "verdict": verdict}


def by_power_law(learner, X, y, loss):
    scoring = "neg_mean_squared_error" if loss == "squared" else "accuracy"
    sizes, _, scores = learning_curve(learner, X, y, scoring=scoring, shuffle=True, random_state=0)
    errors, sizes = (loss != "squared") - np.nanmean(scores, axis=1), sizes / len(y)

    def law(size, limit, height, power):
        return limit + height * size**-power

    start, limits = (errors[-1] / 2, errors[-1] / 2, 0.5), (0, (np.inf, np.inf, 2))
    fitted = curve_fit(law, sizes, errors, start, sigma=sizes**-0.5, bounds=limits, max_nfev=5000)[0]
    return {"error": (law(1, *fitted),), "later": (law(4, *fitted),)}


METHODS = {"whyerr": by_whyerr, "mlxtend": by_mlxtend, "learning curve": by_power_law}


def marks(found, truth):
    """The truth is itself a Monte Carlo figure, so an interval may miss it by half a point."""
    error, given = truth["error"], [name for name in FIGURES if name in found]
    miss = {name: 100 * abs(found[name][0] / found["error"][0] - truth[name] / error) for name in given}
    scores = {"forecast miss": miss["later"]} if "later" in miss else {}
    if "noise" in miss:
        scores |= {"split miss": sum(miss[part] for part in PARTS) / 2, "variance miss": miss["variance"]}
    if "verdict" in found and (right := clear_verdict(truth)):
        scores["verdict right"] = 100 * (found["verdict"] == right)
        scores["verdict wrong"] = 100 * (found["verdict"] not in (right, "unclear"))
    for name in (name for name in given if len(found[name]) == 3):
        _, low, high = found[name]
        scores[f"{name} covered"] = 100 * (low - error / 200 <= truth[name] <= high + error / 200)
        scores[f"{name} width"] = 100 * (high - low) / error
    return scores


def clear_verdict(truth):
    small, large = sorted(truth[part] / truth["error"] for part in ("bias", "variance"))
    if small + large <= 0.07:
        return "noise"
    return max(("bias", "variance"), key=truth.get) if small + large >= 0.25 and large >= 2 * small else None


def one_problem(name, learner_name, n, draws, with_mlxtend):
    warnings.simplefilter("ignore")
    problem = PROBLEMS[name]
    learner, rows = LEARNERS[problem.loss][learner_name], []
    truth = true_parts(problem, learner, n)
    for draw in range(draws):
        X, y = problem.sample(n, fresh(name, n, draw))
        for method, answer in METHODS.items():
            if method != "mlxtend" or (with_mlxtend and draw == 0):
                start = time.process_time()
                scores = marks(answer(learner, X, y, problem.loss), truth)
                seconds = {"CPU seconds": time.process_time() - start} if with_mlxtend and draw == 0 else {}
                rows.append({"method": method, **scores, **seconds})
    return rows


def split(args):
    """Each problem with each learner, at sizes that alternate. CPU time is on the cases that all methods ran."""
    cases = [
        (name, learner, SIZES[(i + j) % 2])
        for i, (name, problem) in enumerate(PROBLEMS.items())
        for j, learner in enumerate(LEARNERS[problem.loss])
    ]
    cases = cases[::30] if args.quick else cases
    found = run(
        args, (delayed(one_problem)(*case, args.draws or 1, i % args.peer_every == 0) for i, case in enumerate(cases))
    )
    table = found.groupby("method", sort=False).mean().T
    table.loc["diagnoses"] = found.groupby("method", sort=False).size()
    print(markdown(table, "figure"))


def one_setting(name, draws):
    warnings.simplefilter("ignore")
    setting, rows = (SETTINGS | METRIC_SETTINGS)[name], []
    truths = {learner: setting.true_parts(model) for learner, model in setting.learners.items()}
    for draw in range(draws):
        X, y, keywords = setting.sample(ROWS, fresh(name, draw))
        with tempfile.TemporaryDirectory() as fits:  # The learners share the reference models' fits.
            for learner, model in setting.learners.items():
                found = by_whyerr(model, X, y, setting.loss, **keywords, checkpoint=fits)
                rows.append({"kind": name.split("/")[0], **marks(found, truths[learner])})
    return rows


def losses(args):
    """Other losses and dependent rows, with a linear model and a tree of at least 20 rows a leaf."""
    report_settings(args, SETTINGS, args.draws or 20, widest=45)


def metrics(args):
    """Scores, costs and quantiles, with a linear model, a tree of at least 20 rows a leaf, and a booster."""
    report_settings(args, METRIC_SETTINGS, args.draws or 12)


def report_settings(args, settings, draws, widest=np.inf):
    names = [name for name in settings if name.startswith(args.kind)][:: 7 if args.quick else 1]
    found = run(args, (delayed(one_setting)(name, 1 if args.quick else draws) for name in names))
    means = found.groupby("kind", sort=False).mean()
    covered, widths = (means[[f"{name} {figure}" for name in FIGURES]] for figure in ("covered", "width"))
    table = means[["split miss", "forecast miss"]].assign(
        **{"coverage": covered.mean(axis=1), "lowest coverage": covered.min(axis=1), "width": widths.mean(axis=1)}
    )
    met = (table["split miss"] <= 10) & (table["coverage"] >= 88) & (table["width"] <= widest)
    print(markdown(table.assign(target=met.map({True: "met", False: "missed"})), "loss or rows"))


def one_large(name, learner_name, n):
    problem = PROBLEMS[name]
    learner, rng = LEARNERS[problem.loss][learner_name], np.random.default_rng(0)
    truth = true_parts(problem, learner, n, refits=(8 if problem.scatter else 21, 1), test_rows=100_000)
    scores = marks(by_whyerr(learner, *problem.sample(n, rng), problem.loss), truth)
    covered = sum(scores[f"{figure} covered"] for figure in FIGURES) / 100
    width = np.mean([scores[f"{figure} width"] for figure in FIGURES])
    return [
        {
            "case": f"{name}, {learner_name}",
            "split miss": scores["split miss"],
            "covered, of 5": covered,
            "width": width,
        }
    ]


def large(args):
    """The cheaper plan that large tables get."""
    cases = [("rough", "linear"), ("bump", "full tree"), ("additive", "boosting"), ("ring", "small tree")]
    n = 21_000 if args.quick else 100_000
    found = run(args, (delayed(one_large)(*case, n) for case in cases[: 1 if args.quick else None]))
    print(markdown(found.set_index("case"), f"{n:,} rows"))


def one_spared(name, learner_names, n, draws):
    """Each sample is diagnosed with the whole plan, and again as usual, which takes some of the same fits."""
    problem, rows = PROBLEMS[name], []
    learners = [LEARNERS[problem.loss][each] for each in learner_names]
    truths = [true_parts(problem, learner, n, refits=(16 if problem.scatter else 41, 3)) for learner in learners]
    for draw in range(draws):
        X, y = problem.sample(n, fresh(name, n, draw))
        with tempfile.TemporaryDirectory() as fits:
            for learner, truth in zip(learners, truths, strict=True):
                with (
                    mock.patch("whyerr._study.plan.AMPLE", np.inf),
                    mock.patch("whyerr._study.panel.FEWEST_UNITS_FOR_A_RACE", np.inf),
                ):
                    whole = by_whyerr(learner, X, y, problem.loss, checkpoint=fits)
                usual = by_whyerr(learner, X, y, problem.loss, checkpoint=fits)
                for plan, found in {"whole": whole, "spared": usual}.items():
                    rows.append({"kind": f"{n:,} rows, {plan}", "fits": found["fits"], **marks(found, truth)})
    return rows


def sparing(args):
    """Whether the fits that a large table is spared would have made its answer better."""
    cases = {
        "rough": ("linear", "forest"),
        "bump": ("full tree", "boosting"),
        "ring": ("small tree", "forest"),
        "four": ("linear", "full tree"),
    }
    calls = [(*case, n, args.draws or 6) for n in (3_000, 12_000) for case in cases.items()]
    found = run(args, (delayed(one_spared)(*call) for call in ([(*calls[0][:3], 1)] if args.quick else calls)))
    means = found.groupby("kind", sort=False).mean()
    covered, widths = (means[[f"{name} {figure}" for name in FIGURES]] for figure in ("covered", "width"))
    more = {"coverage": covered.mean(axis=1), "lowest coverage": covered.min(axis=1), "width": widths.mean(axis=1)}
    print(markdown(means[["fits", "split miss", "variance miss", "forecast miss"]].assign(**more), "plan"))


def run(args, calls):
    return pd.DataFrame([row for rows in Parallel(args.jobs)(calls) for row in rows])


def markdown(table, corner):
    def cell(value):
        return value if isinstance(value, str) else "" if np.isnan(value) else f"{value:.1f}"

    lines = [[corner, *table.columns], ["---", *["---:"] * table.shape[1]]]
    lines += [[name, *map(cell, row)] for name, row in table.iterrows()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (split, losses, metrics, large, sparing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="run this part; may be repeated")
    parser.add_argument("--draws", type=int, help="samples of each case (split 1, losses 20, metrics 12, sparing 6)")
    parser.add_argument("--kind", default="", help="of the losses or metrics, run only this one, such as poisson")
    parser.add_argument("--peer-every", type=int, default=1, help="run mlxtend on every k-th case")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="a smoke run")
    args = parser.parse_args()
    for name in args.only or parts:
        print(parts[name].__doc__, "\n", flush=True)
        parts[name](args)
