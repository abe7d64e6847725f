"""Fit every constant of the diagnosis and the forecast, and judge them on problems that they were not fitted on.

By default it checks that the fit gives the constants that are shipped, and prints the figures of a cross-validation in
which whole problems are left out. The public curves are the Learning Curve Database's, as one CSV file with the columns
family, dataset, learner, size, seen_error, seen_train_error and error. Without that file, the constants that rest on
it are taken as shipped and all others are checked.
"""

import argparse
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
from calibration.fitting import designs, fit_constants  # noqa: E402
from calibration.manual import METHOD, with_tables  # noqa: E402
from calibration.regress import fit_centre  # noqa: E402
from calibration.scoring import curve_marks, marks  # noqa: E402
from calibration.store import FOLDS, LARGE, STORE, fold_of, read_cases, read_curves  # noqa: E402

from whyerr._stats import constants as shipped  # noqa: E402

HEADER = '''"""Every fitted constant of the diagnosis. benchmarks/calibrate.py writes this file: do not edit it.

For a figure, `centre` holds each term's β, and the other parts its α. `inference/terms.py` declares the terms.
"""

Constants = dict[str, dict[str, dict[str, float]]]

CONSTANTS: Constants = '''
TOLERANCE = 0.01


def write(constants):
    lines = json.dumps(constants, indent=4, ensure_ascii=False).splitlines()
    text = "\n".join(line if line.endswith(("{", ",")) or line == "}" else line + "," for line in lines)
    Path(shipped.__file__).write_text(f"{HEADER}{text}\n", encoding="utf-8")


def flat(constants):
    return pd.Series(
        {
            (name, part, term): value
            for name, own in constants.items()
            for part, terms in own.items()
            for term, value in terms.items()
        }
    )


def differences(constants):
    """The fitted constants that are not the shipped ones."""
    both = pd.DataFrame({"fitted": flat(constants), "shipped": flat(shipped.CONSTANTS)}).fillna(0)
    return both[(both.fitted - both.shipped).abs() > TOLERANCE * np.maximum(both.shipped.abs(), 1)]


def outside(fold, cases):
    return [case for case in cases if fold_of(case) != fold]


def left_out(cases, curves):
    """For each fold, the constants that never saw its problems."""
    return [fit_constants(outside(fold, cases), outside(fold, curves)) for fold in range(FOLDS)]


def scored(cases, fitted):
    return pd.DataFrame([marks(case, fitted[fold_of(case)]) for case in cases])


def report(cases, curves, fitted):
    kinds = pd.Series([case.source + (", large" if case.n_rows >= LARGE else "") for case in cases])
    scores = scored(cases, fitted)
    table = scores.groupby(kinds).mean().T.sort_index().assign(all=scores.mean())
    table.loc["records"] = kinds.value_counts()
    table.loc["problems"] = pd.Series([case.family for case in cases]).groupby(kinds).nunique()
    print(table.round(1).to_string(na_rep=""), "\n")
    if curves:
        scores = pd.DataFrame([curve_marks(curve, fitted[fold_of(curve)]) for curve in curves])
        kinds = np.where([curve.whole for curve in curves], "public curves", "thinned")
        print(scores.groupby(kinds).mean().T.round(1).to_string(), "\n")


def ablate_terms(cases, curves, constants):
    """The rise in the left-out miss, in points, without each term; and its standard error over problems."""
    for name, design in designs(cases, curves, constants):
        folds, weights = np.array([fold_of(case) for case in design.cases]), 100 * design.weights / design.weights.sum()
        problems = pd.factorize(np.array([case.family for case in design.cases]))[0]

        def misses(without, design=design, folds=folds):
            fits = (
                design.centres(fit_centre(design, design.weights * (folds != fold), without)) for fold in range(FOLDS)
            )
            return design.misses(np.choose(folds, list(fits)))

        whole = misses(None)
        print(f"{name}: {weights @ whole:.2f}, from {weights @ design.misses(np.minimum(design.base, design.cap)):.2f}")
        for term in design.figure.centre:
            rises = misses(term) - whole
            influence = np.bincount(problems, weights * (rises - weights @ rises / 100))
            print(f"  {term:40}{weights @ rises:+.3f} ± {np.linalg.norm(influence):.3f}")


def ablate_breaks(cases, fitted):
    """The figures on the records with each kind of break in their curve, with its rule and without it."""
    table = {}
    for cause in sorted({case.record.cause for case in cases} - {None}):
        broken = [case for case in cases if case.record.cause == cause]
        blind = [
            replace(each, record=replace(each.record, n_sound=len(each.record.rungs), erratic=0.0)) for each in broken
        ]
        for rule, own in (("on", broken), ("off", blind)):
            table[f"{cause} ({len(own)})", rule] = scored(own, fitted).mean()
    print(f"\n{pd.DataFrame(table).sort_index().round(1).to_string()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("curves", nargs="?", type=Path, help="the file of public learning curves")
    parser.add_argument("--store", type=Path, default=STORE)
    parser.add_argument("--write", action="store_true", help="ship the fitted constants, and list them in the manual")
    parser.add_argument("--ablate", action="store_true", help="also switch off each term and rule in turn")
    parser.add_argument("--quick", action="store_true", help="only fit and compare")
    args = parser.parse_args()
    cases, curves = read_cases(args.store), read_curves(args.curves) if args.curves else []
    constants = fit_constants(cases, curves)
    changed = differences(constants)
    if args.write:
        write(constants)
        METHOD.write_text(with_tables(METHOD.read_text(encoding="utf-8"), constants), encoding="utf-8")
    print(f"{len(flat(constants))} constants from {len(cases):,} records and {len(curves) // 2:,} public curves.")
    print("They are the shipped ones.\n" if changed.empty else f"{len(changed)} differed from the shipped ones.\n")
    if not args.quick:
        fitted = left_out(cases, curves)
        report(cases, curves, fitted)
        if args.ablate:
            ablate_terms(cases, curves, constants)
            ablate_breaks(cases, fitted)
    sys.exit(0 if changed.empty or args.write else changed.to_string())
