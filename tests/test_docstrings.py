"""Everything public has a docstring, every example runs, and each analysis says what it returns and shows a use."""

import ast
import doctest
import inspect
import re
from collections import Counter
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import whyerr
from whyerr._report.result import KINDS, result_class


def public_functions(module):
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.ismodule(thing):
            yield from public_functions(thing)
        elif inspect.isfunction(thing):
            yield f"{module.__name__}.{name}", thing


def methods_of_results():
    for kind in KINDS:
        cls = result_class(kind)
        for method_name, method in inspect.getmembers(cls, inspect.isfunction):
            if not method_name.startswith("_"):
                yield method.__qualname__, method


PUBLIC = dict([*public_functions(whyerr), *methods_of_results(), ("Problem.risk", whyerr.lab.Problem.risk)])
ANALYSES = ("diagnose", "acquire", "remedies", "compare", "sweep", "audit_search", "certify", "shift", "decompose")
WITH_EXAMPLES = [name for name, function in PUBLIC.items() if ">>> " in (inspect.getdoc(function) or "")]


def test_everything_public_has_a_docstring():
    assert [name for name, function in PUBLIC.items() if not inspect.getdoc(function)] == []


@pytest.mark.parametrize("name", [f"whyerr.{name}" for name in ANALYSES])
def test_an_analysis_has_returns_and_examples(name):
    docstring = inspect.getdoc(PUBLIC[name])
    assert re.search(r"^Returns\n-{7}\n\S.*\n {4}\S", docstring, re.MULTILINE)
    assert re.search(r"^Examples\n-{8}\n>>> ", docstring, re.MULTILINE)


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_its_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, report = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0), []
    outcome = doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    plt.close("all")
    assert outcome.attempted
    assert not outcome.failed, "".join(report)


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text("utf-8")) for path in Path(whyerr.__file__).parent.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, times in names.items() if times > 1] == []
