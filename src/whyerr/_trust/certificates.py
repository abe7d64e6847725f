"""The bound that fits each case. Which bounds are tried never depends on the losses, and they share δ."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.wording import number
from whyerr._stats import inequalities
from whyerr._stats.capacity import description_length, log_choice_of_class, log_growth
from whyerr._stats.intervals import ROUNDING, mean_quantiles, summarise_mean, upper_with_missed
from whyerr._trust.capacity import BAGGED_CLASSIFIERS, has_plain_bags, matches_first_tree, out_of_bag, read_structure
from whyerr._trust.fitted_losses import FittedLosses
from whyerr._trust.results import Method

# A claim is projected to samples this many times the present one.
GROWTHS = 2 ** np.arange(25)


class Claim(NamedTuple):
    """`bounds` has an entry for each of `GROWTHS`; only the first is more than a projection."""

    method: Method
    bounds: list[float]
    notes: tuple[str, ...] = ()


def held_out_claim(losses: Floats, binary: bool, log_inverse_delta: float) -> Claim:
    """For the losses of independent units, scaled to [0, 1]."""
    sizes = len(losses) * GROWTHS
    if binary:
        return Claim(
            "clopper_pearson", [inequalities.binomial_upper(losses.mean(), int(n), log_inverse_delta) for n in sizes]
        )
    bound = inequalities.betting_upper(losses, log_inverse_delta)
    return Claim("betting", [bound, *inequalities.betting_outlook(losses, sizes[1:].astype(float), log_inverse_delta)])


def approximate_claim(losses: Array, log_inverse_delta: float, scale: float, classes: bool) -> Claim:
    """Rows that the sample may have missed are taken to lose `scale`.

    That counts where the losses show no spread, and for `classes`, where a sample may simply hold no mistake. Their
    losses grow slowly with a model's confidence, so their tail is taken to be tame.
    """
    mean, error, skewness, freedom = summarise_mean(losses)
    # The upper end is found as the lower end of the negated losses, since 1 − δ can round to 1.
    uppers = -mean_quantiles(
        math.exp(-log_inverse_delta), -mean, error / GROWTHS**0.5, -skewness / GROWTHS**0.5, (freedom + 1) * GROWTHS - 1
    )
    if not np.all(np.isfinite(uppers)):
        raise InputError(
            "These rows are too few for an approximate bound at this confidence. Give more, or loss_range."
        )
    roomy = upper_with_missed(losses, math.exp(-log_inverse_delta), tame=classes)
    if math.isinf(roomy):
        raise InputError(
            "The losses have too heavy a tail for a bound on their mean: a few rows make up much of their sum, and new "
            "rows may hold far larger ones. Use a milder loss, such as loss='absolute' (--loss), or a model of the "
            "target's logarithm. If no row's loss can leave some range, declare it with loss_range=(low, high) "
            "(--loss-range)."
        )
    note = (
        "This loss has no upper limit, so no sample can prove a bound. The figure leaves room for larger losses than "
        "these rows show, judged from their tail. For a certificate, declare loss_range=(low, high) (--loss-range) "
        "before seeing the losses."
    )
    uppers = uppers + max(roomy - uppers[0], 0) / GROWTHS**0.5
    unseen = -scale * np.expm1(-log_inverse_delta / (len(losses) * GROWTHS))
    if uppers[0] - mean <= ROUNDING * max(scale, abs(mean)):
        uppers = mean + unseen
    elif classes:
        uppers = np.maximum(uppers, unseen)
    return Claim("approximate", np.maximum(uppers, mean).tolist(), (note,))


def training_claim(
    model: Any,
    X: Any,
    scored: FittedLosses,
    losses: Floats,
    grouped: bool,
    log_inverse_delta: float,
    originals: Indices | None,
) -> Claim:
    """For the rows that the model was fitted on. `losses` are those of independent units, scaled to [0, 1]."""
    binary = scored.loss.rate and not grouped
    if binary and has_plain_bags(model):
        return _forest_claim(model, X, scored, log_inverse_delta + math.log(2), originals)
    # New rows may have missing values even if these have none.
    structure = replace(read_structure(model), missing_values=True)
    length = description_length(structure, labels_only=scored.loss.output == "label")
    error, n = float(losses.mean()), len(losses)
    notes = [f"The model takes {number(length)} nats to describe, which the bound must pay for."]
    if type(model) in BAGGED_CLASSIFIERS:
        notes.append(
            "Out-of-bag bounds need zero-one loss, bootstrap=True, and no groups, class weights or row weights."
        )
    if not binary:
        return Claim(
            "occam",
            [inequalities.kl_upper(error, (length + log_inverse_delta) / (n * g)) for g in GROWTHS],
            tuple(notes),
        )
    log_inverse_delta += math.log(2)

    def vapnik(growth: float) -> float:
        labellings = log_growth(structure, 2 * n * growth)
        return inequalities.vapnik_upper(
            error, n * growth, labellings, log_inverse_delta + log_choice_of_class(structure)
        )

    return _tighter_of(
        {"occam": lambda g: inequalities.binomial_upper(error, n * g, length + log_inverse_delta), "vc": vapnik}, notes
    )


def _forest_claim(
    forest: Any, X: Any, scored: FittedLosses, log_inverse_delta: float, originals: Indices | None
) -> Claim:
    if scored.n_classes != len(forest.classes_) or not matches_first_tree(forest, X, scored.y):
        raise InputError(
            "These are not the rows that the forest was fitted on, in the same order, so its out-of-bag rows cannot be "
            "found. Give exactly those rows, or drop trained_on if these are held out."
        )
    measured = out_of_bag(forest, X, scored.y, originals)
    note = (
        "This certifies the vote that the forest's predict takes: the mean of the trees' probabilities. That is the "
        "hard majority vote only where the leaves are pure. A single tree's out-of-bag loss is "
        f"{number(measured.single)}; the bound rests on that, not on the training error."
    )
    return _tighter_of(
        {
            "pac_bayes_first_order": lambda growth: measured.first_order_bound(log_inverse_delta, growth),
            "pac_bayes_tandem": lambda growth: measured.tandem_bound(log_inverse_delta, growth),
        },
        [note],
    )


def _tighter_of(pair: dict[Method, Callable[[float], float]], notes: list[str]) -> Claim:
    """Each of the two must already be at δ/2."""
    curves = {method: [bound(float(growth)) for growth in GROWTHS] for method, bound in pair.items()}
    best = min(curves, key=lambda method: curves[method][0])
    return Claim(best, np.min(list(curves.values()), axis=0).tolist(), tuple(notes))
