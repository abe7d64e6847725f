"""The cases that constants are fitted to and judged on: whyerr's own records, and public learning curves."""

import gzip
import json
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from whyerr._diagnose.inference.forecast import Trend, read_trend
from whyerr._diagnose.inference.record import FloorRecord, Record, RungRecord
from whyerr._stats.means import MeanLoss

STORE = Path(__file__).with_name("records.jsonl.gz")
FOLDS = 5
LARGE = 5_000  # rows
LEAST_ERROR = 0.01  # of a public curve; below it a few test rows decide the ratio
THINNED = ([0, 6], [2, 6], [4, 6], [5, 6], [0, 3, 6], [2, 4, 6], [0, 2, 4, 6])


@dataclass(frozen=True)
class Case:
    """`truth` has the error, the variance and the error at four times the rows; and the noise, or `best` above it."""

    source: str
    family: str
    loss: str
    learner: str
    truth: dict
    record: Record
    n_rows: int

    def share(self, name):
        return self.truth[name] / self.truth["error"]


@dataclass(frozen=True)
class Curve:
    """`ratios` maps 1, 2 and 4 doublings to the true error there over that now. `whole` is false for a thinned copy."""

    family: str
    sizes: np.ndarray
    errors: np.ndarray
    train_errors: np.ndarray
    ratios: dict
    whole: bool = True

    @property
    def trend(self) -> Trend:
        return read_trend(self.sizes, self.errors, self.train_errors)


def fold_of(case):
    """Every sample and target of one table, and every near copy of one data set, is left out together."""
    return zlib.crc32(str(case.family).encode()) % FOLDS


def case_of(line):
    record = line["record"]
    record = Record(
        **record
        | {
            "error": MeanLoss(**record["error"]),
            "rungs": tuple(RungRecord(**rung) for rung in record["rungs"]),
            "floor": record["floor"] and FloorRecord(**record["floor"]),
        }
    )
    return Case(line["source"], line["family"], line["loss"], line["learner"], line["truth"], record, line["n_rows"])


def read_cases(path=STORE):
    """Without those in which the model never erred, where no share is defined."""
    cases = [case_of(json.loads(line)) for line in gzip.decompress(Path(path).read_bytes()).splitlines()]
    return [case for case in cases if case.truth["error"] > 0 and case.record.error.mean > 0]


def read_curves(path):
    """Seven sizes from n/8 to n, as five seeds saw them. Each curve also comes thinned, as users' runs are."""
    curves, rng = [], np.random.default_rng(0)
    for (family, *_), rows in pd.read_csv(path).groupby(["family", "dataset", "learner"]):
        true, seen, trained = (
            dict(zip(rows["size"], rows[name], strict=True)) for name in ("error", "seen_error", "seen_train_error")
        )
        for n in (256, 1024, 4096):
            sizes = np.round(n * 2 ** np.linspace(-3, 0, 7)).astype(int)
            if all(size in true for size in (*sizes, 4 * n)) and true[n] >= LEAST_ERROR:
                ratios = {t: true[n * 2**t] / true[n] for t in (1, 2, 4) if n * 2**t in true}
                curve = Curve(
                    family, sizes, *(np.array([each[size] for size in sizes]) for each in (seen, trained)), ratios
                )
                kept, blind = THINNED[rng.integers(len(THINNED))], np.nan if rng.random() < 0.6 else 0
                thin = {
                    "sizes": sizes[kept],
                    "errors": curve.errors[kept],
                    "train_errors": curve.train_errors[kept] + blind,
                }
                curves += [curve, replace(curve, **thin, whole=False)]
    return curves
