"""Time and peak memory of `whyerr.read_table` on clean CSV files, as ratios to `pandas.read_csv`.

Each reading runs in a process of its own. Time leaves out the imports; peak memory is the whole process's. Linux only.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

TARGET = 2.0
READERS = {"pandas": "from pandas import read_csv as read", "whyerr": "from whyerr import read_table as read"}
# VmHWM, because getrusage would report the parent's peak.
PROBE = """
import re, sys, time
start = time.perf_counter()
frame = read(sys.argv[1])
print(time.perf_counter() - start, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], *frame.shape)
"""


def tables(n_rows: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame({f"x{j}": rng.normal(size=n_rows).round(5) for j in range(6)})
    mixed = numbers.iloc[:, :2].assign(
        units=rng.integers(5000, size=n_rows),
        town=rng.choice(["Köln", "São Paulo", "Oslo", "Washington, DC"], n_rows),
        sold=(np.datetime64("2020-01-01") + rng.integers(1500, size=n_rows)).astype(str),
        paid=rng.choice(["yes", "no"], n_rows),
    )
    keyed = mixed.assign(order=[f"order-{i:x}" for i in rng.permutation(n_rows)])
    return {"numbers": numbers, "numbers, dates, categories": mixed, "the same with a text key": keyed}


def measure(reader: str, path: Path, shape: tuple[int, int]) -> tuple[float, float]:
    command = [sys.executable, "-c", READERS[reader] + PROBE, str(path)]
    seconds, kilobytes, *read_shape = map(float, subprocess.check_output(command, text=True).split())
    if tuple(read_shape) != shape:
        raise SystemExit(f"{reader} read a table of shape {read_shape}, not {shape}")
    return seconds, kilobytes / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run on small files")
    n_rows, repeats = (20_000, 1) if parser.parse_args().quick else (1_000_000, 3)
    print(f"| {n_rows:,} rows | pandas | whyerr | Time ratio | Memory ratio | Both within {TARGET:g}× |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, frame in tables(n_rows).items():
            frame.to_csv(path, index=False)
            runs = [[measure(reader, path, frame.shape) for reader in READERS] for _ in range(repeats)]
            peer, ours = np.median(runs, axis=0)
            costs = " | ".join(f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in (peer, ours))
            time, memory = ours / peer
            print(
                f"| {name} | {costs} | {time:.2f} | {memory:.2f} | {'yes' if max(time, memory) <= TARGET else 'NO'} |"
            )


if __name__ == "__main__":
    main()
