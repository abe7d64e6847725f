import numpy as np
import pytest

import whyerr


@pytest.fixture(scope="session")
def diagnose():
    """Serial, and checked for what must hold of every diagnosis."""

    def run(model, X, y, **options):
        found = whyerr.diagnose(model, X, y, **{"n_jobs": 1, **options})
        assert found.error.low <= found.error.value <= found.error.high
        assert found.forecast(found.n_rows) == found.error
        assert found.headline
        assert found.advice
        assert str(found)
        if found.shares is not None:
            total = found.noise.value + found.bias.value + found.variance.value
            assert total == pytest.approx(found.error.value, rel=1e-12, abs=1e-300)
            assert sum(share.value for share in found.shares.values()) in (0, pytest.approx(1))
            if found.reached is not None:
                assert found.noise.value <= found.reached.value * (1 + 1e-9)
            assert min(found.noise.low, found.bias.low) >= 0
        return found

    return run


@pytest.fixture(scope="session")
def line():
    """y = 2 x + standard normal noise, beside two useless features."""
    rng = np.random.RandomState(0)
    X = rng.normal(size=(300, 3))
    return X, 2 * X[:, 0] + rng.normal(size=300)


@pytest.fixture(scope="session")
def sorted_classes():
    rng = np.random.RandomState(0)
    X, y = rng.normal(size=(200, 2)), np.repeat([0, 1], 100)
    X[:, 0] += 3 * y
    return X, y
