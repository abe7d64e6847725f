"""A fit is silenced, and the program's other threads are not."""

import subprocess
import sys
import textwrap

import pytest

SCRIPT = """
    import logging, os, sys, threading, warnings
    import whyerr

    logging.basicConfig(format="%(message)s")
    warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)
    inside, spoken = threading.Event(), threading.Event()

    def speak(who):
        print(who, flush=True), print(who, file=sys.stderr), logging.warning(who), warnings.warn(who)

    def train(X, y, seed):
        speak("model")
        if threading.active_count() == 1:
            os.write(1, b"native")
        inside.set(), spoken.wait()
        return 0

    def diagnose():
        model = whyerr.from_functions(train, lambda fitted, X: X[:, 0])
        notes = whyerr.diagnose(model, *whyerr.lab.linear(2).sample(60), effort="quick", noise=0, n_jobs=1).notes
        print(*(note.split()[2] for note in notes if "UserWarning" in note))

    thread = threading.Thread(target=diagnose)
    thread.start(), inside.wait()
    speak("main"), os.write(1, b"direct ")
    spoken.set(), thread.join()
    diagnose()
"""


@pytest.mark.long
def test_only_the_fitting_thread_is_silenced():
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(SCRIPT)], capture_output=True, text=True, check=False)
    assert done.stderr.split() == ["main"] * 3
    assert done.stdout.split() == ["main", "direct", "model", "model"]
