"""Learners with random settings. Each sample gets a linear one, a tree, a local one, and one or two ensembles."""

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
)
from xgboost import XGBClassifier, XGBRegressor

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
        return make_pipeline(
            StandardScaler(), getattr(neural_network, f"MLP{kind}")(hidden_layer_sizes=rng.choice([8, 32]), **settings)
        )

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


def special(shape, n_classes, rng):
    """Cheap learners for the generated shapes that have their own."""
    linear = linear_model.LogisticRegression(C=log_uniform(rng, 0.03, 3), max_iter=30) if n_classes else None
    linear = make_pipeline(StandardScaler(), linear or linear_model.Ridge(log_uniform(rng, 1, 300)))
    if shape in ("weak", "even"):  # A vote of their refits is still improving after dozens.
        return {
            f"depth {depth}": tree.DecisionTreeClassifier(max_depth=depth) for depth in (1, rng.integers(2, 5), None)
        }
    if shape == "leaves":  # They give probabilities of zero.
        leaves = {"tree": tree.DecisionTreeClassifier(min_samples_leaf=rng.choice([1, 1, 3]))}
        leaves["small tree"] = tree.DecisionTreeClassifier(max_depth=rng.integers(3, 7))
        return leaves | {"neighbours": neighbors.KNeighborsClassifier(rng.choice([3, 5, 9]))}
    if shape == "local":
        counts = rng.choice([1, 3, 5]), rng.choice([7, 9, 15])
        return {f"{k} neighbours": make_pipeline(StandardScaler(), neighbors.KNeighborsClassifier(k)) for k in counts}
    if shape == "classes":
        local = {
            "neighbours": neighbors.KNeighborsClassifier(rng.choice([1, 3])),
            "centroids": neighbors.NearestCentroid(),
        }
        return {"linear": linear, **local, "tree": tree.ExtraTreeClassifier()}
    few = {"n_estimators": 25, "num_leaves": 6, "learning_rate": 0.2, "max_bin": 15, "n_jobs": 1, "verbose": -1}
    return {"linear": linear, "boosting": (LGBMClassifier if n_classes else LGBMRegressor)(**few)}


def informed(population, rng):
    """A line through a feature that an expert made, which is the truth or close to it. It beats the references."""
    flaw = rng.choice([0, 0.1, 0.3])

    def feature(X):
        truth = population.truth(X).reshape(len(X), -1)
        return (np.log(truth + 1e-6) if population.n_classes else truth) * (1 + flaw * np.sin(3 * X[:, :1]))

    line = linear_model.LogisticRegression(max_iter=30) if population.n_classes else linear_model.Ridge()
    return make_pipeline(FunctionTransformer(lambda X: np.hstack([feature(X), X[:, :8]])), line)


def one_hot_linear(n_classes, penalty):
    line = linear_model.LogisticRegression(C=1 / penalty, max_iter=60) if n_classes else linear_model.Ridge(penalty)
    levels = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")
    return make_pipeline(make_column_transformer(levels, numbers), line)


def as_codes(X):
    return np.column_stack([each.cat.codes if each.dtype == "category" else each.fillna(-1) for _, each in X.items()])


def at_work(X, n_classes, rng):
    """For a large array or frame: a linear pipeline, two trees, and LightGBM or XGBoost as they come."""
    kind, framed = "Classifier" if n_classes else "Regressor", hasattr(X, "columns")
    penalty = log_uniform(rng, 0.5, 30)
    line = linear_model.LogisticRegression(C=1 / penalty) if n_classes else linear_model.Ridge(penalty)
    trees = {
        "small tree": getattr(tree, f"DecisionTree{kind}")(max_depth=rng.integers(3, 8), max_features=0.6),
        "tree": getattr(tree, f"ExtraTree{kind}")(min_samples_leaf=rng.choice([1, 5, 20]), max_features=None),
    }
    if len(X) < 10_000 and rng.random() < 0.4:
        trees["forest"] = getattr(ensemble, f"ExtraTrees{kind}")(10, max_features=0.4, min_samples_leaf=3)
    boosters = {
        "default LightGBM": (LGBMClassifier if n_classes else LGBMRegressor)(n_jobs=1, verbose=-1),
        "default XGBoost": (XGBClassifier if n_classes else XGBRegressor)(n_jobs=1, enable_categorical=True),
    }
    if len(X) > 10_000 or n_classes > 2 or not framed:
        del boosters["default XGBoost" if rng.random() < 0.6 else "default LightGBM"]
    if framed:
        trees = {name: make_pipeline(FunctionTransformer(as_codes), model) for name, model in trees.items()}
    return {"linear": one_hot_linear(n_classes, penalty) if framed else line, **trees, **boosters}
