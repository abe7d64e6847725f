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
    assert result.loss == "zero_one" and result.run.model == "GLM('sold ~ x + town', Binomial)"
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
