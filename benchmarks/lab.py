"""The lab's speed: two learning curves of 995 points each, and every figure."""

import argparse
import tempfile
import time

import numpy as np

from whyerr import lab
from whyerr.lab._figures import FIGURES, save_figures

CURVES_SECONDS, FIGURES_SECONDS = 3, 60


def curves(sizes):
    """The least test error over additive orders 1 to 4; and, at the best of 1 to 5, the fit with no intercept."""
    train, test = lab.wine().sample(sizes[-1], random_state=0), lab.wine().sample(10_000, random_state=1)
    errors = np.array([lab.nested_errors(lab.Polynomial(p), *train, sizes=sizes, test=test) for p in range(1, 6)])
    orders, second = errors.argmin(axis=0) + 1, np.empty(len(sizes))
    for order in np.unique(orders):
        model = lab.Polynomial(order, intercept=False)
        second[orders == order] = lab.nested_errors(model, *train, sizes=sizes[orders == order], test=test)
    return errors[:4].min(axis=0), second


def timed(work):
    cpu, clock = time.process_time(), time.perf_counter()
    work()
    return time.process_time() - cpu, time.perf_counter() - clock


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tiny smoke run")
    quick = parser.parse_args().quick
    sizes, names = np.arange(5, 50 if quick else 1000), ["loss-slice"] if quick else list(FIGURES)
    of_curves = timed(lambda: curves(sizes))
    with tempfile.TemporaryDirectory() as folder:
        of_figures = timed(lambda: list(save_figures(folder, names)))
    print("| Work | CPU seconds | Elapsed seconds | Target | Met |\n|---|---:|---:|---|---|")
    for work, (cpu, elapsed), target, met in (
        (
            f"Two curves of {len(sizes)} points",
            of_curves,
            f"< {CURVES_SECONDS} s of CPU",
            of_curves[0] < CURVES_SECONDS,
        ),
        (f"{len(names)} figures", of_figures, f"< {FIGURES_SECONDS} s", of_figures[1] < FIGURES_SECONDS),
    ):
        print(
            f"| {work} | {cpu:.2f} | {elapsed:.2f} | {target} | {'not judged' if quick else 'yes' if met else 'NO'} |"
        )


if __name__ == "__main__":
    main()
