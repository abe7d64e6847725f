"""A reference that fails is left out in silence, so each is fitted here, also on the oldest scikit-learn."""

import numpy as np
import pytest

from whyerr._data.encoding import encode_table
from whyerr._learners.references import reference_panel


@pytest.mark.parametrize("classify", [False, True])
def test_every_reference_learns_a_wide_table_and_the_lasso_selects(classify):
    X = np.random.default_rng(0).normal(size=(400, 30))
    y = (X[:, 0] > 0).astype(int) if classify else X[:, 0]
    panel = reference_panel(encode_table(X[:200]), y[:200], classify=classify, objective=None)
    for name, model in panel.items():
        assert np.corrcoef(model.fit(X[:200], y[:200]).predict(X[200:]), y[200:])[0, 1] > 0.7, name
    assert np.mean(panel["lasso"].model_.coef_ == 0) > 0.5
