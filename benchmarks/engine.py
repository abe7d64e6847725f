"""The engine's speed and memory: the drop-in beside mlxtend, and two workers beside one. Meant for two idle cores.

Workers are started before any clock. Where mlxtend's 200 rounds would be slow, a few are timed and scaled, and the row
says so.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from measuring import CORES, Row, in_fresh_process, report, timed
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeRegressor

from whyerr._engine import Dataset, Engine, Job, Key, Schedule, Split, Task, prepare
from whyerr.compat import bias_variance_decomp

ROUNDS = 200


def table(n_rows: int, n_columns: int = 10) -> tuple[np.ndarray, np.ndarray]:
    return make_friedman1(n_rows, n_columns, noise=1.0, random_state=0)


def held_out(n_rows: int) -> tuple[np.ndarray, ...]:
    X, X_test, y, y_test = train_test_split(*table(n_rows), test_size=0.3, random_state=0)
    return X, y, X_test, y_test


def mlxtend(model: Any, n_rows: int, rounds: int) -> tuple[float, Any, str]:
    """The seconds of its default run, the result of `rounds` rounds, and words for the time."""
    from mlxtend.evaluate import bias_variance_decomp as decompose

    seconds, parts = timed(decompose, model, *held_out(n_rows), loss="mse", num_rounds=rounds, random_seed=0)
    seconds *= ROUNDS / rounds
    return seconds, parts, f"{seconds:,.2f} s" + (f", scaled from {rounds} of its rounds" if rounds < ROUNDS else "")


def faster(work: str, ours: float, theirs: float, words: str, target: float) -> Row:
    measured = f"{theirs / ours:.1f}× faster ({ours:.2f} s against {words})"
    return work, f"≥ {target:g}× faster than mlxtend", measured, theirs / ours >= target


def drop_in(shrink: int, tables: Path | None) -> Iterator[Row]:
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


def many_rounds(n_rows: int, rounds: int) -> None:
    bias_variance_decomp(Ridge(), *table(1_000, 5), *table(n_rows, 5), loss="mse", num_rounds=rounds, random_seed=0)


def rounds_memory(shrink: int, tables: Path | None) -> Iterator[Row]:
    n_rows = 1_000_000 // shrink
    few, many = (in_fresh_process(many_rounds, n_rows, rounds)[1] for rounds in (20, ROUNDS))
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


def workers(shrink: int, tables: Path | None) -> Iterator[Row]:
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


if __name__ == "__main__":
    report(__doc__, drop_in, rounds_memory, workers, shrink=200)
