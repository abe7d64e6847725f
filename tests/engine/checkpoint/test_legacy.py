"""Folders that the released code really wrote."""

import runpy
import shutil
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from whyerr._engine import Dataset
from whyerr._engine.checkpoint import keys
from whyerr._engine.checkpoint.store import Checkpoint
from whyerr._engine.fit.runner import Runner
from whyerr._learners.references import ReferenceClassifier
from whyerr._study import panel

SCRIPT = Path(__file__).parents[2] / "fixtures" / "checkpointed.py"
PROGRAMS = runpy.run_path(str(SCRIPT))


@pytest.fixture(scope="module")
def written(run_released, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    run_released(SCRIPT, cwd=folder)
    return folder


@pytest.fixture
def resume(written, tmp_path):
    """Runs a program on its released folder. Gives the notes on saved fits, and how many were saved, read and made."""

    def run(name, prepare=lambda folder: None, **options):
        def contents():
            return {file: file.read_bytes() for file in folder.glob("v1-*/*")}

        def checked_load(checkpoint, task):
            if outcome := load(checkpoint, task):
                (fresh,) = runners.call_args.args[0].run([task])
                assert np.array_equal(outcome.fit.predictions, fresh.fit.predictions)
                read.add(checkpoint._saved(task))
            return outcome

        def noted_save(checkpoint, outcome):
            run.remade.add(outcome.task.job)
            save(checkpoint, outcome)

        folder, load, read = shutil.copytree(written / name, tmp_path / name), Checkpoint.load, set()
        run.remade, save = set(), Checkpoint.save
        prepare(folder)
        before = contents()
        program = PROGRAMS["ALL"][name]
        # The release fitted no reference models under a scorer, so here too they are left out.
        scored = getattr(program, "keywords", {}).get("loss") in ("r2", "neg_mean_squared_error")
        with (
            mock.patch.object(panel, "reference_panel", return_value={}) if scored else nullcontext(),
            mock.patch.object(Runner, "__init__", autospec=True, side_effect=Runner.__init__) as runners,
            mock.patch.object(Checkpoint, "load", checked_load),
            mock.patch.object(Checkpoint, "save", noted_save),
        ):
            result = program(checkpoint=folder, n_jobs=1, **options)
        assert before and contents() == before
        notes = " ".join(note for note in result.notes if "checkpoint" in note)
        return notes, len(before), len(read), len(list(folder.glob("v2-*/*")))

    return run


@pytest.mark.parametrize("name", PROGRAMS["COVERED"])
def test_every_released_fit_is_reused_and_equals_a_new_one(name, resume):
    notes, saved, read, made = resume(name)
    # Two reference models are stronger than the released ones, and one is new. No run asks for their old fits.
    replaced = resume.remade & {"reference: boosted trees", "reference: extra trees", "reference: metric kernel"}
    # There are more remedies to try than the release had.
    assert all(job.startswith("change ") for job in resume.remade - replaced)
    assert read > 0 and bool(made) == bool(resume.remade)
    assert notes.startswith(f"{saved - read} saved fit") if replaced else (notes, read) == ("", saved)


@pytest.mark.parametrize("name", PROGRAMS["SCORED"])
def test_fits_under_a_scorer_are_reused_now_that_it_has_a_split(name, resume):
    notes, saved, read, made = resume(name, noise=0.1)
    assert (notes, read, made) == ("", saved, 0)


@pytest.mark.parametrize("name", PROGRAMS["RANKED"])
def test_saved_probabilities_do_not_stand_in_for_a_decision_function(name, resume):
    notes, saved, read, made = resume(name, noise=0.1)
    assert (read, made) == (0, saved)
    assert notes.startswith(f"{saved} saved fits") and "now ranked by its decision_function" in notes


@pytest.mark.parametrize("name", PROGRAMS["UNCOVERED"])
def test_a_fit_whose_key_left_out_some_code_is_made_again(name, resume):
    notes, saved, read, made = resume(name)
    assert (read, made) == (0, saved)
    assert notes.startswith(f"{saved} saved fits") and f"do not cover the {name}" in notes


def test_a_fit_of_changed_code_is_made_again(resume, monkeypatch):
    monkeypatch.setitem(PROGRAMS["Shrunk"].fit.__globals__, "SHRINK", 0.25)
    notes, saved, read, made = resume("own_class")
    assert (read, made) == (0, saved)
    assert notes.startswith(f"{saved} saved fits")


def test_a_fit_on_other_rows_is_made_again(resume, monkeypatch):
    split = Dataset.split
    monkeypatch.setattr(Dataset, "split", lambda data, train, test: split(data, train[1:], test))
    notes, saved, read, made = resume("groups")
    assert (read, made) == (0, saved)
    assert notes.startswith(f"{saved} saved fits") and "other rows" in notes


def test_a_raised_version_drops_only_the_fits_that_it_concerns(resume, monkeypatch):
    monkeypatch.setattr(ReferenceClassifier, "fit_version", 99, raising=False)
    notes, saved, read, made = resume("diagnose")
    assert 0 < read < saved and all(job.startswith("reference: ") for job in resume.remade)
    assert notes.startswith(f"{saved - read} saved fits") and "ReferenceClassifier" in notes
    monkeypatch.setattr(keys, "FIT_VERSION", 99)
    notes, saved, read, made = resume("groups")
    assert (read, made) == (0, saved)
    assert "fitted models differently" in notes


def test_a_damaged_file_is_left_alone_and_its_fit_saved_anew(resume):
    notes, saved, read, made = resume("groups", lambda folder: min(folder.glob("*/*")).write_bytes(b"torn"))
    assert (read, made) == (saved - 1, 1)
    assert notes == "1 saved fit in the checkpoint could not be used: damaged on disk."
