"""The manual builds, and its reference pages keep up with the code."""

import ast
import inspect
import json
import pkgutil
import re
import subprocess
import sys
import tomllib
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


def test_the_package_and_its_results_give_one_version():
    assert tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"] == whyerr.__version__


def test_every_file_that_the_guide_to_contributing_names_exists():
    files = [each.as_posix() for folder in ("src", "tests", "benchmarks") for each in (ROOT / folder).rglob("*")]
    files.append("/tests")
    named = re.findall(r"`([\w/-]+(?:\.py|\.zip|/))`", (ROOT / "CONTRIBUTING.md").read_text("utf-8"))
    assert len(named) > 30
    assert not [name for name in named if not any(each.endswith(f"/{name.rstrip('/')}") for each in files)]


def test_every_name_that_a_benchmark_imports_or_patches_exists():
    names = set()
    for file in (ROOT / "benchmarks").rglob("*.py"):
        text = file.read_text("utf-8")
        names |= {".".join(filter(None, each)) for each in re.findall(r'\("(whyerr\.[\w.]+)"(?:, "(\w+)")?', text)}
        imports = (each for each in ast.walk(ast.parse(text)) if isinstance(each, ast.ImportFrom))
        names |= {f"{each.module}.{one.name}" for each in imports for one in each.names}
    assert "whyerr._diagnose.treat.missed_patterns" in names
    for name in (each for each in names if each.startswith("whyerr")):
        pkgutil.resolve_name(name)
