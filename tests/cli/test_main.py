import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

import whyerr
from whyerr._cli import options, refitting
from whyerr._cli.main import main
from whyerr._learners.builtin import SHORT_NAMES

HELP_WITHOUT_NUMERICS = """
import sys
from whyerr._cli.main import main
for words in ([], *([name] for name in main.list_commands(None))):
    main([*words, "--help"], standalone_mode=False)
loaded = {"numpy", "scipy", "pandas", "sklearn", "matplotlib", "joblib"}.intersection(sys.modules)
sys.exit(f"--help loaded {loaded}" if loaded else 0)
"""


def test_help_loads_no_numerical_library_and_warns_about_saved_models():
    done = subprocess.run([sys.executable, "-c", HELP_WITHOUT_NUMERICS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Loading a saved model runs code" in " ".join(done.stdout.split())


STUCK_IN_NATIVE_CODE = """
import hashlib, os, signal, threading
import click
from whyerr._cli.main import main

@click.command()
def stuck():
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)

signal.signal(signal.SIGINT, signal.default_int_handler)
main.commands["demo"] = stuck
main(["demo"])
"""


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
def test_ctrl_c_does_not_wait_for_native_code():
    done = subprocess.run([sys.executable, "-c", STUCK_IN_NATIVE_CODE], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (130, "Interrupted.\n")


def test_the_package_runs_as_a_module():
    assert whyerr.__version__ in subprocess.check_output([sys.executable, "-m", "whyerr", "--version"], text=True)


def test_the_help_lists_every_built_in_model():
    assert set(options.SHORT_NAMES) == set(SHORT_NAMES)


def test_a_misspelt_command_gets_the_nearest():
    result = CliRunner().invoke(main, ["diagnos"])
    assert result.exit_code == 2
    assert "Did you mean 'diagnose'" in result.stderr


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (whyerr.InputError("bad \x1b[2J"), 2),
        (whyerr.FitError("bad"), 1),
        (KeyError("bad"), 1),
        (KeyboardInterrupt(), 130),
    ],
)
def test_each_failure_has_its_status_and_a_traceback_only_on_request(monkeypatch, error, status):
    def failing(**options):
        raise error

    monkeypatch.setattr(refitting.demo_command, "callback", failing)
    for words in (["demo"], ["demo", "--debug"], ["--debug", "demo"]):
        result = CliRunner().invoke(main, words)
        assert (result.exit_code, result.stdout) == (status, "")
        assert ("Traceback" in result.stderr) == ("--debug" in words)
        assert "\x1b" not in result.stderr


@pytest.mark.parametrize(
    ("text", "value"),
    [("3", 3), ("1e-3", 0.001), ("none", None), ("64,32", (64, 32)), ("sqrt", "sqrt"), ("f()", "f()")],
)
def test_a_setting_is_a_literal_or_text(text, value):
    assert options.parse_value(text) == value
