"""Evidence can be built with no model, and the reducers need nothing else."""

import numpy as np
from sklearn.linear_model import LinearRegression

import whyerr
from whyerr._diagnose.inference.assessment import assess
from whyerr._engine import prepare
from whyerr._learners.scorers import metric_of
from whyerr._study.evidence import Design
from whyerr._study.options import Options
from whyerr._study.plan import plan_subsamples
from whyerr._study.readings import HeldOutPredictions


def test_predictions_made_by_hand_give_the_error_and_variance_of_a_diagnosis():
    X, y = whyerr.lab.linear(20).sample(300)
    data, metric = prepare(X, y, classify=False), metric_of("squared")
    plan = plan_subsamples(data, metric, Options(effort="quick"), None)[0]
    held, trained = {}, {}
    for key in (key for fold in range(plan.n_folds) for key in plan.keys(fold)):
        train, test = plan.train(key), plan.test(key)
        terms = np.c_[np.ones(300), X]
        predictions = terms @ np.linalg.lstsq(terms[train], y[train], rcond=None)[0]
        held[key] = HeldOutPredictions(test, predictions[plan.scored[test]])
        trained[key] = HeldOutPredictions(train, predictions[train])
    evidence = Design.of(data, metric, plan).with_predictions(held, trained=trained)
    by_hand = assess(evidence, known_noise=1.0)
    diagnosis = whyerr.diagnose(LinearRegression(), X, y, noise=1.0, effort="quick", n_jobs=1)
    np.testing.assert_allclose(by_hand.error(0.95).value, diagnosis.error.value)
    np.testing.assert_allclose(by_hand.parts(0.95)["variance"].value, diagnosis.variance.value)
