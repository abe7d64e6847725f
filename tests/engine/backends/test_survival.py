"""Real processes, really killed."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from sklearn.tree import ExtraTreeRegressor

from whyerr import FitError
from whyerr._engine import dispatch

pytestmark = [pytest.mark.long, pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")]

TREE = ExtraTreeRegressor(max_depth=3)
SCRIPT = """
import os, pathlib, sys, time
import numpy as np
from whyerr._engine import Engine
from whyerr._engine import Job
from whyerr._engine import Schedule
from whyerr._engine import Split
from whyerr._engine import Task

class Rows:
    def size(self, sample):
        return 10 - sample[0]

    def split(self, sample):
        return Split(np.zeros((2, 1)), np.full(2, float(sample[0])), np.zeros((1, 1)))

class Stalls:
    def fit(self, X, y):
        pathlib.Path(f"began-{y[0]:.0f}").touch()
        if y[0] >= float(os.environ["STALL_FROM"]):
            time.sleep(600)
        self.value = np.random.normal()

    def predict(self, X):
        return [self.value]

def run(**schedule):
    with Engine({"job": Job(Stalls(), Rows(), "value")}, schedule=Schedule(**schedule)) as engine:
        return [fit.predictions[0] for fit in engine.run(Task("job", (i,)) for i in range(6)).values()]

try:
    resumed = run(n_jobs=int(sys.argv[1]), checkpoint="saved")
except KeyboardInterrupt:
    sys.exit(130)
print(sorted(path.name for path in pathlib.Path().glob("began-*")), resumed == run(n_jobs=1))
"""


def dying(marker):
    """Predicts as usual, but kills its process once; or every time, without a marker."""

    def extract(model, X):
        try:
            if marker:
                Path(marker).touch(exist_ok=False)
        except FileExistsError:
            return model.predict(X)
        return os.kill(os.getpid(), signal.SIGKILL)

    return extract


def wait_for(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_worker_is_replaced_a_bounded_number_of_times(job, repeat, tmp_path, monkeypatch):
    assert np.array_equal(repeat(job(TREE, extract=dying(tmp_path / "died")), n_jobs=2), repeat(job(TREE)))
    assert (tmp_path / "died").exists()
    monkeypatch.setattr(dispatch, "MOST_CRASHES", 1)
    with pytest.raises(FitError, match=r"worker process crashed.*SIGKILL.*too little memory"):
        repeat(job(TREE, extract=dying(None)), n_jobs=2)


def test_ctrl_c_and_kill_leave_no_process_and_lose_no_finished_fit(tmp_path):
    def start(n_jobs, stall_from):
        for marker in tmp_path.glob("began-*"):
            marker.unlink()
        return subprocess.Popen(
            [sys.executable, "-c", SCRIPT, str(n_jobs)],
            cwd=tmp_path,
            env=os.environ | {"STALL_FROM": str(stall_from)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )

    for stall_from, stop, number, status in ((2, os.killpg, signal.SIGINT, 130), (4, os.kill, signal.SIGKILL, -9)):
        run, family = start(2, stall_from), []
        try:
            wait_for(
                lambda n=stall_from: (
                    len(list(tmp_path.glob("saved/*/*.npz"))) == n and (tmp_path / f"began-{n}").exists()
                )
            )
            family = psutil.Process(run.pid).children(recursive=True)
            stop(run.pid, number)
            _, complaints = run.communicate(timeout=120)
            assert run.returncode == status
            assert status < 0 or not complaints
            wait_for(lambda family=family: all(map(is_gone, family)))
        finally:
            run.kill()
            for process in family:
                if not is_gone(process):
                    process.kill()
    # The first fit is made again, to check the folder.
    assert start(1, 99).communicate(timeout=120) == ("['began-0', 'began-4', 'began-5'] True\n", "")


@pytest.mark.parametrize("caught", [KeyboardInterrupt, BaseException])
def test_a_model_cannot_swallow_ctrl_c_and_pass_as_finished(caught, job, repeat, tmp_path):
    def stops_early(model, X):
        with suppress(caught):
            signal.raise_signal(signal.SIGINT)
        return model.predict(X)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            repeat(job(TREE, extract=stops_early), checkpoint=tmp_path)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert not list(tmp_path.rglob("*.npz"))


def test_dask_gives_the_serial_result_and_survives_a_killed_worker(job, repeat, tmp_path):
    distributed = pytest.importorskip("distributed")
    from whyerr._engine.backends import connect

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path)}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as cluster,
        connect(cluster.scheduler_address) as client,
    ):
        copy = []
        held = repeat(job(TREE, extract=lambda model, X: [os.getpid(), len(copy.append(0) or copy)]), client=client)
        assert len(set(map(tuple, held))) == len(held), "a worker unpacked the job twice"
        predictions = repeat(job(TREE, extract=dying(tmp_path / "died")), 12, client=client)
        assert (tmp_path / "died").exists()
        assert np.array_equal(predictions, repeat(job(TREE), 12))
        with pytest.raises(FitError, match="'max_depth' parameter"):
            repeat(job(ExtraTreeRegressor(max_depth=-1)), client=client)
        wait_for(lambda: not client.who_has())
