import numpy as np
import pandas as pd
import pytest

import whyerr


@pytest.fixture
def sm(need):
    return need("statsmodels.api")


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"x": rng.uniform(1, 3, 200), "town": rng.choice(list("abc"), 200), "years": rng.uniform(1, 4, 200)}
    )
    rows = rows.assign(claims=rng.poisson(rows.x * rows.years), sold=rng.binomial(1, rows.x / 4))
    return rows.set_axis(rng.permutation(200))


def bend(x):
    return np.maximum(x - 2, 0)


def test_formula_models_match_statsmodels_on_the_same_rows(sm, rows, refit):
    smf, train, test = sm.formula, rows.iloc[:160], rows.iloc[160:]
    X = rows[["x", "town", "years"]]
    for build, y, options in [
        (lambda data: smf.ols("claims ~ np.log(x) + bend(x) + C(town)", data), rows.claims, {}),
        (lambda data: smf.ols("np.log1p(claims) ~ x", data), np.log1p(rows.claims), {}),
        (lambda data: smf.wls("claims ~ x", data, weights=data.years), rows.claims, {}),
        (lambda data: smf.poisson("claims ~ x", data, exposure=data.years), rows.claims, {"exposure": test.years}),
        (
            lambda data: smf.glm("claims ~ x + town", data, family=sm.families.Poisson(), exposure=data.years),
            rows.claims,
            {"exposure": test.years},
        ),
    ]:
        np.testing.assert_allclose(refit(build(rows), X, y)[0], build(train).fit().predict(test, **options), rtol=1e-6)
    quantile = smf.quantreg("claims ~ x", train).fit(q=0.9)
    np.testing.assert_allclose(refit(quantile, X, rows.claims)[0], quantile.predict(test))
    logit = smf.logit("sold ~ x", train).fit()
    np.testing.assert_allclose(
        refit(logit, X, rows.sold.map({0: "no", 1: "yes"}), "proba")[0, :, 1], logit.predict(test)
    )


def test_a_formula_is_diagnosed_though_a_level_is_rare(sm, rows):
    rows.iloc[0, 1] = "rare"
    model = sm.formula.glm("sold ~ x + town", rows, family=sm.families.Binomial())
    result = whyerr.diagnose(model, rows[["x", "town"]], rows.sold, effort="quick", n_jobs=1)
    assert result.loss == "zero_one"
    assert result.run.model == "GLM('sold ~ x + town', Binomial)"
    assert "A level of 'town'" in " ".join(result.notes)


def test_what_cannot_be_rebuilt_is_refused(sm, rows, refit):
    for model, X, message in [
        (sm.OLS(rows.claims, rows[["x"]]), rows, "from_functions"),
        (sm.formula.mixedlm("claims ~ x", rows, groups=rows.town), rows, "from_functions"),
        (sm.formula.ols("claims ~ x", rows).fit_regularized(alpha=1), rows, "penalty"),
        (sm.formula.ols("claims ~ x", rows).fit_regularized(alpha=1, refit=True), rows, "penalty"),
        (sm.formula.ols("np.log1p(claims) ~ x", rows), rows, r"Give np.log1p\(claims\) as y"),
        (sm.formula.wls("claims ~ x", rows, weights=np.arange(200) + 1), rows, "column"),
        (sm.formula.ols("claims ~ x", rows), rows[["x"]].to_numpy(), "data frame"),
    ]:
        with pytest.raises(whyerr.InputError, match=message):
            refit(model, X, rows.claims)


def test_constraints_hold_in_every_refit(sm, rows, refit):
    smf, train, test = sm.formula, rows.iloc[:160], rows.iloc[160:]
    for build, y, output in [
        (smf.glm, "claims", "value"),
        (smf.poisson, "claims", "value"),
        (smf.logit, "sold", "proba"),
    ]:
        whole, part = (
            build(f"{y} ~ x + years + town", data).fit_constrained("x = 0, years + town[T.b] = 0.2")
            for data in (rows, train)
        )
        predictions = refit(whole, rows[["x", "years", "town"]], rows[y], output)[0]
        np.testing.assert_allclose(predictions.reshape(40, -1)[:, -1], part.predict(test), rtol=1e-6)


def test_a_constrained_model_is_the_one_diagnosed(sm):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"])
    y = 2 * X.a + X.b + rng.normal(size=400)
    model = sm.formula.glm("y ~ a + b", X.assign(y=y)).fit_constrained("a = 0")
    error = whyerr.diagnose(model, X, y, effort="quick", n_jobs=1).error
    assert 3.5 < error.low < 5 < error.high


def test_a_spline_is_level_beyond_its_sample(sm, rows, refit):
    rows.iloc[-2:, 0] = 0.5, 3.5
    train, test = rows.iloc[:160], rows.iloc[160:]
    predictions = refit(sm.formula.ols("claims ~ bs(x, df=4)", rows), rows[["x"]], rows.claims)[0]
    within = test.assign(x=test.x.clip(train.x.min(), train.x.max()))
    np.testing.assert_allclose(predictions, sm.formula.ols("claims ~ bs(x, df=4)", train).fit().predict(within))
    assert any("spline" in str(note) for note in refit.notes)


@pytest.mark.filterwarnings("ignore")
def test_results_are_refitted_by_the_same_solver(sm, rows, refit):
    rows, smf = rows.assign(twice=2 * rows.x), sm.formula
    for fitted, y, output in [
        (lambda data: smf.logit("sold ~ x + twice", data).fit(method="bfgs", disp=0), "sold", "proba"),
        (lambda data: smf.poisson("claims ~ x", data).fit(method="nm", maxiter=3, disp=0), "claims", "value"),
        (lambda data: smf.glm("claims ~ x", data, family=sm.families.Poisson()).fit(method="nm"), "claims", "value"),
        (lambda data: smf.rlm("claims ~ x", data).fit(scale_est=sm.robust.scale.HuberScale()), "claims", "value"),
    ]:
        predictions = refit(fitted(rows), rows[["x", "twice"]], rows[y], output)[0].reshape(40, -1)[:, -1]
        np.testing.assert_allclose(predictions, fitted(rows.iloc[:160]).predict(rows.iloc[160:]), rtol=1e-9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("row", [3, 190])
@pytest.mark.parametrize("column", ["x", "town"])
def test_rows_that_the_formula_drops_are_named(sm, rows, refit, row, column):
    X = rows[["x", "town", "years"]].copy()
    X.loc[X.index[row], column] = np.nan
    model = sm.formula.poisson("claims ~ x + town", X.assign(claims=rows.claims), exposure=X.years)
    with pytest.raises(whyerr.InputError, match=f"a gap in '{column}'"):
        refit(model, X, rows.claims)
    kept = X.notna().all(axis=1)
    assert np.isfinite(refit(model, X[kept], rows.claims[kept])).all()
    X = rows[["x"]].assign(x=np.where(np.arange(200) == row, -1, rows.x))
    with pytest.raises(whyerr.InputError, match="undefined"):
        refit(sm.formula.ols("claims ~ np.log(x)", rows), X, rows.claims)


@pytest.mark.filterwarnings("ignore")
def test_a_model_of_a_quantile_is_judged_by_its_pinball_loss(sm, rows):
    model, options = sm.formula.quantreg("claims ~ x", rows), {"effort": "quick", "n_jobs": 1, "noise": 0.1}
    fitted = whyerr.diagnose(model.fit(q=0.9), rows[["x"]], rows.claims, **options)
    unfitted = whyerr.diagnose(model, rows[["x"]], rows.claims, fit_params={"q": 0.9}, **options)
    assert fitted.loss == unfitted.loss == "pinball=0.9"
    assert fitted.error == unfitted.error
    assert (
        whyerr.compare([model, sm.formula.ols("claims ~ x", rows)], rows[["x"]], rows.claims, **options).loss
        == "squared"
    )
