"""Every example in the README and the manual runs: each page in order, in one namespace and a folder of its own."""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

from whyerr._cli.main import main

pytestmark = pytest.mark.long

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.DOTALL | re.MULTILINE)


def run_command(line):
    words = shlex.split(line, comments=True)
    if {"|", "<", ">", "&&"}.intersection(words):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(line, shell=True, capture_output=True, text=True, env={**os.environ, "PATH": path})
        status, output = done.returncode, done.stderr
    else:
        result = CliRunner().invoke(main, words[1:])
        status, output = result.exit_code, result.output
    assert status == 0, f"{line}\n{output}"


def run_page(text, name):
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block[2], textwrap.dedent(block[3])
        if language == "python":
            # Blank lines in front make a traceback give the page's own line numbers.
            exec(compile("\n" * text.count("\n", 0, block.start(3)) + code, name, "exec"), namespace)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("whyerr "):
                    run_command(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        run_page(page.read_text(encoding="utf-8"), str(page))
    except ModuleNotFoundError as error:
        if error.name not in ("keras", "optuna", "skorch", "statsmodels", "torch"):
            raise
        pytest.skip(f"{error.name} is not installed: pip install '.[test-models]'")
    finally:
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close("all")


def test_a_broken_example_is_caught():
    with pytest.raises(ZeroDivisionError):
        run_page("```python\nzero = 0\n```\nand then\n```python\n1 / zero\n```", "page")
    with pytest.raises(AssertionError, match="Unknown command"):
        run_page("```sh\nwhyerr \\\n  nonsense\n```", "page")
