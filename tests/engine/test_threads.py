"""Native libraries get one thread, and the caller gets its own limits back."""

import numpy as np
from sklearn.neighbors import KNeighborsRegressor
from threadpoolctl import threadpool_info, threadpool_limits

import whyerr
from whyerr._diagnose.causes import patterns


def limits():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_fits_and_the_search_for_patterns_run_on_one_thread(monkeypatch):
    seen, search = {"fit": set(), "search": set()}, patterns.find_patterns
    fit = KNeighborsRegressor.fit

    def watched_fit(self, *args, **kwargs):
        seen["fit"] |= limits()
        return fit(self, *args, **kwargs)

    def watched_search(*args, **kwargs):
        seen["search"] |= limits()
        return search(*args, **kwargs)

    monkeypatch.setattr(KNeighborsRegressor, "fit", watched_fit)
    monkeypatch.setattr(patterns, "find_patterns", watched_search)
    X = np.random.default_rng(0).normal(size=(200, 3))
    with threadpool_limits(2):
        whyerr.diagnose(KNeighborsRegressor(), X, X[:, 0] ** 2, effort="quick", noise=0, n_jobs=1)
        assert limits() == {2}
    assert seen == {"fit": {1}, "search": {1}}
