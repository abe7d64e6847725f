import json

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import whyerr
from whyerr import lab

SINE = lab.sine().sample(400)
SMALL = lab.linear(3).sample(60)
CHEAP = {"effort": "quick", "n_jobs": 1}


@pytest.fixture(scope="module")
def depths():
    return whyerr.sweep(DecisionTreeRegressor(), *SINE, **CHEAP)


def test_tree_depth_is_the_default_and_gives_a_u(depths):
    assert (depths.param, depths.shape) == ("max_depth", "u")
    assert depths.best in (2, 3, 4)
    assert depths.simplest <= depths.best
    assert depths.threshold in (16, None)
    assert depths.threshold_index is not None
    assert depths.bias[0].value > depths.variance[0].value
    assert depths.variance[-1].value > depths.bias[-1].value


def test_one_noise_and_the_parts_add_up(depths):
    assert depths.noise.low < 0.25 < depths.noise.high
    assert depths.noise.value <= depths.error[depths.best_index].value == min(map(float, depths.error))
    for error, bias, variance in zip(depths.error, depths.bias, depths.variance, strict=True):
        assert depths.noise.value + bias.value + variance.value == pytest.approx(error.value)


def test_it_is_saved_printed_and_drawn(depths, tmp_path):
    depths.to_json(tmp_path / "sweep.json")
    assert whyerr.load(tmp_path / "sweep.json") == depths
    assert "samples of 300 rows" in repr(depths)
    assert "interpolation threshold" in repr(depths)
    assert {"best", "interpolation threshold", "noise"} <= set(depths.plot().get_legend_handles_labels()[1])
    (tmp_path / "cut.json").write_text(json.dumps(depths.to_dict() | {"best_index": 99}))
    with pytest.raises(whyerr.InputError, match="damaged"):
        whyerr.load(tmp_path / "cut.json")


def test_neighbours_give_a_u_whose_variance_is_the_noise_over_k():
    model = make_pipeline(StandardScaler(), KNeighborsRegressor())
    found = whyerr.sweep(model, *SINE, param="n_neighbors", values=np.array([1, 4, 20, 200]), **CHEAP)
    assert (found.shape, found.best, found.threshold) == ("u", 20, 1)
    # The k that is too large for the small samples leaves the others their ladders.
    for k, variance in zip((1, 4), found.variance, strict=False):
        assert variance.low < 0.25 / k < variance.high < 0.5 / k


def test_random_features_descend_twice_with_the_peak_at_the_measured_size():
    model = make_pipeline(RBFSampler(gamma=0.1), LinearRegression())
    found = whyerr.sweep(model, *lab.linear(5, noise=0.5).sample(80), values=[2, 12, 60, 400], **CHEAP)
    assert (found.param, found.shape, found.n_rows, found.threshold) == ("n_components", "double_descent", 60, 60)
    assert np.argmax([*map(float, found.error)]) == 2
    assert found.variance[2].value > 0.5 * found.error[2].value


def test_a_setting_with_no_effect_is_flat():
    found = whyerr.sweep(Ridge(), *SMALL, param="max_iter", values=[10, 100, 1000], **CHEAP)
    assert found.shape == "flat"
    assert len(set(found.error)) == 1
    assert any("identical predictions" in note for note in found.notes)


def test_boosting_rounds_take_one_fit_for_each_sample(monkeypatch):
    fitted, fit = [], GradientBoostingRegressor.fit

    def counted(self, X, y):
        fitted.append(self.n_estimators)
        return fit(self, X, y)

    monkeypatch.setattr(GradientBoostingRegressor, "fit", counted)
    found = whyerr.sweep(GradientBoostingRegressor(), *SMALL, values=[1, 3, 8], loss="explained_variance", **CHEAP)
    assert fitted == [8] * found.n_fits
    assert (found.param, found.shape, found.noise, found.bias) == ("n_estimators", "falling", None, None)


def test_a_depth_of_minus_one_is_no_limit():
    model, values = LGBMRegressor(n_estimators=10, learning_rate=0.6, min_child_samples=2), [1, 2, 3, 4, 8, -1]
    found = whyerr.sweep(model, *SINE, param="max_depth", values=values, loss="r2", **CHEAP)
    assert found.shape in ("u", "rising")
    assert found.order == (0, 1, 2, 3, 4, 5)
    assert found.simplest > 0
    assert found.plot().get_xticklabels()[-1].get_text() == "-1"
    assert "where the R² is" in repr(found)
    assert holds_sum(found)


def holds_sum(found):
    parts = zip(found.error, found.bias, found.variance, strict=True)
    return all(found.noise.value + b.value + v.value == pytest.approx(e.value) for e, b, v in parts)


def test_a_penalty_is_stiffest_where_it_is_largest():
    X = lab.xor().sample(80)[0]
    found = whyerr.sweep(LogisticRegression(), X, X[:, 0] > 0, param="C", values=[100, 1e-4, 10], loss="brier", **CHEAP)
    assert (found.values, found.shape, found.best) == ((100, 1e-4, 10), "falling", 100)
    assert found.gap[1].low > 0
    assert found.gap[0].high == 0


@pytest.mark.parametrize("model", [XGBRegressor(), LGBMRegressor(), make_pipeline(DecisionTreeRegressor())])
def test_a_misspelt_setting_is_refused(model):
    with pytest.raises(whyerr.InputError, match="Did you mean 'max_depth'"):
        whyerr.sweep(model, *SMALL, param="max_dept", values=[1, 2], **CHEAP)


@pytest.mark.parametrize(
    ("model", "keywords", "words"),
    [
        (LinearRegression(), {}, "No main setting"),
        (Ridge(), {"param": "solver"}, "No range"),
        (Ridge(), {"values": [1]}, "from 2 to"),
        (Ridge(), {"values": range(10**9)}, "from 2 to"),
        (Ridge(), {"values": "1,2"}, "must be a list"),
        (Ridge(), {"values": [1, 1]}, "more than once"),
        (Ridge(), {"values": [1, -1]}, "Cannot set"),
        (KNeighborsRegressor(), {"values": [1, 500]}, "n_neighbors = 500"),
    ],
)
def test_bad_input(model, keywords, words):
    with pytest.raises(whyerr.InputError, match=words):
        whyerr.sweep(model, *SMALL, **keywords, **CHEAP)
