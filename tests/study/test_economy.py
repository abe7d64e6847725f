"""A large table's first fold decides which fits the others need. Each saving is checked against the whole plan."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyerr
from whyerr._core.losses import get_loss
from whyerr._stats.blend import needed_members
from whyerr._stats.means import Rows
from whyerr._study import panel, study
from whyerr._study.options import Options

pytestmark = pytest.mark.long


def steps(n_rows):
    """The noise is 1."""
    rng = np.random.default_rng(n_rows)
    X = rng.uniform(-2, 2, (n_rows, 3))
    return X, np.round(X[:, 0]) + X[:, 1] ** 2 + rng.normal(size=n_rows)


def ladders(model, X, y, **options):
    """On how many folds the lower rungs were fitted."""
    with study.Study(model, X, y, Options(n_jobs=1, progress=False, **options), with_floor=False) as run:
        run.add("model", model)
        run.run(["model"], economise=True)
    return len({key.fold for key in run.evidence("model").held if key.rung})


def test_a_race_keeps_the_members_that_the_blend_needs():
    rng = np.random.default_rng(0)
    one, other, junk, noise = rng.normal(size=(4, 5000))
    rows = Rows(one + other + noise, np.ones(5000), np.arange(5000))
    members = np.stack([junk, one, one + junk, other])
    assert sorted(needed_members(members, rows, get_loss("squared"))) == [1, 3]


def test_the_spared_plan_gives_the_whole_plans_answer_with_fewer_fits(monkeypatch):
    X, y = steps(5200)
    spared = whyerr.diagnose(DecisionTreeRegressor(), X, y, n_jobs=1)
    monkeypatch.setattr(panel, "FEWEST_UNITS_FOR_A_RACE", np.inf)
    monkeypatch.setattr(study, "is_steady", lambda *_: False)
    whole = whyerr.diagnose(DecisionTreeRegressor(), X, y, n_jobs=1)
    assert spared.n_fits < whole.n_fits - 12
    assert spared.verdict == whole.verdict
    assert spared.reached.value == pytest.approx(whole.reached.value, rel=0.01)
    assert spared.variance.value == pytest.approx(whole.variance.value, rel=0.05)
    assert spared.forecast(20_000).value == pytest.approx(whole.forecast(20_000).value, rel=0.05)
    # A full tree repeats one row's noise, so its variance is at least the noise.
    assert spared.noise.low < 1 < spared.noise.high
    assert spared.variance.high > 1


def test_only_a_steady_model_on_an_ample_table_is_spared():
    X, y = steps(5200)
    assert ladders(DecisionTreeRegressor(), X, y) == 1
    assert ladders(LinearRegression(), X, y) == 2  # Four coefficients make a distance that scatters widely.
    assert ladders(DecisionTreeClassifier(), X, y > 1) == 2
    assert ladders(DecisionTreeClassifier(), X, y > 5) == 4
    assert ladders(DecisionTreeRegressor(), X, y, groups=np.arange(5200) // 10) == 4


@pytest.mark.parametrize(("n_rows", "quick", "slow"), [(2000, 8, 8), (2500, 8, 4), (10_000, 4, 4), (12_000, 4, 3)])
def test_a_slow_model_gets_fewer_folds_on_an_ample_table(n_rows, quick, slow):
    def n_folds(model, *others, **options):
        planned = study.Study(model, *steps(n_rows), Options(**options), with_floor=False, others=others)
        return planned.design.subsamples.n_folds

    tree, forest = DecisionTreeRegressor(), make_pipeline(StandardScaler(), ExtraTreesRegressor())
    assert n_folds(tree) == quick
    assert n_folds(forest) == n_folds(tree, forest) == n_folds(lambda: ExtraTreesRegressor()) == slow
    assert n_folds(forest, cv=5) == 5


@pytest.mark.parametrize("n_rows", [2500, 12_000])
def test_a_slow_models_fewer_folds_find_its_true_error_and_variance(n_rows):
    forest, X_test = ExtraTreesRegressor(5, min_samples_leaf=3, random_state=0), steps(4000)[0]
    fits = np.array([clone(forest).fit(*steps(n_rows + i)).predict(X_test) for i in range(1, 9)])
    error = 1 + np.mean((fits - np.round(X_test[:, 0]) - X_test[:, 1] ** 2) ** 2)
    truth = {"error": error, "noise": 1, "variance": fits.var(axis=0, ddof=1).mean()}
    found = [whyerr.diagnose(forest, *steps(n_rows + 20 * draw), n_jobs=1) for draw in range(4)]
    for name, value in truth.items():
        estimates = [getattr(each, name) for each in found]
        assert np.mean([each.value for each in estimates]) == pytest.approx(value, abs=0.04 * error)
        assert sum(each.low < value < each.high for each in estimates) >= 3


@pytest.mark.parametrize("loss", ["f1", "cost=0,1,8,0", "roc_auc"])
def test_the_shortest_plan_still_measures_a_variance_that_takes_averaging(loss):
    X, y = steps(20_400)
    model = DecisionTreeClassifier(max_depth=12, min_samples_leaf=20, max_features=2)
    short, long = (
        whyerr.diagnose(model, X, y > 2, loss=loss, noise=0, effort=effort, n_jobs=1).shares["variance"]
        for effort in ("quick", "thorough")
    )
    assert short.low < long.value < short.high < short.low + 0.3


def test_one_fold_that_cannot_show_the_variance_says_so():
    X, y = steps(1000)
    model = DecisionTreeClassifier(min_samples_leaf=3)
    found = whyerr.diagnose(model, X, y > 2, loss="f1", noise=0, max_seconds=1e-6, n_jobs=1)
    assert found.verdict == "unclear"
    assert "max_seconds allowed too few fits" in found.headline


def test_your_own_reference_is_never_dropped():
    X, y = steps(2400)
    with study.Study(LinearRegression(), X, y, Options(n_jobs=1, references={"mine": DummyRegressor()})) as run:
        run.run([])
    later = {task.job for task in run.fits if task.sample[0] == 3}
    assert panel.GIVEN + "mine" in later
    assert len(later) < len(run.panel.jobs)


@pytest.mark.parametrize("model", [DecisionTreeRegressor(), ExtraTreesRegressor(3)])
def test_the_same_fits_are_spared_on_workers_on_dask_and_after_a_resume(tmp_path, forgetful, model):
    def run(**schedule):
        return whyerr.diagnose(model, *steps(2400), **schedule)

    first = run(n_jobs=2, checkpoint=tmp_path)
    assert first.n_fits < 8 + 4 * 6 + 42 + 16  # The model's, spared; the whole panel's; and the trials of changes.
    for saved in sorted(path for path in tmp_path.rglob("*") if path.suffix == ".npz")[::3]:
        saved.unlink()
    assert run(n_jobs=1, checkpoint=tmp_path) == first
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path / "dask")}
    with pytest.importorskip("distributed").Client(n_workers=1, threads_per_worker=1, **local) as client:
        assert run(client=client) == first
