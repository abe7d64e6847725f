"""Clocks, peak memory and the table of results, for the speed benchmarks. Memory is read on Linux alone."""

import argparse
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

import cloudpickle
import psutil

CORES = 2
Row = tuple[str, str, str, bool] | tuple[str, str, str, bool, float]
Part = Callable[[int, Path | None], Iterator[Row]]


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


@contextmanager
def clocked(module: str, function: str, clock: Callable[[], float] = time.perf_counter) -> Iterator[list[float]]:
    """The seconds of each call that this module makes of the function."""
    spent, plain = [], getattr(import_module(module), function)

    def timed_call(*arguments: Any, **options: Any) -> Any:
        start, result = clock(), plain(*arguments, **options)
        spent.append(clock() - start)
        return result

    with mock.patch.object(import_module(module), function, timed_call):
        yield spent


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The function's small result, and the peak gigabytes of its process and its workers. A shared page counts once."""
    with subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        with child.stdin:
            cloudpickle.dump((function, arguments), child.stdin)
        root, peak = psutil.Process(child.pid), 0
        while child.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in (root, *root.children(recursive=True))))
            time.sleep(0.25)
        if child.returncode:
            raise SystemExit(f"The measurement {function.__name__} failed.")
        return pickle.load(child.stdout), peak / 1e9


def report(description: str, *parts: Part, shrink: int, repeatable: bool = False) -> None:
    """Run the parts that the command line asks for. Under --quick they divide their rows by `shrink`.

    If `repeatable`, each row ends with one more item: the figure by which its median run is found.
    """
    named = {part.__name__.replace("_", "-"): part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=named, default=list(named), help="the parts to run")
    parser.add_argument("--tables", type=Path, help="a folder of real tables: .csv.gz files with a column `target`")
    parser.add_argument("--quick", action="store_true", help="a smoke run on small tables, whose figures mean nothing")
    if repeatable:
        parser.add_argument("--runs", type=int, default=1, help="show each row's median of this many runs")
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    print("| Work | Target | Measured | Met |\n|---|---|---|---|")
    for name in options.only:
        runs = [
            named[name](shrink if options.quick else 1, options.tables) for _ in range(vars(options).get("runs", 1))
        ]
        for rows in zip(*runs, strict=True):
            *cells, met = sorted(rows, key=lambda row: row[4:])[len(rows) // 2][:4]
            print("|", " | ".join([*cells, "yes" if met else "**no**"]), "|", flush=True)


if __name__ == "__main__":
    function, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(function(*arguments), sys.stdout.buffer)
