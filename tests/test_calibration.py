"""The shipped constants are those that the records give, and they hold on problems that they were not fitted on."""

import importlib
from pathlib import Path

import pytest

from whyerr._diagnose.inference.terms import FIGURES, MEASURES
from whyerr._stats.constants import CONSTANTS

BENCHMARKS = Path(__file__).resolve().parents[1] / "benchmarks"
PARTS = ("centre", "both", "below", "above")

# Of every fourth record, with whole problems left out. Tighten them when the method improves.
AT_MOST = {"forecast miss": 4.6, "variance miss": 3.65, "split miss": 8.3, "false noise": 4, "noise refuted": 4}
AT_MOST |= {"verdict wrong": 2, "unclear": 22, "false give-up": 1}
AT_MOST |= {"width of error": 37, "width of noise": 36.5, "width of variance": 23.5, "width of gain": 21.5}
AT_LEAST = {f"coverage of {name}": 93 for name in ("error", "noise", "bias", "variance", "later", "gain")}
AT_LEAST |= {"verdict right": 88}


@pytest.fixture(scope="module")
def calibrate():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(BENCHMARKS)
        for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # The script sets them.
            patch.setenv(variable, "1")
        return importlib.import_module("calibrate")


@pytest.fixture(scope="module")
def cases(calibrate):
    return calibrate.read_cases()


def test_there_are_few_constants_and_each_has_its_term(calibrate):
    assert len(calibrate.flat(CONSTANTS)) <= 90
    for name, figure in FIGURES.items():
        assert all(tuple(CONSTANTS[name].get(part, ())) == getattr(figure, part) for part in PARTS)
    terms = [term for figure in FIGURES.values() for part in PARTS for term in getattr(figure, part)]
    assert {factor.lstrip("√") for term in terms for factor in term.split(" × ")} == set(MEASURES)


def test_the_manual_lists_the_terms_of_the_code(calibrate):
    text = calibrate.METHOD.read_text(encoding="utf-8")
    assert calibrate.with_tables(text, CONSTANTS) == text
    assert all(f"| {figure.title}" in text for figure in FIGURES.values())


def test_a_quarter_of_the_records_are_of_large_tables(calibrate, cases):
    large = [case for case in cases if case.n_rows >= 5000]
    assert len(large) >= len(cases) / 4
    assert {"default LightGBM", "default XGBoost"} <= {case.learner for case in large}
    assert calibrate.STORE.stat().st_size < 5e6


@pytest.mark.long
def test_the_records_give_the_shipped_constants(calibrate, cases):
    changed = calibrate.differences(calibrate.fit_constants(cases, []))
    assert changed.empty, changed.to_string()


@pytest.mark.long
def test_the_figures_with_whole_problems_left_out_get_no_worse(calibrate, cases):
    scores = calibrate.scored(cases[::4], calibrate.left_out(cases, []))
    means = scores.mean()
    assert not {name: means[name] for name, most in AT_MOST.items() if not means[name] <= most}
    assert not {name: means[name] for name, least in AT_LEAST.items() if not means[name] >= least}
    widths = scores.filter(like="width").groupby([case.n_rows >= 5000 for case in cases[::4]]).mean()
    assert (widths.loc[True] < 0.6 * widths.loc[False]).all()
