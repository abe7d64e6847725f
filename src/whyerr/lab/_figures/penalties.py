"""From a smoothness penalty to its spectrum, kernel, prior and fit."""

from typing import Any

import numpy as np

from whyerr import kernels
from whyerr._core.arrays import Floats
from whyerr._render.palette import COLOURS
from whyerr.lab._figures.experiments import fit_once
from whyerr.lab._figures.style import FAINT, INK, Table, panels
from whyerr.lab._problems import sine

LENGTH = 0.25
NOISE = 0.25
TERMS = ("$f$", "$f'$", "$f''$", "$f'''$")
COLUMNS = ("Penalty: weight $a_m$", "Spectrum", "Kernel", "Draws from the prior", "Fit, with a 95% band")
PENALTIES = {"Ornstein–Uhlenbeck": 0.5, "Matérn 3/2": 1.5, "Matérn 5/2": 2.5}


def penalty_kernels(figure: Any, seed: int) -> Table:
    table, axes, problem = Table(), panels(figure, "ABCDE;FGHIJ;KLMNO"), sine(noise=NOISE)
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
    return table
