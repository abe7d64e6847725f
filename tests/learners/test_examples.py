import doctest

import pytest

from whyerr._learners import penalties
from whyerr.lab import _polynomial


@pytest.mark.parametrize("module", [penalties, penalties, _polynomial])
def test_the_examples_in_the_docstrings_hold(module):
    results = doctest.testmod(module)
    assert results.attempted
    assert not results.failed
