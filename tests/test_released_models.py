"""Fitted models that the released code saved with joblib open in a new process, and predict the same."""

import io
import json
import os
import re
import subprocess
import sys
import zipfile
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import joblib
import numpy as np
import pytest

from whyerr._moved import MOVED

FIXTURES = Path(__file__).parent / "fixtures"


def unpacked(file):
    with zipfile.ZipFile(FIXTURES / file) as archive:
        saved = {name: archive.read(name) for name in archive.namelist()}
    return saved, *(json.loads(saved.pop(name)) for name in ("versions.json", "names.json"))


SAVED, VERSIONS, NAMED = unpacked("models.zip")
HANDED_OUT, LATER_VERSIONS, LATER_NAMED = unpacked("models-2.zip")
# These hold only whyerr's objects and NumPy's, so they must open whatever the other libraries' versions.
SELF_CONTAINED = {name for name, content in SAVED.items() if not re.search(rb"sklearn\.|pandas|keras", content)}

# It does not import whyerr, and nor need a user's program.
PROGRAM = """
import sys, joblib, numpy
for path in sys.argv[1:]:
    model, table, expected = joblib.load(path)
    numpy.testing.assert_allclose(model.predict(table), expected, rtol=1e-6, err_msg=path)
"""


def is_as_saved(library, versions=VERSIONS):
    try:
        return version(library).split(".")[:2] == versions[library].split(".")[:2]
    except PackageNotFoundError:
        return False


@pytest.mark.parametrize(
    ("names", "libraries"),
    [
        pytest.param(SELF_CONTAINED, [], id="whyerr"),
        pytest.param(SAVED.keys() - SELF_CONTAINED - {"keras.joblib"}, ["scikit-learn", "pandas"], id="scikit-learn"),
        pytest.param({"keras.joblib"}, ["scikit-learn", "keras"], id="keras", marks=pytest.mark.long),
    ],
)
@pytest.mark.long
def test_a_saved_model_predicts_what_it_did(names, libraries, tmp_path):
    assert names
    for library in libraries:
        if not is_as_saved(library):
            pytest.skip(f"{library} promises to open its objects only in the version that saved them")
    for name in names:
        (tmp_path / name).write_bytes(SAVED[name])
    path = os.pathsep.join([str(FIXTURES), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = [sys.executable, "-c", PROGRAM, *(tmp_path / name for name in names)]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", HANDED_OUT)
def test_a_model_that_an_analysis_handed_out_predicts_what_it_did(name):
    if not all(is_as_saved(library, LATER_VERSIONS) for library in ("scikit-learn", "pandas")):
        pytest.skip("scikit-learn and pandas promise to open their objects only in the version that saved them")
    model, method, arguments, expected = joblib.load(io.BytesIO(HANDED_OUT[name]))
    np.testing.assert_allclose(getattr(model, method)(*arguments), expected, atol=1e-5)


def test_every_class_and_function_that_they_name_is_found_whatever_the_libraries_versions():
    assert {module for module, _ in NAMED} >= MOVED.keys()
    for module, name in NAMED + LATER_NAMED:
        assert callable(getattr(import_module(module), name))


def test_a_module_that_never_existed_is_still_missing():
    with pytest.raises(ModuleNotFoundError):
        import_module("whyerr._models.nonsense")
