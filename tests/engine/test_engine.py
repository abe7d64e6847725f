import multiprocessing
import os
import threading
import time
from collections import Counter
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import sklearn
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeRegressor

import whyerr
from whyerr import InputError
from whyerr._core.notes import Remark
from whyerr._engine import Engine, Schedule, Task, dispatch
from whyerr._engine.dispatch import Progress
from whyerr._engine.fit.runner import Runner
from whyerr._engine.serialization import Packer

SERIAL = Schedule(n_jobs=1)


def tasks(n, name="model", size=160):
    return [Task(name, (size, index)) for index in range(n)]


def process_id(model, X):
    return [os.getpid()]


@pytest.fixture
def clock(monkeypatch):
    """A clock that only fits move, by a hundredth of a second for each row."""

    class Slow(DummyRegressor):
        def fit(self, X, y):
            Slow.now += len(y) / 100
            return super().fit(X, y)

    Slow.now = 0.0
    for name in ("monotonic", "perf_counter"):
        monkeypatch.setattr(time, name, lambda: Slow.now)
    return Slow


def test_finished_tasks_come_from_memory_and_jobs_on_a_sample_are_paired(job):
    with Engine({"a": job(ExtraTreeRegressor()), "b": job(ExtraTreeRegressor())}, schedule=SERIAL) as engine:
        first, again = engine.run(tasks(2, "a")), engine.run(tasks(3, "a")[::-1] + tasks(1, "b"))
    assert list(again) == tasks(3, "a")[::-1] + tasks(1, "b")
    assert all(again[task] is fit for task, fit in first.items())
    assert np.array_equal(again[Task("a", (160, 0))].predictions, again[Task("b", (160, 0))].predictions)
    assert engine.n_fits == 4


def test_jobs_that_nothing_is_known_of_start_in_the_callers_order(job):
    started, names = [], ["slowest", "slow", "quick"]
    jobs = {name: job(Ridge(), extract=lambda model, X, name=name: started.append(name) or [0]) for name in names}
    with Engine(jobs, schedule=SERIAL) as engine:
        engine.run(Task(name, (160,)) for name in names)
    assert started == names


def test_an_optional_job_reports_its_failures(job):
    jobs = {
        "near": job(KNeighborsRegressor(), optional=True),
        "wrong": replace(job(Ridge()), model=StandardScaler(), optional=True),
    }
    with Engine(jobs, schedule=SERIAL) as engine:
        fits = engine.run([Task("near", (3,)), Task("near", (30,)), Task("wrong", (30,))])
    assert list(fits) == [Task("near", (30,))]
    assert "n_neighbors" in engine.failures[Task("near", (3,))]
    assert "no predict" in engine.failures[Task("wrong", (30,))]


@pytest.mark.parametrize(("seconds", "expected"), [(None, 10), (0, 1), (13, 6), (99, 10)])
def test_whole_rounds_run_within_the_time_allowed(seconds, expected, clock, job):
    rounds = [[Task("model", (100, index, side)) for side in (0, 1)] for index in range(10)]
    with Engine({"model": job(clock())}, schedule=SERIAL) as engine:
        fits, done = engine.run_rounds(rounds, max_seconds=seconds)
    assert (done, len(fits), clock.now) == (expected, 2 * expected, 2 * expected)


class HangsOnAnOddSample(DummyRegressor):
    def fit(self, X, y):
        time.sleep(600 * (len(y) % 2))
        return super().fit(X, y)


@pytest.mark.long
def test_a_fit_that_hangs_on_a_worker_costs_its_round_and_the_engine_goes_on(job):
    rounds = [[Task("model", (size,))] for size in (100, 102, 103, 104)]
    with Engine({"model": job(HangsOnAnOddSample())}, schedule=Schedule(n_jobs=2)) as engine:
        engine.run(tasks(4))
        fits, done = engine.run_rounds(rounds, max_seconds=2)
        assert (list(fits), done) == ([*rounds[0], *rounds[1]], 2)
        assert len(engine.run(rounds[3])) == 1


def test_progress_is_paced_by_the_time_of_fits_and_not_their_number(capsys, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    bar = Progress(True, lambda task: 27.0 if task.job == "reference" else 1.0)
    bar.expect([*tasks(9), *tasks(1, "reference")])
    now[0] = 9.0
    bar.advance(tasks(9))
    assert capsys.readouterr().err.endswith("9/10 fits, 0:27 remaining\n")


def test_progress_counts_foreseen_fits_until_they_are_called_off(capsys):
    bar = Progress(True, lambda task: 1.0)
    bar.foresee(tasks(10))
    bar.expect(tasks(4))
    assert capsys.readouterr().err == "0/10 fits\n"
    bar.foresee(())
    bar.advance(tasks(4))
    bar.close()
    assert capsys.readouterr().err.startswith("4/4 fits")


def test_a_short_run_stays_here_and_a_long_one_sends_its_longest_fits_first(clock, job, monkeypatch):
    sent = []

    class Backend:
        width, batch_seconds = 2, 0.2

        def __init__(self, width, runner):
            self.runner = runner

        def submit(self, batch):
            sent.append([task.sample[0] for task in batch])
            future = dispatch.futures.Future()
            future.set_result(self.runner.run(batch))
            return future

        def update(self):
            pass

        def close(self, abandon):
            pass

    monkeypatch.setattr(dispatch.joblib, "cpu_count", lambda: 2)
    monkeypatch.setattr(dispatch, "LocalBackend", Backend)
    monkeypatch.setattr(dispatch, "is_warm", lambda width: False)
    with Engine({"model": job(clock())}) as engine:
        engine.run(tasks(10, size=10))
        assert not sent
        engine.run(tasks(60, size=2) + tasks(4, size=80) + tasks(4, size=160))
    sizes = [size for batch in sent for size in batch]
    assert sizes[0] == 160
    assert sizes == sorted(sizes, reverse=True)
    assert len(sent[0]) == 1 < max(map(len, sent))


def test_workers_give_the_serial_result_in_order_under_the_callers_settings(job, repeat):
    forest = job(ExtraTreeRegressor(max_depth=3))
    asks = job(Ridge(), extract=lambda model, X: [sklearn.get_config()["working_memory"], os.getpid()])
    with (
        sklearn.config_context(working_memory=77),
        Engine({"model": forest, "asks": asks}, schedule=Schedule(n_jobs=2)) as engine,
    ):
        streamed = list(engine.stream(tasks(40)))
        ((memory, process),) = [fit.predictions for fit in engine.run(tasks(1, "asks")).values()]
    assert [task for task, _ in streamed] == tasks(40)
    assert np.array_equal([fit.predictions for _, fit in streamed], repeat(forest, 40))
    assert memory == 77
    assert process != os.getpid()


def test_workers_map_a_large_table_and_unpack_it_once(job, repeat):
    class Probe:
        def __init__(self, inner):
            self.inner, self.size = inner, inner.size

        def __setstate__(self, state):
            vars(self).update(state, born=time.monotonic_ns())

        def split(self, sample):
            split, base = self.inner.split(sample), self.inner.data.X
            while isinstance(base, np.ndarray):
                base = base.base
            split.X_test[0] = os.getpid(), self.born % 10**9, type(getattr(base, "obj", None)).__name__ == "mmap"
            return split

    large = job(Ridge(), np.ones((10_000, 3)), np.arange(10_000), extract=lambda model, X: X[0])
    seen = repeat(replace(large, source=Probe(large.source)), 12, n_jobs=2)
    assert seen[:, 2].all()
    assert set(Counter(process for process, _ in set(map(tuple, seen[:, :2]))).values()) == {1}


def test_a_model_that_cannot_travel_runs_here_and_says_so(job, repeat):
    lock = threading.Lock()
    assert (repeat(job(lambda: lock and Ridge(), extract=process_id), 2, n_jobs=2) == os.getpid()).all()
    (note,) = repeat.notes
    assert note.kind is Remark.ONE_CORE
    assert "lock" in note.facts[0]


def test_a_daemon_says_that_it_cannot_start_the_workers_asked_for(job, repeat, monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert (repeat(job(Ridge(), extract=process_id), 2, n_jobs=2) == os.getpid()).all()
    (note,) = repeat.notes
    assert note.kind is Remark.ONE_CORE
    assert "daemon" in note.facts[0]


def test_a_stream_does_not_run_far_ahead(job):
    with (
        mock.patch.object(Runner, "run", autospec=True, side_effect=Runner.run) as run,
        Engine({"model": job(Ridge(), extract=lambda model, X: np.zeros(10**6))}, schedule=SERIAL) as engine,
    ):
        stream = engine.stream(tasks(50))
        next(stream), next(stream)
    assert sum(len(call.args[1]) for call in run.call_args_list) == 2


def test_progress_goes_to_standard_error_with_the_time_remaining(clock, job, repeat, capsys):
    repeat(job(clock()), 10, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "4/10 fits, 0:10 remaining" in err
    repeat(job(clock()), 10)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("setting", [{"n_jobs": 0}, {"n_jobs": 1.5}, {"progress": "yes"}, {"client": "tcp://x"}])
def test_bad_settings_are_refused(setting, job, repeat):
    with pytest.raises(InputError, match="must be"):
        repeat(job(Ridge()), **setting)


@pytest.mark.parametrize(("name", "value"), [("random_state", 0.5), ("random_state", True), ("max_seconds", np.nan)])
def test_a_bad_seed_or_time_limit_never_reaches_the_engine(name, value, table):
    with pytest.raises(InputError, match=f"{name} must be"):
        whyerr.diagnose(Ridge(), *table, **{name: value})


def test_a_job_that_is_added_later_goes_to_the_workers_without_its_table(job, monkeypatch):
    sizes, next_part = [], Packer.next_part

    def measured(packer):
        sizes.append(sum(map(len, part := next_part(packer))))
        return part

    rng = np.random.default_rng(0)
    first = job(Ridge(), rng.normal(size=(2000, 20)), rng.normal(size=2000))
    later, wanted = {"later": replace(first, model=Ridge(50))}, [Task("first", (900,)), Task("later", (900,))]
    monkeypatch.setattr(Packer, "next_part", measured)
    with Engine({"first": first}, schedule=Schedule(n_jobs=2)) as engine:
        engine.run(wanted[:1])
        engine.add(later)
        there = engine.run(wanted)
    with Engine({"first": first} | later, schedule=Schedule(n_jobs=1)) as engine:
        here = engine.run(wanted)
    assert sizes[0] > 320_000 > 100 * sizes[1]
    for task in wanted:
        np.testing.assert_array_equal(there[task].predictions, here[task].predictions)
