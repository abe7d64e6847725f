"""The figures of the theory: bias against variance, where each predictor lies, bounds, cumulants and kernels."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.patches import Ellipse, FancyBboxPatch
from scipy import special, stats
from scipy.special import ndtr
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from whyerr import bounds, cumulants, kernels
from whyerr._core.arrays import Array, Floats
from whyerr._core.estimate import Estimate
from whyerr._core.wording import number
from whyerr._decompose.results import LabExcessRisk
from whyerr._report.summary import COLOURS
from whyerr._stats.intervals import mean_estimate
from whyerr.lab._excess_risk import excess_risk
from whyerr.lab._figures.style import (
    CONFIDENCE,
    FAINT,
    INK,
    STEPS,
    WINE_ROWS,
    DrawnData,
    draw_parts,
    fit_once,
    log_x,
    mean_risk,
    panels,
    refits,
    refits_with_losses,
    short_descent,
    title,
)
from whyerr.lab._polynomial import Polynomial
from whyerr.lab._problems import Problem, linear, sine, wine, xor
from whyerr.lab._truth import N_TEST, TRAIN, Truth, draw

TEST_ROWS = 2000
TARGET = 0.35

ROWS = 100
FITS_SHOWN = 15

Point = tuple[float, float]
CHAIN = ("noise", "approximation", "estimation", "optimization")
NAMES = {
    "noise": "Bayes risk",
    "approximation": "approximation\nerror",
    "estimation": "estimation\nerror",
    "optimization": "optimisation\nerror",
    "bias": "squared\nbias",
    "variance": "variance",
}
STOPS = (
    ("$y$", "target"),
    ("$f^*$", "best\npredictor"),
    (r"$f_\mathcal{F}$", "best in\nclass"),
    (r"$\hat f$", "sample's\nminimiser"),
    (r"$\tilde f$", "solver's\noutput"),
)
ROWS_FOR_A_BOUND = 200
SAMPLES = 400
DELTA = 0.05
# The j-th cumulant of an exponential draw is (j − 1)!.
EXPONENTIAL = (1, 1, 2, 6)

LENGTH = 0.25
NOISE = 0.25
TERMS = ("$f$", "$f'$", "$f''$", "$f'''$")
COLUMNS = ("Penalty: weight $a_m$", "Spectrum", "Kernel", "Draws from the prior", "Fit, with a 95% band")
PENALTIES = {"Ornstein–Uhlenbeck": 0.5, "Matérn 3/2": 1.5, "Matérn 5/2": 2.5}


def gaussian_least_squares(
    n: int, p: int, noise_variance: float, *, signal: float = 0.0, omitted: float = 0.0
) -> tuple[float, float, float]:
    """The shortest least-squares fit of p independent standard Gaussian features to n rows, over designs and noise.

    `signal` and `omitted` are the squared lengths of the true weights of the fitted features and of the others, which
    act as more noise. With σ² = noise_variance + omitted and r = min(n/p, 1), it gives:

        squared bias = omitted + signal·(1 − r)²
        variance     = σ² min(n, p)/(|n − p| − 1) + signal·r(1 − r)
        train error  = σ² max(n − p, 0)/n
    """
    scatter, seen, spare = noise_variance + omitted, min(n / p, 1.0), abs(n - p) - 1
    spread = scatter * min(n, p) / spare if spare > 0 else math.inf
    return omitted + signal * (1 - seen) ** 2, spread + signal * seen * (1 - seen), scatter * max(n - p, 0) / n


class TwoConstants(NamedTuple):
    average: float
    approximation: float
    estimation: float
    squared_bias: float
    variance: float


def two_constants(mean: float, n: int) -> TwoConstants:
    """Choosing between −1 and +1 by the squared error on n draws of N(mean, 1). The average choice is neither.

    average = 2Φ(mean·√n) − 1    squared bias = (average − mean)²    variance = 1 − average²
    approximation = (1 − |mean|)²
    """
    average = 2 * float(ndtr(mean * math.sqrt(n))) - 1
    approximation, bias, variance = (1 - abs(mean)) ** 2, (average - mean) ** 2, 1 - average**2
    return TwoConstants(average, approximation, bias + variance - approximation, bias, variance)


class FirstFeatures:
    """The shortest least-squares weights on the first `count` features, with no intercept."""

    def __init__(self, count: int) -> None:
        self.count = count

    def fit(self, X: Floats, y: Floats) -> Self:
        self.weights = np.linalg.lstsq(X[:, : self.count], y)[0]
        return self

    def predict(self, X: Floats) -> Floats:
        return X[:, : self.count] @ self.weights


def _errors(truth: Truth, count: int, n: int, n_fits: int) -> tuple[Estimate, Estimate]:
    """The mean risk and the mean training loss."""
    fits, losses = refits_with_losses(truth, FirstFeatures(count), n, n_fits)
    return mean_risk(truth, fits), mean_estimate(losses, CONFIDENCE)


def learning_curves(table: DrawnData, figure: Any, seed: int) -> None:
    axes, problem = panels(figure, "AB", sharey=True), linear(30, noise=0.5)
    truth, sizes = Truth(problem, "squared", 2 * TEST_ROWS, seed), [40, 45, 52, 62, 78, 100, 140, 200, 300, 500]
    for ax, count, heading, advice in (
        (axes[0], 15, "High bias: 15 of the 30 features", "The curves meet above the target:\nenlarge the class."),
        (
            axes[1],
            30,
            "High variance: all 30 features",
            "A wide gap, closing below the target:\nadd rows, or regularise.",
        ),
    ):
        risks, losses = zip(*(_errors(truth, count, n, 80) for n in sizes), strict=True)
        table.line(ax, "true risk", sizes, risks, INK, marker="o")
        table.line(ax, "training loss", sizes, losses, COLOURS["train_error"], marker="o")
        table.level(ax, "target", TARGET, COLOURS["target"], linestyle="--")
        table.level(ax, "noise", problem.bayes_risk, COLOURS["noise"])
        ax.text(0.98, 0.96, advice, transform=ax.transAxes, ha="right", va="top", color=FAINT)
        log_x(ax, [40, 60, 100, 200, 500])
        ax.set(xlabel="training rows", ylim=(0, 1.45))
        title(ax, heading)
    axes[0].set_ylabel("mean squared error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)


def double_descent(table: DrawnData, figure: Any, seed: int) -> None:
    n, width = 40, 70
    # Half the signal lies in the first few features, which gives the first descent. The rest is spread over all.
    strong = np.exp(-np.arange(width) / 2.5)
    squares = (strong / strong.sum() + 1 / width) / 2
    problem = linear(weights=np.sqrt(squares), noise=0.2)
    (left, right), truth = panels(figure, "AB"), Truth(problem, "squared", 2 * TEST_ROWS, seed)
    noise, counts = problem.bayes_risk, np.arange(1, width + 1)
    bias, variance, train = np.transpose(
        [
            gaussian_least_squares(n, p, noise, signal=squares[:p].sum(), omitted=squares[p:].sum())
            for p in counts.tolist()
        ]
    )
    # Nearer the threshold the risk has no finite variance, so a simulated mean would have no honest interval.
    simulated = [1, 2, 4, 7, 12, 17, 22, 27, 31, 49, 52, 56, 60, 65, 70]
    risks, losses = zip(*(_errors(truth, p, n, 150) for p in simulated), strict=True)
    table.line(left, "risk, closed form", counts, noise + bias + variance, INK, linewidth=1.2)
    table.points(left, "risk, simulated", simulated, risks, INK)
    table.line(left, "training loss, closed form", counts, train, COLOURS["train_error"], linewidth=1.2)
    table.points(left, "training loss, simulated", simulated, losses, COLOURS["train_error"])
    table.line(right, "squared bias", counts, bias, COLOURS["bias"])
    table.line(right, "variance", counts, variance, COLOURS["variance"])
    for ax, heading in ((left, "The classical U, a peak, and a second descent"), (right, "The peak is all variance")):
        ax.axvline(n, color=FAINT, linestyle=":", linewidth=1)
        ax.set(xlabel=f"features fitted, of {width} (dotted: as many as the {n} rows)", ylim=(-0.05, 2.2))
        ax.set_ylabel("squared error")
        title(ax, heading)
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower left", ncols=4)
    right.legend(loc="upper left")


def trade_off(table: DrawnData, figure: Any, seed: int) -> None:
    *examples, ax = panels(figure, "ABC;DDD", height_ratios=(2, 3))
    truth, orders = Truth(sine(cycles=1.25, noise=1), "squared", N_TEST, seed), range(1, 11)
    staged = refits(truth, Polynomial(), ROWS, 150, stages=("order", orders))
    shown = np.flatnonzero(truth.weights)[::7]
    x = truth.X[shown, 0]
    for example, order in zip(examples, (2, 5, 10), strict=True):
        fits = staged[order - 1][:, shown]
        for index, fit in enumerate(fits[:FITS_SHOWN]):
            label = "single fits" if index == 0 else None
            table.line(example, f"fit {index + 1}", x, fit, COLOURS["variance"], linewidth=0.7, alpha=0.4, label=label)
        table.line(example, "average fit", x, fits.mean(axis=0), COLOURS["bias"], linewidth=2.4)
        table.line(example, "truth", x, truth.mean_of_y[shown], INK, linestyle="--", linewidth=1.2)
        example.set(ylim=(-2, 2), xlabel="$x$", xticks=(0, 0.5, 1), yticks=(-2, 0, 2))
        title(example, f"Order {order}")
    examples[0].set_ylabel("$y$")
    figure.legend(*examples[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    draw_parts(table, ax, truth, orders, staged)
    ax.set(xticks=orders, xlabel="order of the polynomial", ylabel="squared error", ylim=(-0.03, 1.6))
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    title(ax, f"Bias falls and variance rises (150 samples of {ROWS} rows)")


class _Corner(Problem):
    """Class 1 is likely in the first fifth of the line, and unlikely elsewhere."""

    box = ((0, 1),)

    def sample(self, n: int, random_state: int = 0) -> tuple[Floats, Array]:
        rng = np.random.default_rng(random_state)
        X = rng.random((n, 1))
        return X, (rng.random(n) < self.best(X)[:, 1]).astype(np.intp)

    def best(self, X: Any) -> Floats:
        chance = np.where(X[:, 0] < 0.2, 0.95, 0.05)
        return np.column_stack([1 - chance, chance])


def three_losses(table: DrawnData, figure: Any, seed: int) -> None:
    (*axes, last), counts = panels(figure, "ABC"), [1, 2, 3, 5, 8, 12, 18, 27, 40, 60]
    for ax, loss in zip(axes, ("squared", "absolute"), strict=True):
        truth = Truth(sine(), loss, N_TEST, seed)
        staged = refits(truth, KNeighborsRegressor(), ROWS, 60, stages=("n_neighbors", counts))
        draw_parts(table, ax, truth, counts, staged)
        ax.set(ylabel=f"{loss} error", ylim=(-0.02, 0.7))
        title(ax, f"{loss.capitalize()} loss, around the {'mean' if loss == 'squared' else 'median'} fit")
    # Odd counts, so that no vote is tied.
    truth, counts = Truth(_Corner(), "zero_one", N_TEST, seed), [1, 3, 5, 9, 15, 25, 33, 47, 53, 65]
    staged = refits(truth, KNeighborsClassifier(), ROWS, 120, stages=("n_neighbors", counts))
    draw_parts(table, last, truth, counts, staged)
    last.axhline(0, color=INK, linewidth=0.8)
    last.set(ylabel="error rate", ylim=(-0.09, 0.3))
    title(last, "Zero-one loss: variance can help")
    for ax in (*axes, last):
        log_x(ax, [1, 2, 5, 10, 20, 50])
        ax.set_xlabel(f"neighbours, of {ROWS} rows")
    figure.legend(*last.get_legend_handles_labels(), loc="outside lower center", ncols=4)


@lru_cache(maxsize=1)
def _measured(seed: int) -> LabExcessRisk:
    return excess_risk(wine(), short_descent(), WINE_ROWS, n_fits=400, random_state=seed, n_jobs=1, progress=False)


def _arrow(ax: Any, start: Point, end: Point, part: str) -> None:
    style = {"arrowstyle": "-|>", "color": COLOURS[part], "linewidth": 2.4, "shrinkA": 5, "shrinkB": 4}
    ax.annotate("", end, start, arrowprops=style)


def _step(table: DrawnData, ax: Any, result: LabExcessRisk, part: str, start: Point, end: Point) -> None:
    estimate = getattr(result, part)
    table.note(ax.get_label(), part, estimate)
    _arrow(ax, start, end, part)
    label = f"{NAMES[part]}\n{number(estimate.value)}"
    ax.text((start[0] + end[0]) / 2, start[1] + 0.14, label, ha="center", va="bottom", fontsize=9.5)


def _stop(ax: Any, place: Point, symbol: str, meaning: str, shift: float = 0) -> None:
    ax.plot(*place, "o", color=INK, markersize=7, zorder=4)
    ax.text(place[0] + 0.8 * shift, place[1] - 0.52, symbol, ha="center", va="baseline", fontsize=14)
    ax.text(place[0] + 1.6 * shift, place[1] - 0.7, meaning, ha="center", va="top", fontsize=9, color=FAINT)


def _map(table: DrawnData, figure: Any, seed: int, n_steps: int, heading: str) -> None:
    (ax,), result = panels(figure, "A"), _measured(seed)
    ax.add_patch(FancyBboxPatch((2.25, -2.05), 7.6, 4.1, "round,pad=0.15", facecolor="#F6F6F6", edgecolor=FAINT))
    ax.add_patch(Ellipse((7.3, 0), 5.2, 3.7, facecolor="#E3EEF6", edgecolor=FAINT))
    ax.text(2.3, 1.8, "all functions", color=FAINT, style="italic")
    ax.text(7.3, 1.2, "the class: additive, order 2", color=FAINT, style="italic", ha="center")
    places = [(x, 0.0) for x in (0.0, 2.7, 4.7, 7.0, 8.8)][: n_steps + 1]
    # The best member lies on the edge of the class, so its name is moved clear of that line.
    for place, stop, shift in zip(places, STOPS, (0, 0, 0.5, 0, 0), strict=False):
        _stop(ax, place, *stop, shift=shift)
    for part, (start, end) in zip(CHAIN, pairwise(places), strict=False):
        _step(table, ax, result, part, start, end)
    ax.set(xlim=(-0.4, 10.1), ylim=(-2.3, 2.3))
    ax.set_axis_off()
    title(ax, heading)
    footer = f"Wine problem, squared loss, mean over {result.n_refits} samples of {WINE_ROWS} rows. Not to scale."
    figure.supxlabel(footer if n_steps > 2 else "Wine problem, squared loss. Not to scale.", fontsize=9, color=FAINT)


def approximation(table: DrawnData, figure: Any, seed: int) -> None:
    _map(table, figure, seed, 2, "Approximation error is the price of the class")


def estimation(table: DrawnData, figure: Any, seed: int) -> None:
    _map(table, figure, seed, 3, "Estimation error is the price of a finite sample")


def optimization(table: DrawnData, figure: Any, seed: int) -> None:
    _map(table, figure, seed, 4, f"Optimisation error is the price of stopping after {STEPS} steps")


def two_decompositions(table: DrawnData, figure: Any, seed: int) -> None:
    (causes, effects, constants), result = panels(figure, "A;B;C"), _measured(seed)
    average = (r"$\bar f$", "average\noutput")
    for ax, parts, stops, xs in (
        (causes, CHAIN, STOPS, (0.5, 2.6, 4.9, 7.2, 9.5)),
        (effects, ("noise", "bias", "variance"), (*STOPS[:2], average, STOPS[4]), (0.5, 2.6, 6.4, 9.5)),
    ):
        places = [(x, 0.0) for x in xs]
        for place, stop in zip(places, stops, strict=True):
            _stop(ax, place, *stop)
        for part, (start, end) in zip(parts, pairwise(places), strict=True):
            _step(table, ax, result, part, start, end)
    table.note("B", "estimation_bias", result.estimation_bias)
    title(causes, f"By cause (wine, order 2, {WINE_ROWS} rows, {STEPS} steps; not to scale)")
    shift = number(result.estimation_bias.value)
    title(
        effects, f"By bias and variance: the same total, but the average output is {shift} worse than the best in class"
    )

    exact = two_constants(0.2, 5)
    for name, value in exact._asdict().items():
        table.note("C", name, value)
    constants.plot([0.5, 9.5], [0, 0], color=FAINT, linewidth=0.8)
    for value, symbol, meaning in (
        (-1, "−1", "in the\nclass"),
        (0.2, "$f^*$", "0.2"),
        (exact.average, r"$\bar f$", number(exact.average)),
        (1, "+1", "best in\nclass"),
    ):
        _stop(constants, (5 + 4.5 * value, 0), symbol, meaning)
    for x, colour, lines in (
        (2.9, "approximation", (("approximation error", exact.approximation), ("estimation error", exact.estimation))),
        (7.1, "bias", (("squared bias", exact.squared_bias), ("variance", exact.variance))),
    ):
        box = {"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": COLOURS[colour]}
        text = "\n".join(f"{name} {number(value)}" for name, value in lines)
        constants.text(x, 0.35, text, ha="center", va="bottom", fontsize=9.5, bbox=box)
    title(constants, "The average can beat every member: the class {−1, +1}, on 5 draws of N(0.2, 1)")
    for ax in (causes, effects, constants):
        ax.set(xlim=(0, 10), ylim=(-1.45, 1.15))
        ax.set_axis_off()


def uniform_bound(table: DrawnData, figure: Any, seed: int) -> None:
    (ax,), problem = panels(figure, "A"), xor()
    rng, counts = np.random.default_rng(seed), 2 ** np.arange(13)
    # Each similar rule is XOR about another centre, and differs from the best rule on an area that is known exactly.
    centres = rng.uniform(-0.25, 0.25, (counts[-1], 2))
    u, v = np.abs(centres.T) / 2
    risks = problem.bayes_risk + (1 - 2 * problem.bayes_risk) * (u + v - 2 * u * v)
    similar = np.empty((SAMPLES, counts[-1]))
    for sample in range(SAMPLES):
        X, y = draw(problem, ROWS_FOR_A_BOUND, seed, TRAIN, sample)
        similar[sample] = np.mean((X[:, :1] > centres[:, 0]) ^ (X[:, 1:] > centres[:, 1]) ^ (y[:, None] > 0), 0) - risks
    unrelated = rng.binomial(ROWS_FOR_A_BOUND, 0.5, similar.shape) / ROWS_FOR_A_BOUND - 0.5
    limits = [bounds.uniform_gap(ROWS_FOR_A_BOUND, count, DELTA) for count in counts.tolist()]
    table.line(ax, "Hoeffding with the union bound", counts, limits, COLOURS["target"])
    for label, gaps, style in (
        ("real gap: unrelated random guessers", unrelated, {"linestyle": ":", "mfc": "white"}),
        ("real gap: similar rules on XOR", similar, {}),
    ):
        worst = np.maximum.accumulate(np.abs(gaps), axis=1)[:, counts - 1]
        table.line(ax, label, counts, np.quantile(worst, 1 - DELTA, axis=0), INK, marker="o", **style)
    log_x(ax, counts[::2].tolist())
    ax.set(xlabel="hypotheses", ylabel="largest |training loss − risk|", ylim=(0, 0.19))
    ax.legend(loc="lower right")
    title(ax, f"The gap that {1 - DELTA:.0%} of samples of {ROWS_FOR_A_BOUND} rows stay under")


def mean_to_gaussian(table: DrawnData, figure: Any, seed: int) -> None:
    *shapes, ax = panels(figure, "ABC;DDD", height_ratios=(4, 5))
    expansions = (
        ("Gaussian", COLOURS["noise"], "--"),
        ("Edgeworth, with skewness", COLOURS["estimation"], "-"),
        ("Edgeworth, with kurtosis too", COLOURS["approximation"], "-"),
    )
    z = np.linspace(-4, 4, 161)
    for shape, n in zip(shapes, (3, 10, 100), strict=True):
        exact = np.sqrt(n) * stats.gamma.pdf(n + np.sqrt(n) * z, n)
        table.add(shape.get_label(), "exact", z, exact)
        shape.fill_between(z, exact, color="#E4E4E4", label="exact")
        for order, (label, colour, style) in enumerate(expansions):
            density = cumulants.edgeworth_pdf(z, EXPONENTIAL, n, order)
            table.line(shape, label, z, density, colour, linestyle=style, linewidth=1.3)
        shape.set(xlabel="standardised mean", ylim=(-0.04, 0.52))
        title(shape, f"{n} exponential draws")
    shapes[0].set_ylabel("density")
    figure.legend(*shapes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    sizes, z = [3, 10, 30, 100, 300, 1000], np.linspace(-6, 6, 2401)
    for order, ((label, colour, style), rate) in enumerate(zip(expansions, ("-1/2", "-1", "-3/2"), strict=True)):
        errors = [
            np.abs(
                cumulants.edgeworth_cdf(z, EXPONENTIAL, n, order) - special.gammainc(n, np.maximum(n + n**0.5 * z, 0))
            ).max()
            for n in sizes
        ]
        table.line(ax, label, sizes, errors, colour, linestyle=style, marker="o")
        ax.annotate(f"$n^{{{rate}}}$", (sizes[-1], errors[-1]), (8, -3), textcoords="offset points")
    log_x(ax, sizes)
    ax.set(yscale="log", xlabel="draws in the mean, $n$", ylabel="largest error in probability", xlim=(2.5, 1600))
    title(ax, "Each further cumulant speeds the approach")


def penalty_kernels(table: DrawnData, figure: Any, seed: int) -> None:
    axes, problem = panels(figure, "ABCDE;FGHIJ;KLMNO"), sine(noise=NOISE)
    (X, y), x, colour = problem.sample(20, seed), np.linspace(0, 1, 300), COLOURS["variance"]
    frequencies, distances = np.geomspace(0.3, 300, 80), np.linspace(-1, 1, 201)

    def read(fit: Any) -> Floats:
        return np.array(fit.predict(x[:, None], return_std=True))

    for row, (name, smoothness) in enumerate(PENALTIES.items()):
        weights, spectrum, kernel, prior, fit = axes[5 * row : 5 * row + 5]
        penalty = kernels.matern(smoothness, LENGTH)
        table.add(weights.get_label(), "coefficient", range(len(penalty)), penalty)
        weights.bar(range(len(penalty)), penalty, color=colour, width=0.6)
        weights.set(yscale="log", ylim=(1e-7, 10), xlim=(-0.6, 3.6), yticks=(1e-6, 1e-3, 1))
        weights.set_xticks(range(len(TERMS)), TERMS)
        weights.set_ylabel(name, fontweight="bold")
        table.line(spectrum, "spectrum", frequencies, kernels.spectrum(frequencies, penalty), colour)
        spectrum.set(xscale="log", yscale="log", ylim=(1e-7, 10), yticks=(1e-6, 1e-3, 1))
        spectrum.text(0.5, 1e-6, f"falls as $\\omega^{{-{2 * len(penalty) - 2}}}$", color=FAINT)
        table.line(kernel, "kernel", distances, kernels.green(np.abs(distances), penalty, 1), colour)
        kernel.set(yticks=(0, 0.5, 1))
        model = kernels.PenaltyRegressor(penalty, alpha=NOISE**2, noise_variance=NOISE**2)
        for index, values in enumerate(model.sample_prior(x[:, None], 3, random_state=seed).T):
            table.line(prior, f"draw {index + 1}", x, values, colour, linewidth=1, alpha=1 - 0.3 * index)
        mean, deviation = fit_once(model, X, y, read)
        table.line(fit, "truth", x, problem.best(x[:, None]), INK, linestyle="--", linewidth=0.9)
        table.line(fit, "posterior mean", x, mean, colour, linewidth=1.4)
        table.add(fit.get_label(), "posterior standard deviation", x, deviation)
        fit.fill_between(x, mean - 1.96 * deviation, mean + 1.96 * deviation, color=colour, alpha=0.18, linewidth=0)
        table.line(fit, "rows", X[:, 0], y, INK, marker="o", linestyle="", markersize=2.5)
        prior.set(ylim=(-3.6, 3.6), yticks=(-2, 0, 2))
        fit.set(ylim=(-2.2, 2.2), yticks=(-2, 0, 2))
    for ax, heading in zip(axes, COLUMNS, strict=False):
        ax.set_title(heading)
    labels = ("on the integrated square of", r"frequency $\omega$", "$x - x'$", "$x$", "$x$ (dashed: the truth)")
    for ax, label in zip(axes[-5:], labels, strict=True):
        ax.set_xlabel(label)
