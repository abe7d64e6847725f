"""Pickles that the released code really made still load, and give what they gave."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from whyerr._report.codec import encode


@pytest.fixture(scope="module")
def saved(run_released, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pickles")
    run_released("-W", "ignore", Path(__file__).parent / "fixtures" / "pickled.py", cwd=folder)
    return pickle.loads((folder / "pickles").read_bytes())


def assert_holds(now, then, name):
    """A result may have gained fields since."""
    if isinstance(then, dict):
        for key in then:
            assert_holds(now[key], then[key], f"{name}.{key}")
    elif isinstance(then, list | tuple):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair, name)
    else:
        np.testing.assert_equal(now, then, err_msg=name)


@pytest.mark.parametrize("kind", ["result", "model", "problem", "loss", "kernel", "estimate", "error"])
def test_a_released_pickle_gives_what_it_gave(kind, saved):
    names = [name for name in saved if name.startswith(kind)]
    assert names
    for name in names:
        content, method, arguments, expected = saved[name]
        thing = pickle.loads(content)
        given = getattr(thing, method)(*arguments)
        if method == "to_dict":  # It now leaves out single rows' values, which the result must still hold.
            given |= encode(thing)
        assert_holds(given, expected, name)
        assert str(thing)
