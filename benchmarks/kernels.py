"""PenaltyRegressor in one dimension: how the time of a fit grows with the rows, and its ratio to SciPy's spline."""

import argparse
import time
from collections.abc import Callable

import numpy as np
from scipy.interpolate import make_smoothing_spline

from whyerr.kernels import PenaltyRegressor, curvature, matern

GROWTH_TARGET = 12.0
PEER_TARGET = 1.0
ALPHA = 1.0
PENALTIES = {"curvature": curvature(), "Matérn 5/2": matern(2.5, 30.0)}


def rows(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Uneven but never close, because SciPy's solver loses digits to close inputs."""
    rng = np.random.default_rng(0)
    x = np.cumsum(rng.uniform(0.5, 1.5, n))
    return x, np.sin(x / 10) + rng.normal(0, 0.3, n)


def timed(fit: Callable, *arguments: object, **options: object) -> tuple[float, object]:
    start = time.perf_counter()
    fitted = fit(*arguments, **options)
    return time.perf_counter() - start, fitted


def report(measure: str, found: str, ratio: float, target: float) -> None:
    print(f"| {measure} | {found} | {ratio:.2f} | ≤ {target:g} | {'yes' if ratio <= target else 'NO'} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run on few rows")
    n, repeats = (5_000, 1) if parser.parse_args().quick else (200_000, 5)
    tables = [rows(n // 10), rows(n)]
    x, y = tables[1]
    print("| Measure | Median seconds | Ratio | Target | Met |")
    print("|---|---|---|---|---|")
    seconds = {}
    for name, penalty in PENALTIES.items():
        model = PenaltyRegressor(penalty, ALPHA)
        runs = [[timed(model.fit, inputs[:, None], targets)[0] for inputs, targets in tables] for _ in range(repeats)]
        few, seconds[name] = np.median(runs, axis=0)
        found = f"{seconds[name]:.3f} against {few:.3f}"
        report(f"{name}: {n:,} rows against {n // 10:,}", found, seconds[name] / few, GROWTH_TARGET)
    times, splines = zip(*(timed(make_smoothing_spline, x, y, lam=ALPHA) for _ in range(min(repeats, 3))), strict=True)
    ours, peer = seconds["curvature"], float(np.median(times))
    report("curvature against `make_smoothing_spline`", f"{ours:.3f} against {peer:.3f}", ours / peer, PEER_TARGET)
    fitted = PenaltyRegressor(curvature(), ALPHA).fit(x[:, None], y).predict(x[:, None])
    print(f"\nThe two splines differ by at most {np.abs(fitted - splines[0](x)).max():.0e} at the {n:,} inputs.")


if __name__ == "__main__":
    main()
