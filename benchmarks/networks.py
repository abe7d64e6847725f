"""A small PyTorch network on the digits as images, under Brier loss, against brute-force refits.

The population is a random digit with fresh noise on its pixels, so that any number of independent rows can be drawn.
"""

import argparse
import tempfile

import numpy as np
import pandas as pd
import torch
from accuracy import fresh, markdown
from joblib import Parallel, delayed
from sklearn.datasets import load_digits

import whyerr

ROWS, TEST_ROWS = 400, 4000


def sample(n, rng):
    digits = load_digits()
    at = rng.integers(len(digits.target), size=n)
    return (digits.images[at, None] / 16 + rng.normal(0, 0.15, (n, 1, 8, 8))).astype(np.float32), digits.target[at]


def train(X, y, seed, epochs):
    torch.manual_seed(seed)
    X, y = torch.as_tensor(X), torch.as_tensor(y)
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
    optimiser = torch.optim.SGD(net.parameters(), 0.1, momentum=0.9)
    for _ in range(epochs):
        for batch in torch.randperm(len(y)).split(32):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(net(X[batch]), y[batch]).backward()
            optimiser.step()
    return net


def chances(net, X):
    return net(torch.as_tensor(X)).softmax(1).detach().numpy()


def labels(net, X):
    return chances(net, X).argmax(1)


def true_figures(epochs, refits):
    """Each fresh sample is fitted with two seeds. Shares no code with whyerr."""
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    X, y = sample(TEST_ROWS, rng)

    def fits(n, samples, seeds):
        drawn = (sample(n, rng) for _ in range(samples))
        return np.array([[chances(train(*own, rng.integers(2**31), epochs), X) for _ in range(seeds)] for own in drawn])

    now, later = fits(ROWS, refits, 2), fits(4 * ROWS, refits // 3, 1)
    return {
        "error": ((now - np.eye(10)[y]) ** 2).sum(-1).mean(),
        "variance": now.var(axis=0, ddof=1).sum(-1).mean(),
        "seed variance": now.var(axis=1, ddof=1).sum(-1).mean(),
        "forecast": ((later - np.eye(10)[y]) ** 2).sum(-1).mean(),
    }


def one_draw(draw, truths):
    X, y = sample(ROWS, fresh("digits", draw))
    rows = []
    with tempfile.TemporaryDirectory() as fits:  # The two networks share the reference models' fits.
        for epochs, truth in truths.items():
            model = whyerr.from_functions(train, labels, predict_proba=chances, epochs=epochs)
            found = whyerr.diagnose(model, X, y, loss="brier", seeds=2, n_jobs=1, progress=False, checkpoint=fits)
            figures = (found.error, found.variance, found.seed_variance, found.forecast(4 * ROWS))
            for (name, true), own in zip(truth.items(), figures, strict=True):
                marks = {"mean value": own.value, "truth": true, "width": own.high - own.low}
                marks = {key: 100 * each / truth["error"] for key, each in marks.items()}
                rows.append(
                    {"figure": f"{epochs} epochs: {name}", **marks, "coverage": 100 * (own.low <= true <= own.high)}
                )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--epochs", type=int, nargs="+", default=[1, 30])
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="a smoke run")
    args = parser.parse_args()
    run = Parallel(args.jobs)
    truths = dict(
        zip(args.epochs, run(delayed(true_figures)(each, 3 if args.quick else 60) for each in args.epochs), strict=True)
    )
    found = run(delayed(one_draw)(draw, truths) for draw in range(1 if args.quick else args.draws))
    table = pd.DataFrame([row for rows in found for row in rows]).groupby("figure", sort=False).mean()
    print(markdown(table, "in points of the true error"))
