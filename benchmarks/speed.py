"""Speed and memory beside scikit-learn's cross-validation and mlxtend, in one run. Meant for two idle cores, on Linux.

Workers are started before any clock, for whyerr and its peers alike, unless a row says otherwise. Where mlxtend's 200
rounds would be slow, a few are timed and scaled, and the row says so. Memory is the peak of the summed proportional
set sizes of a fresh process and its workers, which counts a shared page once.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.tree import DecisionTreeRegressor

import whyerr
from whyerr._engine import Dataset, Engine, Job, Key, Schedule, Split, Task, prepare
from whyerr.compat import bias_variance_decomp

ROUNDS = 200
CORES = 2
MODELS = {"ridge": Ridge, "boosting": HistGradientBoostingRegressor}
Row = tuple[str, str, str, bool]


def table(n_rows: int, n_columns: int = 10) -> tuple[np.ndarray, np.ndarray]:
    return make_friedman1(n_rows, n_columns, noise=1.0, random_state=0)


def held_out(n_rows: int) -> tuple[np.ndarray, ...]:
    X, X_test, y, y_test = train_test_split(*table(n_rows), test_size=0.3, random_state=0)
    return X, y, X_test, y_test


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def mlxtend(model: Any, n_rows: int, rounds: int) -> tuple[float, Any, str]:
    """The seconds of its default run, the result of `rounds` rounds, and words for the time."""
    from mlxtend.evaluate import bias_variance_decomp as decompose

    seconds, parts = timed(decompose, model, *held_out(n_rows), loss="mse", num_rounds=rounds, random_seed=0)
    seconds *= ROUNDS / rounds
    return seconds, parts, f"{seconds:,.2f} s" + (f", scaled from {rounds} of its rounds" if rounds < ROUNDS else "")


def warm_up() -> None:
    whyerr.diagnose(DecisionTreeRegressor(), *table(200), n_jobs=CORES, progress=False)


def faster(work: str, ours: float, theirs: float, words: str, target: float) -> Row:
    measured = f"{theirs / ours:.1f}× faster ({ours:.2f} s against {words})"
    return work, f"≥ {target:g}× faster than mlxtend", measured, theirs / ours >= target


def large_forest(shrink: int) -> Iterator[Row]:
    n_rows, model = 50_000 // shrink, RandomForestRegressor(50, random_state=0)
    work = f"`diagnose`, 50-tree forest, {n_rows:,} rows"
    cross_val_score(model, *table(50), cv=4, n_jobs=CORES)
    peer, _ = timed(cross_val_score, model, *table(n_rows), cv=5, n_jobs=CORES)
    warm_up()
    ours, _ = timed(whyerr.diagnose, model, *table(n_rows), progress=False)
    yield (
        work,
        "≤ 1.5× 5-fold `cross_val_score`",
        f"{ours / peer:.2f}× ({ours:.1f} s against {peer:.1f} s)",
        ours <= 1.5 * peer,
    )
    theirs, _, words = mlxtend(model, n_rows, 1)
    yield faster(work, ours, theirs, words, 25)


def small_forest(shrink: int) -> Iterator[Row]:
    n_rows, model = max(2_000 // shrink, 100), RandomForestRegressor(100 if shrink == 1 else 3, random_state=0)
    warm_up()
    ours, _ = timed(whyerr.diagnose, model, *table(n_rows), progress=False)
    theirs, _, words = mlxtend(model, n_rows, 5)
    yield faster(f"`diagnose`, default forest, {n_rows:,} rows", ours, theirs, words, 5)


def drop_in(shrink: int) -> Iterator[Row]:
    cases = [
        ("ridge", Ridge(), 2_000, ROUNDS, 5, 3.0),
        ("tree", DecisionTreeRegressor(random_state=0), 25_000 // shrink, 30, 1, 1.6),
    ]
    for name, model, n_rows, rounds, repeats, target in cases:
        data, options = held_out(n_rows), {"loss": "mse", "random_seed": 0}
        theirs, expected, words = min((mlxtend(model, n_rows, rounds) for _ in range(repeats)), key=lambda run: run[0])
        parts = bias_variance_decomp(model, *data, num_rounds=rounds, n_jobs=CORES, **options)
        if not np.allclose(parts, expected, rtol=1e-10, atol=0):
            raise SystemExit(f"The drop-in gave {parts} for {name}, and mlxtend {expected}.")
        ours = min(timed(bias_variance_decomp, model, *data, **options)[0] for _ in range(repeats))
        yield faster(f"Drop-in, {name}, {n_rows:,} rows, same numbers", ours, theirs, words, target)


def in_fresh_process(*arguments: Any) -> tuple[float, float]:
    """The seconds that `probe` reports, and the peak gigabytes of its processes."""
    child = subprocess.Popen([sys.executable, __file__, "--probe", json.dumps(arguments)], stdout=subprocess.PIPE)
    root, peak = psutil.Process(child.pid), 0
    while child.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_full_info().pss for each in (root, *root.children(recursive=True))))
        time.sleep(0.1)
    if child.returncode or child.stdout is None:
        raise SystemExit(f"The measurement {arguments} failed.")
    return float(child.stdout.read()), peak / 1e9


def probe(kind: str, n_rows: int, rounds: int = 0) -> float:
    if kind in MODELS:
        return timed(whyerr.diagnose, MODELS[kind](), *table(n_rows, 20), progress=False)[0]
    data = (*table(1_000, 5), *table(n_rows, 5))
    return timed(bias_variance_decomp, Ridge(), *data, loss="mse", num_rounds=rounds, random_seed=0)[0]


def scaling(shrink: int) -> Iterator[Row]:
    few, many = 100_000 // shrink, 1_000_000 // shrink
    allowed = 1 + 6 * many * 20 * 8 / 1e9
    for name in MODELS:
        (short, _), (long, peak) = in_fresh_process(name, few), in_fresh_process(name, many)
        work = f"`diagnose`, {name}, {few:,} to {many:,} rows × 20, with worker start-up"
        yield work, "time grows ≤ 11×", f"{long / short:.1f}× ({short:.1f} s to {long:.1f} s)", long <= 11 * short
        yield work, f"peak memory ≤ {allowed:.2f} GB", f"{peak:.2f} GB", peak <= allowed


def rounds_memory(shrink: int) -> Iterator[Row]:
    n_rows = 1_000_000 // shrink
    few, many = (in_fresh_process("drop-in", n_rows, rounds)[1] for rounds in (20, ROUNDS))
    # Sampling can miss one round's temporary arrays; keeping every round would add 1.4 GB.
    target = "peak memory flat (within 10%) from 20 to 200 rounds"
    yield f"Drop-in, {n_rows:,} test rows", target, f"{few:.2f} GB to {many:.2f} GB", many <= 1.1 * few


@dataclass(frozen=True)
class Halves:
    data: Dataset

    def size(self, sample: Key) -> int:
        return self.data.n_rows // 2

    def split(self, sample: Key) -> Split:
        rows = np.random.default_rng(sample).permutation(self.data.n_rows)
        return self.data.split(rows[: self.size(sample)], rows[-500:])


def workers(shrink: int) -> Iterator[Row]:
    from distributed import Client, LocalCluster

    source = Halves(prepare(*table(12_000 // shrink), classify=False))

    def run(n_trees: int, **schedule: Any) -> float:
        job = Job(RandomForestRegressor(n_trees), source, "value")
        with Engine({"forest": job}, schedule=Schedule(progress=False, **schedule)) as engine:
            return timed(engine.run, [Task("forest", (index,)) for index in range(8)])[0]

    n_trees = 5 if shrink > 1 else int(np.ceil(1.3 * 8 * 3 / run(3, n_jobs=1)))
    one = run(n_trees, n_jobs=1)
    run(1, n_jobs=CORES)
    times = {"joblib": run(n_trees, n_jobs=CORES)}
    with tempfile.TemporaryDirectory() as folder:
        place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": folder}
        with LocalCluster(n_workers=CORES, threads_per_worker=1, **place) as cluster, Client(cluster) as client:
            run(1, client=client)
            times["Dask"] = run(n_trees, client=client)
    for (name, two), target in zip(times.items(), (1.7, 1.5), strict=True):
        work = f"Two {name} workers against one process, fits of {one / 8:.1f} s"
        yield work, f"≥ {target}× faster", f"{one / two:.2f}× ({two:.1f} s against {one:.1f} s)", one / two >= target


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (large_forest, small_forest, drop_in, scaling, rounds_memory, workers)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    parser.add_argument("--quick", action="store_true", help="a smoke run on small tables, whose figures mean nothing")
    parser.add_argument("--probe", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.probe:
        print(probe(*json.loads(options.probe)))
        return
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    print("| Work | Target | Measured | Met |\n|---|---|---|---|")
    for name in options.only:
        for *cells, met in PARTS[name](200 if options.quick else 1):
            print("|", " | ".join([*cells, "yes" if met else "**no**"]), "|", flush=True)


if __name__ == "__main__":
    main()
