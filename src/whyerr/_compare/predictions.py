"""Is one fixed model really better than another, and on which rows does each win?"""

from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from whyerr._compare.pairs import rows_to_settle, simultaneous, within_errors
from whyerr._compare.results import Pair, PredictionComparison, Win
from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError, UndefinedScore
from whyerr._core.estimate import Estimate
from whyerr._diagnose.causes.held_out import read_held_out, searched_table
from whyerr._diagnose.causes.slices import TAMED_AT, MeanSearch, columns_in, find_slices, rule_in_words
from whyerr._diagnose.caveats import on_loss
from whyerr._diagnose.review.traits import Described, describe
from whyerr._engine import one_thread
from whyerr._report.codec import FrozenMapping
from whyerr._report.result import Run
from whyerr._stats.differences import Difference
from whyerr._stats.means import MeanLoss, Rows
from whyerr._study.log import Log, as_scored, read_given
from whyerr._study.options import FEWEST_ROWS, Effort
from whyerr._study.paired import ROUNDING

MOST_MODELS = 50
MOST_RIVALS = 2


def compare_predictions(
    predictions: Any = None,
    y: Any = None,
    X: Any = None,
    *,
    losses: Any = None,
    higher_is_better: bool | None = None,
    loss: Any = "auto",
    pos_label: Any = None,
    classes: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    reference_features: Any = None,
    effort: Effort = "standard",
    confidence: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
) -> PredictionComparison:
    """Say whether one model is really better than another, and where each wins, from their predictions alone.

    With one run each, it estimates the differences between these very models' expected losses on new rows. With
    several, it estimates those between their recipes, and counts the luck of the seed too. It assumes that no model saw
    these rows or was chosen on them, and that rows (or `groups`) are independent or are ordered by `time`.

    Parameters
    ----------
    predictions : a mapping from two or more names to predictions for the same rows, or a frame with a column for each
        model. A list of arrays is several runs of one recipe.
    losses : in place of `predictions` and `y`, the same of losses.
    effort, n_jobs, progress : taken so that one set of options serves every analysis. Nothing is fitted here.

    The other parameters are those of `whyerr.diagnose_predictions`.

    Returns
    -------
    PredictionComparison
        The name of the `best` model, the `errors` by name, each `difference(a, b)`, and with `X` the `wins` of each.

    Examples
    --------
    >>> import numpy as np
    >>> import whyerr
    >>> y, one, other = np.random.default_rng(0).normal(size=(3, 400))
    >>> result = whyerr.compare_predictions({"old": y + one, "new": y + other / 2}, y)
    >>> result.best, result.difference("old", "new").low > 0
    ('new', True)
    """
    arguments, given, runs = dict(locals()), dict[str, Any](), dict[str, range]()
    for name, each in _named(predictions if losses is None else losses).items():
        its_runs = list(each) if _are_runs(each) else [each]
        runs[name] = range(len(given), len(given) + len(its_runs))
        given |= {f"run {i} of {name!r}" if len(its_runs) > 1 else repr(name): run for i, run in enumerate(its_runs, 1)}
    run = (log := read_given(arguments, given)).record()
    run = replace(run, model="; ".join(runs), target=run.target if losses is None else None)
    with one_thread():
        return comparison_of(describe(log), runs, run)


def _named(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping) and not hasattr(given, "columns"):
        raise InputError("Give the predictions by name, as in {'old': old, 'new': new}, or as a frame's columns.")
    names = list(given if isinstance(given, Mapping) else getattr(given, "column_names", given.columns))
    if len(named := {str(name): given[name] for name in names}) < len(names):
        raise InputError("Two models have the same name as text. Give each a name of its own.")
    if not 2 <= len(named) <= MOST_MODELS:
        raise InputError(
            f"A comparison takes from 2 to {MOST_MODELS} models; got {len(named):,}. For one, use "
            "diagnose_predictions, and for many, winners_curse."
        )
    return named


def _are_runs(given: Any) -> bool:
    """A list of runs is shorter than each run. A list of rows is longer than its line of classes."""
    first = given[0] if isinstance(given, list | tuple) and given else None
    if isinstance(first, str | dict | np.generic) or not isinstance(first, Sized):
        return False
    return len(given) < FEWEST_ROWS or len(first) > len(given)


@dataclass(frozen=True, eq=False)
class Contender:
    """`values` are the mean over its runs of what `Design.errors` gives, and `errors` has each run's mean."""

    values: Floats
    rows: Rows
    errors: Floats
    rate: bool

    @classmethod
    def of(cls, log: Log, runs: Sequence[int], chosen: Array | None = None) -> "Contender":
        """On a mask of the scored rows, or on all."""
        clustered, total, errors = log.evidence().most_doubtful_rows(), np.zeros(()), []
        for run in runs:
            evidence = replace(log.evidence(run), rows=clustered)
            evidence = evidence if chosen is None else evidence.only(chosen)
            values, rows = evidence.errors(evidence.on_rung(0))
            total = total + values / len(runs)
            errors.append(rows.mean(values)[0])
        return cls(total, rows, np.array(errors), log.design.metric.rate)

    def error(self, confidence: float) -> Estimate:
        loss = MeanLoss.of(self.values, self.rows, rate=self.rate)
        return loss.estimate(confidence, seed_doubt([self], confidence) / loss.unit**2)


def seed_doubt(recipes: Sequence[Contender], confidence: float) -> float:
    """The variance that the luck of the runs adds to a sum or a difference of errors, widened by Student's t.

    The degrees of freedom are Welch's, but no more than one over those of the recipe with the fewest runs, since two
    or three runs hardly show which recipe scatters more. A recipe of one run is taken to scatter as the other does.
    """
    known = [each.errors for each in recipes if len(each.errors) > 1]
    if not known or not (variances := np.array([np.var(each, ddof=1) / len(each) for each in known])).any():
        return 0.0
    freedoms = np.array([len(each) - 1 for each in known])
    freedom = min(variances.sum() ** 2 / np.sum(variances**2 / freedoms), freedoms.min() * 1.5)
    borrowed = (len(recipes) - len(known)) * variances[0] * len(known[0])
    level = (1 + confidence) / 2
    return float((variances.sum() + borrowed) * (stdtrit(freedom, level) / ndtri(level)) ** 2)


def difference(one: Contender, other: Contender, confidence: float) -> Estimate:
    """The error of `one` less that of the `other`. It allows for one more row on which they disagree."""
    rows, measured = one.rows, Difference.of(one.values - other.values, one.rows)
    least = ROUNDING * np.mean(np.abs(one.errors)) + (0.0 if rows.continuous else rows.unseen)
    doubt = replace(measured, extra=least**2 + seed_doubt([one, other], confidence))
    return within_errors(doubt.estimate(confidence), one.error(confidence), other.error(confidence))


def comparison_of(described: Described, runs: Mapping[str, Sequence[int]], run: Run) -> PredictionComparison:
    """`runs` holds the places of each name's predictions in the log."""
    log, design = described.whole, described.whole.design
    recipes = {name: Contender.of(log, places) for name, places in runs.items()}
    errors = {name: each.error(design.confidence) for name, each in recipes.items()}
    ranked, pairs = sorted(runs, key=lambda name: errors[name].value), []
    level = simultaneous(design.confidence, len(runs) * (len(runs) - 1) // 2)
    for leader, trailer in combinations(ranked, 2):
        gap, both = difference(recipes[trailer], recipes[leader], level), [*runs[leader], *runs[trailer]]
        first, *others = (as_scored(log.predictions[i], design.metric) for i in both)
        alike = all(np.array_equal(first, other) for other in others)
        gap = Estimate(0, 0, 0) if alike else gap
        settled = gap.low > 0 or alike or len(both) > 2
        needed = None if settled else rows_to_settle(gap, design.data.n_rows, level)
        pairs.append(Pair(leader=leader, trailer=trailer, difference=gap, rows_to_settle=needed, identical=alike))
    rivals = [(ranked[0], rival) for rival in ranked[1 : 1 + MOST_RIVALS]]
    wins = [win for pair in rivals for names in (pair, pair[::-1]) for win in _wins(described, runs, *names)]
    spreads = {name: float(np.std(each.errors, ddof=1)) for name, each in recipes.items() if len(each.errors) > 1}
    borrowed = [
        f"{name!r} has one run, which was taken to scatter as its rival's do." for name in runs if name not in spreads
    ]
    return PredictionComparison(
        loss=design.metric.name,
        confidence=design.confidence,
        n_rows=design.data.n_rows,
        best=ranked[0],
        errors=FrozenMapping(errors),
        pairs=tuple(pairs),
        n_runs=FrozenMapping({name: len(places) for name, places in runs.items()}),
        seed_spread=FrozenMapping(spreads),
        wins=tuple(wins),
        score=design.score,
        **design.data.origin.noted(*log.notes, *on_loss(log.evidence()), *(borrowed if spreads else ())),
        run=run,
    )


@dataclass(frozen=True, eq=False)
class LeadSearch(MeanSearch):
    """`losses` are one model's less another's. A slice must show a lead, and a larger one than the other rows do."""

    @cached_property
    def tamed(self) -> Floats:
        most = np.quantile(np.abs(self.losses), TAMED_AT) or np.abs(self.losses).max() or 1
        return 1 + np.clip(self.losses / most, -1, 1)

    def p_value(self, inside: Array, among: Array) -> float:
        if (larger := super().p_value(inside, among)) == 1:
            return larger
        lead = Difference.of(self.tamed[inside & among] - 1, self.rows.only(inside & among))
        return max(larger, float(stdtr(lead.freedom, -lead.mean / (lead.standard_error or ROUNDING))))

    def error(self, chosen: Array) -> float:
        return max(super().error(chosen), 0)


def _wins(described: Described, runs: Mapping[str, Sequence[int]], winner: str, loser: str) -> Iterator[Win]:
    """They are sought under a loss for each row, and then must hold under the metric itself."""
    sample = described.sample
    held = read_held_out(evidence := sample.evidence())
    if (table := searched_table(evidence, held, evidence.shown)) is None:
        return
    ahead, behind = (
        np.mean([read_held_out(sample.evidence(i)).losses for i in runs[name]], axis=0) for name in (winner, loser)
    )
    for weak in find_slices(table, LeadSearch(behind - ahead, held.rows), held.folds):
        with suppress(UndefinedScore):
            lead, elsewhere = (
                difference(
                    Contender.of(sample, runs[loser], at), Contender.of(sample, runs[winner], at), evidence.confidence
                )
                for at in (weak.fresh & weak.inside, weak.fresh & ~weak.inside)
            )
            if lead.low > 0 and lead.value > elsewhere.value:
                yield Win(
                    winner=winner,
                    loser=loser,
                    rule=rule_in_words(weak.rule, evidence),
                    columns=columns_in(weak.rule, evidence),
                    n_rows=int(described.meeting([weak.rule])[0].sum()),
                    lead=lead,
                    elsewhere=elsewhere,
                )
