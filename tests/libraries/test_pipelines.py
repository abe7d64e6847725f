"""Real Optuna studies, MLflow's autolog and a notebook."""

import subprocess
import sys
import textwrap
from importlib.util import find_spec

import numpy as np
import pytest

import whyerr

pytestmark = pytest.mark.long


@pytest.fixture
def optuna(need):
    optuna = need("optuna")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna


def study_of(optuna, losses, direction="minimize", value=np.mean):
    """Every third trial is pruned."""

    def objective(trial):
        trial.suggest_float("alpha", 0, 1)
        if trial.number % 3 == 0:
            raise optuna.TrialPruned
        if losses is not None:
            trial.set_user_attr("row_losses", losses[trial.number].tolist())
        return 0 if losses is None else value(losses[trial.number])

    study = optuna.create_study(direction=direction, sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, n_trials=9)
    return study


def test_a_study_is_read_as_its_matrix_under_its_own_numbers(optuna, tmp_path):
    losses = np.random.default_rng(0).exponential(size=(9, 60))
    study, finished = study_of(optuna, losses), [1, 2, 4, 5, 7, 8]
    result, plain = whyerr.winners_curse(study), whyerr.winners_curse(losses[finished].T)
    assert (result.winner, result.corrected) == (study.best_trial.number, plain.corrected)
    assert result.tied == tuple(finished[each] for each in plain.tied)
    assert result.scores[3] is None
    assert "alpha=" in str(result)
    assert "Left out 3 trials" in " ".join(result.notes)
    result.to_json(tmp_path / "study.json")
    assert whyerr.load(tmp_path / "study.json") == result
    accuracy = study_of(optuna, losses, "maximize", lambda each: 1 - each.mean())
    assert whyerr.winners_curse(accuracy).notes == result.notes
    contrary = study_of(optuna, losses, value=lambda each: each.mean() ** -1)
    other = whyerr.winners_curse(contrary)
    assert other.winner == contrary.best_trial.number != result.winner
    assert other.corrected.value >= other.naive == pytest.approx(losses[other.winner].mean())


@pytest.mark.filterwarnings("ignore:.*constraints_func")
def test_a_trial_that_breaks_a_constraint_cannot_win(optuna):
    noise = np.random.default_rng(0).exponential(size=60)

    def objective(trial):
        losses = noise / trial.suggest_float("size", 1, 10)
        trial.set_user_attr("row_losses", losses.tolist())
        return losses.mean()

    sampler = optuna.samplers.TPESampler(seed=0, constraints_func=lambda trial: [trial.params["size"] - 5])
    study = optuna.create_study(sampler=sampler)
    study.optimize(objective, n_trials=9)
    result = whyerr.winners_curse(study)
    assert result.winner == study.best_trial.number
    assert result.naive > min(trial.value for trial in study.trials)
    assert all(study.trials[number].params["size"] <= 5 for number in result.tied)


def test_a_study_without_the_same_rows_losses_is_refused(optuna):
    for study, message in [
        (optuna.create_study(), "no finished trial"),
        (study_of(optuna, None), "set_user_attr"),
        (study_of(optuna, [np.ones(20 + i) for i in range(9)]), "same rows"),
        (study_of(optuna, np.arange(90).reshape(9, 10), "maximize"), "scores"),
    ]:
        with pytest.raises(whyerr.InputError, match=message):
            whyerr.winners_curse(study)


@pytest.mark.skipif(not find_spec("mlflow"), reason="mlflow is not installed: pip install '.[test-models]'")
def test_refits_stay_out_of_the_autolog(tmp_path):
    # Autologging patches scikit-learn for good, so it gets a process of its own.
    script = """
        import mlflow, whyerr
        from sklearn.tree import DecisionTreeRegressor

        mlflow.set_tracking_uri("sqlite:///runs.db")
        mlflow.sklearn.autolog(log_models=False, log_datasets=False, silent=True)
        X, y = whyerr.lab.linear(2).sample(60)
        whyerr.diagnose(DecisionTreeRegressor(), X, y, effort="quick", n_jobs=1)
        X, y, quick = *whyerr.lab.sine().sample(200), {"effort": "quick", "n_jobs": 1}
        whyerr.improve(DecisionTreeRegressor(), X, y, **quick)
        whyerr.acquire(DecisionTreeRegressor(), X, y, budget=20, pool=X + 0.001, **quick)
        whyerr.diagnose_predictions(0 * y, y, X, **quick)
        whyerr.shift(DecisionTreeRegressor(), X[:100], y[:100], X[100:], y[100:] + 1, **quick)
        with mlflow.utils.autologging_utils.disable_autologging():
            whyerr.diagnose(DecisionTreeRegressor(), X, y, noise=0.1, effort="quick", n_jobs=1)
            DecisionTreeRegressor().fit(X, y)
        print(len(mlflow.search_runs()))
        DecisionTreeRegressor().fit(X, y)
        print(len(mlflow.search_runs()))
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["0", "1"], done.stderr


def test_a_model_from_a_notebook_cell_runs_on_two_workers(need, tmp_path):
    nbclient, notebooks = need("nbclient"), need("nbformat").v4
    need("ipykernel")
    cells = [
        "import os, pathlib\nimport numpy as np\nimport whyerr\nDEGREE = 3",
        "from whyerr._libraries.functions import from_functions",
        """
        class Curve:
            def fit(self, X, y):
                print("fitting")
                pathlib.Path(f"{os.getpid()}.pid").touch()
                self.terms = np.polyfit(X[:, 0], y, DEGREE)

            def predict(self, X):
                return np.polyval(self.terms, X[:, 0])

        def train(X, y, seed):
            curve = Curve()
            curve.fit(X, y + np.random.default_rng(seed).normal(size=len(y)) / 10)
            return curve

        model = from_functions(train, lambda curve, X: curve.predict(X))
        """,
        """
        X, y = whyerr.lab.sine(noise=0.1).sample(80)
        apart = whyerr.diagnose(model, X, y, effort="quick", n_jobs=2, progress=False)
        assert list(pathlib.Path().glob("*.pid")) and not os.path.exists(f"{os.getpid()}.pid")
        assert whyerr.diagnose(model, X, y, effort="quick", n_jobs=1, progress=False).error == apart.error
        apart
        """,
    ]
    notebook = notebooks.new_notebook(cells=[notebooks.new_code_cell(textwrap.dedent(cell)) for cell in cells])
    nbclient.NotebookClient(notebook, timeout=180, resources={"metadata": {"path": tmp_path}}).execute()
    (shown,) = notebook.cells[-1].outputs
    assert "text/html" in shown.data
