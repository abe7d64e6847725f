import doctest

import pytest

from whyerr._models import penalty, penalty_kernel, polynomial


@pytest.mark.parametrize("module", [penalty, penalty_kernel, polynomial])
def test_the_examples_in_the_docstrings_hold(module):
    results = doctest.testmod(module)
    assert results.attempted and not results.failed
