"""How far a mean over rows can stray, and the way from a smoothness penalty to its fit."""

from typing import Any

import numpy as np
from scipy import special, stats

from whyerr import bounds, cumulants, kernels
from whyerr._core.arrays import Floats
from whyerr._report.summary import COLOURS
from whyerr.lab._figures.style import FAINT, INK, DrawnData, fit_once, log_x, panels, title
from whyerr.lab._problems import sine, xor
from whyerr.lab._truth import TRAIN, draw

ROWS = 200
SAMPLES = 400
DELTA = 0.05
# The j-th cumulant of an exponential draw is (j − 1)!.
EXPONENTIAL = (1, 1, 2, 6)

LENGTH = 0.25
NOISE = 0.25
TERMS = ("$f$", "$f'$", "$f''$", "$f'''$")
COLUMNS = ("Penalty: weight $a_m$", "Spectrum", "Kernel", "Draws from the prior", "Fit, with a 95% band")
PENALTIES = {"Ornstein–Uhlenbeck": 0.5, "Matérn 3/2": 1.5, "Matérn 5/2": 2.5}


def uniform_bound(table: DrawnData, figure: Any, seed: int) -> None:
    (ax,), problem = panels(figure, "A"), xor()
    rng, counts = np.random.default_rng(seed), 2 ** np.arange(13)
    # Each similar rule is XOR about another centre, and differs from the best rule on an area that is known exactly.
    centres = rng.uniform(-0.25, 0.25, (counts[-1], 2))
    u, v = np.abs(centres.T) / 2
    risks = problem.bayes_risk + (1 - 2 * problem.bayes_risk) * (u + v - 2 * u * v)
    similar = np.empty((SAMPLES, counts[-1]))
    for number in range(SAMPLES):
        X, y = draw(problem, ROWS, seed, TRAIN, number)
        similar[number] = np.mean((X[:, :1] > centres[:, 0]) ^ (X[:, 1:] > centres[:, 1]) ^ (y[:, None] > 0), 0) - risks
    unrelated = rng.binomial(ROWS, 0.5, similar.shape) / ROWS - 0.5
    limits = [bounds.uniform_gap(ROWS, count, DELTA) for count in counts.tolist()]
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
    title(ax, f"The gap that {1 - DELTA:.0%} of samples of {ROWS} rows stay under")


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
