"""Checkpoints that released code really wrote, in both formats, open and are left as they were."""

import runpy
import shutil
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import whyerr
from whyerr._core.notes import Remark, Unused
from whyerr._diagnose.actions import Treatment
from whyerr._engine import Dataset, Task, store
from whyerr._engine.fit.runner import Fitter
from whyerr._engine.saved_fits import read_fit, read_header, stem_of, write_fit
from whyerr._engine.store import Checkpoint
from whyerr._engine.tasks import Fit, Outcome

FIXTURES = Path(__file__).parents[2] / "fixtures"
SCRIPT = runpy.run_path(str(FIXTURES / "checkpointed.py"))
PROGRAMS = SCRIPT["PROGRAMS"]
WITH_REFERENCES = ("references", "sweep")


@dataclass
class Resumed:
    """`remade` has the job of each fit that was made and saved. `n_fitted` also counts the refits that check."""

    result: object
    notes: str
    n_saved: int
    remade: list
    n_fitted: int


@pytest.fixture(autouse=True)
def without_trials(monkeypatch):
    """The released code tried no changes in a diagnosis, so their fits cannot be in its folders."""
    monkeypatch.setattr(import_module("whyerr._diagnose.diagnose"), "treat", lambda *given: Treatment())


@pytest.fixture
def unpack(tmp_path):
    def folder(format_, name):
        shutil.unpack_archive(FIXTURES / f"checkpoint-{format_}.zip", tmp_path)
        return tmp_path / name

    return folder


def resume(program, folder):
    before = {file: file.read_bytes() for file in folder.glob("*/*")}
    with (
        mock.patch.object(Checkpoint, "save", autospec=True, side_effect=Checkpoint.save) as saves,
        mock.patch.object(Fitter, "__call__", autospec=True, side_effect=Fitter.__call__) as fits,
    ):
        result = program(checkpoint=folder, n_jobs=1)
    assert before
    assert {file: file.read_bytes() for file in before} == before
    notes = " ".join(note for note in result.notes if "checkpoint" in note)
    return Resumed(
        result, notes, len(before), [call.args[1].task.job for call in saves.call_args_list], fits.call_count
    )


def assert_same_fits(folder, program, fresh):
    """Every fit that a run without the old folder makes is now in it, under the same key."""
    program(checkpoint=fresh, n_jobs=1)
    for file in fresh.glob("*/*"):
        with np.load(file) as new, np.load(folder / file.relative_to(fresh)) as kept:
            np.testing.assert_allclose(kept["predictions"], new["predictions"], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.long
def test_format_1_is_adopted(name, unpack, tmp_path):
    folder = unpack(1, name)
    run = resume(PROGRAMS[name], folder)
    # Some reference models have changed since.
    assert [job for job in run.remade if not job.startswith("reference")] == []
    if name not in WITH_REFERENCES:
        assert run.notes == ""
    assert_same_fits(folder, PROGRAMS[name], tmp_path / "fresh")
    again = resume(PROGRAMS[name], folder)
    assert (again.remade, again.notes) == ([], "")


@pytest.mark.parametrize("name", PROGRAMS)
def test_format_2_is_reused_with_the_libraries_that_wrote_it(name, unpack, tmp_path):
    folder = unpack(2, name)
    headers = {file: read_header(file) for file in folder.glob("*/*")}
    assert all(read_fit(file, Task("", tuple(header["identity"]["sample"]))) for file, header in headers.items())
    versions = {pair for header in headers.values() for pair in header["versions"].items()}
    run = resume(PROGRAMS[name], folder)
    if all(store.current_version(library) == version for library, version in versions):
        # Since then one reference model has been added, and three have a new version.
        renewed = {"reference: kernel", "reference: metric kernel", "reference: boosted trees"}
        changed = sum(job in renewed for job in run.remade)
        assert set(run.remade) <= {"reference: symmetric trees", *renewed}
        assert run.notes == (str(Remark.UNUSED_FITS(changed, Unused.OTHER_MODEL())) if changed else "")
    else:
        assert "made with" in run.notes
    assert_same_fits(folder, PROGRAMS[name], tmp_path / "fresh")


def test_adopting_costs_fewer_fits_than_it_saves(unpack):
    run = resume(PROGRAMS["groups"], unpack(1, "groups"))
    assert run.n_fitted <= run.n_saved / 2


@pytest.mark.parametrize(("change", "n_changed"), [("setting", 16), ("one cell", 16), ("small samples", 12)])
def test_format_1_is_not_adopted_after_a_change(change, n_changed, unpack, monkeypatch):
    model, X, split = Ridge(1.1 if change == "setting" else 1.0), SCRIPT["X"].copy(), Dataset.split
    if change == "one cell":
        X[7, 0] += 1
    if change == "small samples":
        monkeypatch.setattr(Dataset, "split", lambda data, train, test: split(data, train[len(train) < 20 :], test))
    keywords = PROGRAMS["groups"].keywords
    run = resume(lambda **more: whyerr.diagnose(model, X, SCRIPT["y"], **keywords, **more), unpack(1, "groups"))
    assert len(run.remade) == n_changed
    assert run.notes.startswith(f"{n_changed} saved fits")
    assert "not reproduced" in run.notes


def test_a_damaged_file_is_left_alone_and_its_fit_saved_anew(unpack):
    folder = unpack(1, "groups")
    min(folder.glob("*/*")).write_bytes(b"torn")
    run = resume(PROGRAMS["groups"], folder)
    assert len(run.remade) == 1
    assert run.notes == "1 saved fit in the checkpoint could not be used: damaged on disk."


def test_a_fit_on_which_two_reproduced_folders_differ_is_made_again(job, repeat, tmp_path):
    expected = repeat(job(Ridge()), 6)
    for name, slip in (("v1-a", 1), ("v1-b", 2)):
        for index, predictions in enumerate(expected):
            task, fit = Task("model", (160, index)), Fit(predictions + (slip if index == 3 else 0), 0.0)
            write_fit(tmp_path / name / f"{stem_of(task.sample)}.npz", Outcome(task, fit), {})
    assert np.array_equal(repeat(job(Ridge()), 6, checkpoint=tmp_path), expected)
