import errno
import os
import sys
import threading
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from scipy.stats import uniform
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor
from xgboost import XGBRegressor

from whyerr import InputError
from whyerr._core.notes import Remark, Unused
from whyerr._core.wording import shared
from whyerr._engine import Split, Task, store
from whyerr._engine.fingerprint import Fingerprinter
from whyerr._engine.fit.models import load_model
from whyerr._engine.saved_fits import read_fit, write_fit
from whyerr._engine.store import Checkpoint
from whyerr._engine.tasks import Fit, Outcome
from whyerr._learners.references import ReferenceRegressor

TREE = ExtraTreeRegressor(max_depth=3)
CODE = """
import functools
import numpy as np
from sklearn.base import BaseEstimator
import helper_module

SHIFT = 1

@functools.lru_cache
def scale():
    return 2

class Base(BaseEstimator):
    power = 3

    def fit(self, X, y, *, slack=4):
        return self

class Model(Base):
    def predict(self, X):
        import late_module
        return np.array([row[0] + 5 for row in X]) * scale() ** self.power + SHIFT + helper_module.f() + late_module.K
"""
FILES = {"model.py": CODE, "helper_module.py": "def f():\n    return 6", "late_module.py": "K = 7"}


@pytest.fixture
def resume(repeat, tmp_path):
    """Runs with a checkpoint, and gives the predictions and the number of fits that had to be made and saved."""

    def run(job, n=4, **options):
        with mock.patch.object(Checkpoint, "save", autospec=True, side_effect=Checkpoint.save) as fits:
            return repeat(job, n, checkpoint=tmp_path / "saved", **options), fits.call_count

    return run


def test_only_missing_and_damaged_fits_are_made(job, repeat, resume, tmp_path):
    resume(job(TREE), 5)
    files = sorted(tmp_path.glob("saved/*/*.npz"))
    whole = files[0].read_bytes()
    files[0].write_bytes(whole[: len(whole) // 2])
    files[1].write_bytes(b"")
    files[2].write_bytes(whole)
    flipped = bytearray(files[3].read_bytes())
    flipped[-300] ^= 1
    files[3].write_bytes(flipped)
    predictions, made = resume(job(TREE), 7)
    assert made == 6
    assert repeat.notes == (Remark.UNUSED_FITS(4, Unused.DAMAGED()),)
    assert np.array_equal(predictions, repeat(job(TREE), 7))
    assert resume(job(TREE), 7)[1] == 0


def test_anything_that_could_change_a_fit_starts_afresh(job, resume, table, monkeypatch):
    X, y = table
    resume(job(TREE))
    assert resume(job(ExtraTreeRegressor(max_depth=3).fit(X, y), np.asfortranarray(X)))[1] == 0
    others = [job(TREE, X + 1e-12), job(TREE, X, -y), job(TREE, weights=X[:, 0] ** 2), job(TREE, reseed=False)]
    others += [job(TREE, pd.DataFrame(X)), job(ExtraTreeRegressor()), job(TREE, extract=lambda model, X: [0])]
    assert [resume(other)[1] for other in others] == [4] * len(others)
    assert resume(job(TREE), seed=1)[1] == 4
    monkeypatch.setattr("sklearn.__version__", "0.1")
    assert resume(job(TREE))[1] == 4


@pytest.mark.parametrize(
    "build",
    [
        lambda X, y: XGBRegressor(n_estimators=1),
        lambda X, y: CatBoostRegressor(iterations=1),
        lambda X, y: np.random.random() and RandomizedSearchCV(Ridge(), {"alpha": uniform()}, n_iter=1, cv=2),
        lambda X, y: FrozenEstimator(ExtraTreeRegressor(random_state=0).fit(X, y)),
        lambda X, y: make_pipeline(FunctionTransformer(np.tanh), GridSearchCV(Ridge(), {"alpha": [1]}, cv=KFold(2))),
    ],
)
def test_an_equal_model_resumes(build, job, resume, table):
    assert [resume(job(build(*table)), 1)[1] for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("digit", "1234567")
def test_the_users_code_is_covered_wherever_it_is_reached(digit, tmp_path, monkeypatch, table):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def digest(old, new):
        for name, text in FILES.items():
            (tmp_path / name).write_text(
                text.replace(f" {old}\n", f" {new}\n", 1) if old == "1" else text.replace(old, new)
            )
            sys.modules.pop(name.removesuffix(".py"), None)
        model = load_model(f"{tmp_path}/model.py:Model")
        before = Fingerprinter().content_digest(model)
        model.fit(*table).predict(table[0])
        assert Fingerprinter().content_digest(model) == before
        return before

    assert digest("", "") == digest("", "") != digest(digit, "9")


def test_code_that_calls_in_a_circle_is_covered_in_every_job():
    def second_digest(constant):
        names = {"__name__": "__main__"}
        exec(f"def first(): return second() + {constant}\ndef second(): return first()", names)
        fingerprinter = Fingerprinter()
        fingerprinter.content_digest(names["first"])
        return fingerprinter.content_digest(names["second"])

    assert second_digest(1) == second_digest(1) != second_digest(2)


def test_a_model_that_cannot_be_fingerprinted_is_refused(job, resume):
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be fingerprinted: it holds a lock"):
        resume(job(lambda: lock and Ridge()))


def test_a_full_disk_loses_only_the_saving(job, repeat, resume, tmp_path):
    with mock.patch.object(os, "fsync", side_effect=[None] + [OSError(errno.ENOSPC, "No space left on device")] * 3):
        first, _ = resume(job(TREE))
    assert repeat.notes[0] == Remark.NOT_SAVED("No space left on device")
    assert len(list(tmp_path.glob("saved/*/*"))) == 1
    again, made = resume(job(TREE))
    assert made == 3
    assert np.array_equal(first, again)


def test_notes_survive_and_two_runs_share_a_folder(job, repeat, resume, table, tmp_path):
    one_class = job(ExtraTreeClassifier(), table[0], np.arange(200) < 170, "label")
    resume(one_class)
    notes = repeat.notes
    assert resume(one_class)[1] == 0
    assert repeat.notes == notes != ()

    runs = [
        threading.Thread(target=repeat, args=(job(TREE), 20), kwargs={"checkpoint": tmp_path / "saved"}) for _ in "ab"
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, runs))
    predictions, made = resume(job(TREE), 20)
    assert made == 0
    assert np.array_equal(predictions, repeat(job(TREE), 20))


def test_a_fit_is_keyed_on_its_rows_and_not_on_what_chose_them(job, resume):
    @dataclass
    class Renamed:
        table: object
        first: int

        def split(self, sample):
            return self.table.split(np.arange(self.first, sample[0]), np.arange(160, 200))

        def size(self, sample):
            return sample[0]

    resume(plain := job(TREE))
    assert [resume(replace(plain, source=Renamed(plain.source.data, first)))[1] for first in (0, 1)] == [0, 4]


def test_rows_that_come_from_no_table_are_keyed_on_their_values(job, resume):
    class Drawn:
        def __init__(self, shift):
            self.shift = shift

        def split(self, sample):
            return Split(np.eye(3), np.arange(3.0) + self.shift, np.eye(3))

        def size(self, sample):
            return 3

    assert [resume(replace(job(TREE), source=Drawn(shift)))[1] for shift in (0, 0, 1)] == [4, 0, 4]


def test_whyerrs_own_estimator_is_keyed_on_its_fit_version_and_not_its_module(job, resume, monkeypatch):
    resume(job(ReferenceRegressor("linear")))
    resume(job(TREE))
    monkeypatch.setattr(ReferenceRegressor, "__module__", "whyerr._learners.elsewhere")
    monkeypatch.setattr("whyerr.__version__", "99")
    assert resume(job(ReferenceRegressor("linear")))[1] == 0
    monkeypatch.setattr(ReferenceRegressor, "fit_version", 99, raising=False)
    assert [resume(job(model))[1] for model in (ReferenceRegressor("linear"), TREE)] == [4, 0]


REASONS = {
    "another model": Unused.OTHER_MODEL,
    "other rows": Unused.OTHER_ROWS,
    "another seed": Unused.OTHER_ROWS,
    "scikit-learn": Unused.OTHER_LIBRARY,
    "fits models diff": Unused.OTHER_FITTING,
}


@pytest.mark.parametrize("why", REASONS)
def test_a_note_counts_the_saved_fits_that_cannot_serve_and_says_why(why, job, repeat, resume, table, monkeypatch):
    resume(job(TREE), 3)
    resume(job(TREE))
    assert repeat.notes == ()
    if why == "scikit-learn":
        monkeypatch.setattr("sklearn.__version__", "0.1")
    monkeypatch.setattr(store, "FIT_VERSION", store.FIT_VERSION + (why == "fits models diff"))
    changed = job(Ridge() if why == "another model" else TREE, table[0] + (why == "other rows"))
    resume(changed, seed=int(why == "another seed"))
    (note,) = repeat.notes
    assert (note.kind, note.facts[0], note.facts[1].kind) == (Remark.UNUSED_FITS, 4, REASONS[why])
    assert why in str(note)


def test_remarks_that_an_earlier_release_stored_as_text_are_read_and_kept_private(tmp_path):
    task, path = Task("model", (1,)), tmp_path / "v2-a" / "fit_1-b.npz"
    write_fit(path, Outcome(task, Fit(np.zeros(2), 0.0)), {"remarks": ["UserWarning: saw 'Ann'", "Only one class"]})
    remarks = read_fit(path, task).remarks
    assert remarks == (Remark.WARNING("UserWarning", "saw 'Ann'"), Remark.AS_STORED("Only one class"))
    assert "Ann" not in shared(str(Remark.IN_FITS("Ridge", remarks[0], 2)))


def test_a_file_is_no_folder(job, repeat, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="it is a file"):
        repeat(job(TREE), checkpoint=tmp_path / "file")
