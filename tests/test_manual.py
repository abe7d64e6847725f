"""The manual builds, and its reference pages keep up with the code."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import whyerr
from whyerr._cli.main import main
from whyerr._report.result import KINDS

pytestmark = pytest.mark.long

ROOT = Path(__file__).resolve().parents[1]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("mkdocstrings")
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def test_the_manual_builds_strictly_with_every_public_name_and_loads_nothing_from_the_network(site):
    reference = (site / "api" / "index.html").read_text("utf-8")
    assert not re.findall(r'<(?:script|link|img)[^>]*="(?:https?:)?//', reference)
    modules = [each for name in whyerr.__all__ if inspect.ismodule(each := getattr(whyerr, name))]
    names = [f"{module.__name__}.{name}" for module in (whyerr, *modules) for name in module.__all__]
    names += [f"whyerr.{folder}.results.{name}" for folder, name in KINDS.values()]
    assert [name for name in names if f'id="{name}"' not in reference] == []


def test_every_command_and_option_is_documented():
    manual = page("cli.md") + page("tables.md")
    for name in main.list_commands(None):
        command = main.get_command(None, name)
        assert f"`whyerr {name}" in page("cli.md")
        for each in (command, *getattr(command, "commands", {}).values()):
            flags = [option.opts[0] for option in each.params if not getattr(option, "hidden", True)]
            assert [flag for flag in flags if flag not in manual] == []


def keys(data):
    if isinstance(data, dict):
        return set(data).union(keys(list(data.values())))
    return set().union(*map(keys, data)) if isinstance(data, list) else set()


def test_every_saved_field_is_in_the_format():
    saved = [json.loads(whyerr.load(path).to_json()) for path in (ROOT / "tests" / "fixtures").glob("format-*/*.json")]
    assert keys(saved) - set(re.findall(r'[`"](\w+)[`"]', page("json.md"))) == set()
