"""Learners with random settings. Each sample gets a linear one, a tree, a local one, and one or two ensembles."""

from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler

from calibration.generated import log_uniform


def scorers(n_rows, n_columns, n_classes, rng):
    """Classifiers that give probabilities. Some weigh the classes, as people do with a rare one."""
    found = learners("brier" if rng.random() < 0.5 else "zero_one", n_rows, n_columns, n_classes, rng)
    found = {name: model for name, model in found.items() if name not in ("svm", "network")}
    for model in (model for model in found.values() if rng.random() < 0.3):
        model.set_params(**{name: "balanced" for name in model.get_params() if name.endswith("class_weight")})
    return found


def hurried(loss, n_rows, n_columns, n_classes, rng):
    """Learners that stop early or split at random, so that much of their variance comes from the seed."""
    kind = "Classifier" if n_classes else "Regressor"

    def network(*epochs):
        settings = {
            "max_iter": rng.choice(epochs),
            "batch_size": 32,
            "learning_rate_init": log_uniform(rng, 1e-3, 0.02),
        }
        return make_pipeline(StandardScaler(), getattr(neural_network, f"MLP{kind}")(rng.choice([8, 32]), **settings))

    leaves = {"min_samples_leaf": 25, "max_features": 0.5}
    return {
        "brief network": network(1, 2),
        "longer network": network(4, 10),
        "random trees": getattr(ensemble, f"ExtraTrees{kind}")(rng.choice([1, 3]), max_depth=6, **leaves),
    }


def learners(loss, n_rows, n_columns, n_classes, rng):
    """By name."""
    classify, positive = n_classes > 0, loss in ("poisson", "gamma")
    soft = positive or loss in ("log", "brier")

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    def of(module, name, *args, **settings):
        return getattr(module, name + ("Classifier" if classify else "Regressor"))(*args, **settings)

    def scaled(*steps):
        model = make_pipeline(StandardScaler(), *steps)
        return model if classify or soft else TransformedTargetRegressor(model, transformer=StandardScaler())

    def linear(strength):
        if classify:
            return linear_model.LogisticRegression(C=1 / strength, max_iter=40)
        if positive:
            return getattr(linear_model, f"{loss.title()}Regressor")(alpha=strength / n_rows)
        return linear_model.Ridge(strength)

    def pick(options):
        name = one_of(*options)
        return {name: options[name]}

    simple = {"linear": scaled(linear(1)), "plain": scaled(linear(one_of(1e-2, 1)))}
    simple["penalised"] = scaled(linear(log_uniform(rng, 5, 500)))
    if classify:
        simple |= pick(
            {
                "bayes": naive_bayes.GaussianNB(var_smoothing=1e-3),
                "lda": LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01),
            }
        )
    elif n_columns <= 12 and not soft:
        terms = {"quadratic": PolynomialFeatures(2), "splines": SplineTransformer()}
        simple |= pick({name: scaled(step, linear(1)) for name, step in terms.items()})
    small = of(tree, "DecisionTree", max_depth=one_of(2, 3, 4, 6), min_samples_leaf=15 if soft else 1)
    deep = of(tree, "DecisionTree", min_samples_leaf=one_of(20, 40) if soft else one_of(1, 1, 1, 3, 5, 15))
    k = min(one_of(25, 50) if soft else one_of(1, 3, 5, 5, 9, 20), max(n_rows // 12, 1))
    local = {"neighbours": scaled(of(neighbors, "KNeighbors", k))} if loss != "log" else {}
    if not soft and n_rows <= 900:
        local["svm"] = scaled((svm.SVC if classify else svm.SVR)(C=one_of(1, 3, 10)))
    if not positive and n_rows <= 1500 and rng.random() < 0.4:
        network = {"hidden_layer_sizes": (one_of(8, 16, 24),), "alpha": one_of(0.1, 1, 3), "max_iter": 40}
        local["network"] = scaled(of(neural_network, "MLP", solver="lbfgs", **network))
    forest = {"max_features": one_of(0.3, 0.5), "min_samples_leaf": 5 if soft else one_of(1, 1, 3)}
    boosting = {
        "n_estimators": one_of(25, 50, 100),
        "learning_rate": one_of(0.1, 0.15),
        "num_leaves": one_of(6, 31, 31),
    }
    boosting |= {"objective": loss} if positive else {}
    large = {"forest": of(ensemble, one_of("RandomForest", "ExtraTrees"), one_of(10, 15, 20), **forest)}
    booster = (LGBMClassifier if classify else LGBMRegressor)(**boosting, n_jobs=1, verbose=-1)
    if n_classes <= 4:
        large["boosting"] = booster
    if loss == "log" and "boosting" in large:
        large = {"boosting": large["boosting"], "default boosting": LGBMClassifier(n_jobs=1, verbose=-1)} | (
            {"forest": large["forest"]} if rng.random() < 0.3 else {}
        )
    elif n_rows > 700:
        large = pick(large)
    trees = {"small tree": small, "tree": deep}
    if n_rows > 10_000:  # The others would cost too much to refit.
        return pick(simple) | pick(trees) | {"boosting": booster}
    return pick(simple) | (pick(trees) if soft else trees) | (pick(local) if local else {}) | large
