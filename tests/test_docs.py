"""Every example in the README and the manual runs: each page in order, in one namespace and a folder of its own.

Each line of an `output` block must have been printed by the examples above it, within rounding.

So runs every example in the released manual, whose names and options must all still be there.
"""

import ast
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import zipfile
from contextlib import redirect_stdout
from functools import reduce
from pathlib import Path

import pytest
from click.testing import CliRunner

import whyerr
from whyerr._cli.main import main

pytestmark = pytest.mark.long

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "45d36c4"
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
    return output


def tokens(text):
    """Words and numbers, without bars, rules and timings."""
    return re.findall(r"-?\d[\d,]*\.?\d*|[^\W\d]+", re.sub(r"(under )?[\d.,]+×(?! ')", "", text))


def is_alike(shown, real):
    """A number may be off by 2%, or by one in its last digit: libraries round differently."""
    if not (shown[-1] in "0123456789.," and real[-1] in "0123456789.,"):
        return shown == real
    shown, real = (each.replace(",", "").rstrip(".") for each in (shown, real))
    return float(real) == pytest.approx(float(shown), rel=0.02, abs=1.01 * 10.0 ** -len(shown.partition(".")[2]))


def unprinted(shown, printed):
    real = tokens(printed)
    return [
        line
        for line in shown.splitlines()
        for wanted in [tokens(line)]
        if not any(all(map(is_alike, wanted, real[i : i + len(wanted)])) for i in range(len(real) - len(wanted) + 1))
    ]


def run_page(text, name):
    namespace, printed = {"__name__": "__main__"}, io.StringIO()
    for block in BLOCK.finditer(text):
        language, code = block[2], textwrap.dedent(block[3])
        if language == "python":
            # Blank lines in front make a traceback give the page's own line numbers.
            with redirect_stdout(printed):
                exec(compile("\n" * text.count("\n", 0, block.start(3)) + code, name, "exec"), namespace)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("whyerr "):
                    printed.write(run_command(line))
        elif language == "output":
            assert not unprinted(code, printed.getvalue()), f"The examples printed:\n{printed.getvalue()}"


def examples(text):
    return [block[3] for block in BLOCK.finditer(text) if block[2] in ("python", "sh")]


def released_files():
    """The released README, manual and source, by path. None of them where git's history is absent."""
    command = ["git", "archive", "--format=zip", "-0", RELEASE, "README.md", "docs", "src"]
    done = shutil.which("git") and subprocess.run(command, cwd=ROOT, capture_output=True)
    if not done or done.returncode:
        return {}
    with zipfile.ZipFile(io.BytesIO(done.stdout)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist() if name.endswith((".md", ".py"))}


def pages_to_run():
    """Today's pages, and each released page whose examples do not also stand together on one of today's."""
    today = {page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8") for page in PAGES}
    kept = ["".join(examples(text)) for text in today.values()]
    return today | {
        f"{RELEASE}:{name}": text
        for name, text in RELEASED_PAGES.items()
        if not any("".join(examples(text)) in code for code in kept)
    }


RELEASED = released_files()
RELEASED_PAGES = {name: text for name, text in RELEASED.items() if name.endswith(".md")}
RELEASED_MANUAL = "\n".join(RELEASED_PAGES.values())
TO_RUN = pages_to_run()
needs_history = pytest.mark.skipif(not RELEASED, reason="the released manual is not in this checkout's history")


@needs_history
def test_every_name_in_the_released_manual_remains():
    names = set(re.findall(r"(?<![\w./-])whyerr((?:\.[A-Za-z]\w*)+)", RELEASED_MANUAL))
    # The reference shows the whole of each public module.
    for module in re.findall(r"^::: whyerr\.([a-z]+)$", RELEASED_MANUAL, re.MULTILINE):
        source = RELEASED.get(f"src/whyerr/{module}.py") or RELEASED.get(f"src/whyerr/{module}/__init__.py", "")
        for listed in re.findall(r"^__all__ = (\[.*?\])", source, re.DOTALL | re.MULTILINE):
            names |= {f".{module}.{name}" for name in ast.literal_eval(listed)}
    assert {".diagnose", ".lab.wine", ".bounds.vc_gap"} <= names
    for name in sorted(names):
        reduce(getattr, name.split(".")[1:], whyerr)


@needs_history
def test_every_option_in_the_released_manual_remains():
    commands = [main, *(main.get_command(None, name) for name in main.list_commands(None))]
    commands += [each for command in commands[1:] for each in getattr(command, "commands", {}).values()]
    options = {flag for command in commands for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    shown = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", RELEASED["docs/cli.md"] + RELEASED["docs/tables.md"]))
    assert shown - options <= {"--help"}


@pytest.mark.parametrize("page", TO_RUN)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        run_page(TO_RUN[page], page)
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
    run_page("```python\nprint('it is 0.502')\n```\n```output\nit is 0.50\n```", "page")
    with pytest.raises(AssertionError, match="printed"):
        run_page("```python\nprint('it is 0.53')\n```\n```output\nit is 0.50\n```", "page")
    with pytest.raises(AssertionError, match="Unknown command"):
        run_page("```sh\nwhyerr \\\n  nonsense\n```", "page")
