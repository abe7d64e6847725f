"""`chosen=`: picked rows train under every kind of fold, and never test."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection as ms
from sklearn.linear_model import LogisticRegression, Ridge

import whyerr
from whyerr._cli.main import main
from whyerr._data.columns import check_chosen
from whyerr._study.options import Options
from whyerr._study.study import Study

rng = np.random.default_rng(0)
X = rng.normal(size=(240, 3))
y = X[:, 0] + rng.normal(size=240)
site, picked = rng.permutation(np.repeat(np.arange(24), 10)), rng.random(240) < 0.4


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"groups": site},
        {"time": np.arange(240)},
        {"time": np.arange(240), "groups": site},
        {"cv": 4},
        {"cv": ms.KFold(5, shuffle=True)},
        {"cv": ms.GroupKFold(4), "groups": site},
        {"cv": ms.TimeSeriesSplit(3)},
    ],
)
@pytest.mark.parametrize("chosen", [picked, np.arange(240) % 120 >= 60])
def test_chosen_rows_train_and_never_test(options, chosen):
    with Study(Ridge(), X, y, Options(chosen=chosen, **options)) as study:
        for plan in (study.design.subsamples, study.panel.subsamples):
            keys = [key for fold in range(plan.n_folds) for key in plan.keys(fold)]
            assert any(chosen[plan.train(key)].any() for key in keys)
            for key in keys:
                tested = plan.scored[plan.test(key)]
                assert len(tested) > 0
                assert not chosen[tested].any()
                assert not np.isin(tested, plan.train(key)).any()
                assert "groups" not in options or not np.isin(site[tested], site[plan.train(key)]).any()


@pytest.mark.long
def test_the_error_is_right_after_hard_rows_were_picked():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(20_000, 3))
    y = X[:, 0] + 0.3 * rng.normal(size=len(X)) > 0
    rows = np.r_[np.arange(400), 400 + np.argsort(np.abs(X[400:4000, 0]))[:400]]
    truth = 1 - LogisticRegression().fit(X[rows], y[rows]).score(X[4000:], y[4000:])
    right, spoilt = (
        whyerr.diagnose(LogisticRegression(), X[rows], y[rows], chosen=chosen, effort="quick", n_jobs=1)
        for chosen in (np.arange(400, 800), None)
    )
    assert right.error.low < truth < right.error.high < spoilt.error.low
    assert right.row_table()["prediction"][400:].isna().all()


@pytest.mark.long
def test_picked_rows_are_no_shift(tmp_path):
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(6000, 2)), columns=["a", "b"])
    table["y"] = table.a + 0.3 * rng.normal(size=6000) > 0
    old = pd.concat([table[:500], table[1500:].loc[lambda rows: rows.a.abs() < 0.1].assign(picked=1)])
    old.to_csv(tmp_path / "old.csv", index=False)
    table[500:1500].to_csv(tmp_path / "new.csv", index=False)
    flags = f"--target y --model linear --jobs 1 --chosen picked --json {tmp_path}/r"
    assert CliRunner().invoke(main, f"shift {tmp_path}/old.csv {tmp_path}/new.csv {flags}".split()).exit_code == 0
    right = whyerr.load(tmp_path / "r")
    spoilt = whyerr.shift(LogisticRegression(), old[["a", "b"]], old.y, table[["a", "b"]][500:1500], table.y[500:1500])
    assert spoilt.change.high < right.change.low < 0 < right.change.high


@given(st.lists(st.booleans(), min_size=5, max_size=30).filter(any))
def test_masks_and_positions_mean_the_same(flags):
    mask = np.array(flags)
    for form in (flags, mask * 1, pd.Series(flags, dtype="boolean"), np.flatnonzero(mask), set(np.flatnonzero(mask))):
        assert np.array_equal(check_chosen(form, len(mask)), mask)


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ([5, 240], "position 240"),
        ([True] * 7, "240 rows but chosen has 7"),
        (site, "repeats a position"),
        (y, "flags or whole numbers"),
        ("picked", "flags or whole numbers"),
        (np.arange(230), "leaves 10 rows"),
    ],
)
def test_bad_input_names_its_cause(chosen, cause):
    with pytest.raises(whyerr.InputError, match=cause):
        whyerr.diagnose(Ridge(), X, y, chosen=chosen)


def test_the_command_line_takes_both_kinds_of_column_and_hides_them_from_the_model(tmp_path):
    again = np.where(site < 12, X[:, 0] + rng.normal(size=240), np.nan)
    table = pd.DataFrame({"a": X[:, 0], "y": y, "picked": np.where(picked, "yes", ""), "again": again})
    table.to_csv(tmp_path / "t.csv", index=False)
    flags = (
        f"--target y --model linear --effort quick --jobs 1 --chosen picked --second-labels again --json {tmp_path}/r"
    )
    assert CliRunner().invoke(main, ["diagnose", str(tmp_path / "t.csv"), *flags.split()]).exit_code == 0
    result = whyerr.load(tmp_path / "r")
    assert result.run.n_columns == 1
    assert result.label_noise.value == pytest.approx(np.nanvar((again - y)[~picked]) / 2)
    assert any(f"{picked.sum()} chosen rows" in note for note in result.notes)
