"""The stacked table as the columns that are compared. A date gives its cycles too, and a text its words."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.wording import Private, joined
from whyerr._data.media import LONGEST_FOR_WORDS, WORD
from whyerr._shift.columns import StackedColumn
from whyerr._stats.columns import SearchedTable
from whyerr._study.evidence import Design

MOST_COLUMNS = 100
MOST_WORDS, MOST_NAMED_WORDS, MOST_QUOTED = 24, 4, 20
FEWEST_HOLDERS = 10  # rows
BY_CHANCE = 0.01  # that any word is called new
SIX_DIGITS = 5e-6  # the relative error of a number that was printed as %g, and more than that of float32
MOST_DECIMALS = 8
# In standard deviations. A coarser step than the first loses information, so it counts as a change.
COARSEST_STEP, LARGEST_SLIP = 0.25, 0.01


def read_columns(
    design: Design, is_new: Array, signal: Floats | None = None, residuals: Floats | None = None
) -> tuple[list[StackedColumn], list[str]]:
    """The scored rows' columns, and notes on those left out.

    Of a wide table, it takes those that moved most and those that follow `signal` most closely. Of a text, it also
    takes the words along which the `residuals` differ most between the tables.
    """
    table, scored, notes = design.table, design.subsamples.scored, []
    if table is None:
        return [], ["X has no columns that can be read, so rows were compared by the model's predictions alone."]
    if table.skipped:
        notes.append(f"Ids and nested values were not compared: {', '.join(map(repr, table.skipped[:8]))}.")
    if are_images := bool(table.reductions) and not table.texts:
        notes.append("The images were compared by their principal components, so no column is named.")
    if len(table.names) > MOST_COLUMNS:
        notes.append(
            f"Of {len(table.names):,} columns, only the {MOST_COLUMNS} that moved most or that the predictions follow "
            "most were compared. A harder mix in the others can pass for a changed relation."
        )
    searched = SearchedTable(table.values, table.categorical, np.ones(len(table.names), bool), scored)
    signals = np.column_stack([is_new] if signal is None else [is_new, signal]).astype(float)
    chosen, groups = searched.shortlist(signals, MOST_COLUMNS), design.data.groups
    stacked = partial(
        StackedColumn,
        is_new=is_new,
        rows=design.rows,
        n_columns=len(chosen) + MOST_WORDS * len(table.texts),
        groups=None if groups is None else groups[scored],
    )
    columns = []
    for column in chosen:
        at, cycle = column.position, table.cycles.get(table.names[column.position])
        kind = "cycle" if cycle else "topic" if are_images else table.kinds[at]
        columns.append(
            stacked(
                at,
                without_rounding(column.values, is_new) if kind == "number" else column.values,
                column.categorical,
                name=table.sources[at],
                aspect=cycle,
                kind=kind,
                cells=table.cells(at)[scored] if column.categorical else None,
            )
        )
    if residuals is not None:
        signals = np.column_stack([signals, residuals * (is_new - is_new.mean())])
    for name, documents in table.texts.items():
        for sort, aspect, values in _read_words(documents[scored], is_new, design.rows.clusters, signals):
            columns.append(stacked(-1, values, False, name=name, aspect=aspect, kind=sort, cells=None))
    return columns, notes


def _read_words(
    documents: Array, is_new: Array, clusters: Indices, signals: Floats
) -> Iterator[tuple[str, str, Floats]]:
    """A kind, a phrase and values for its length, its new and rare words, and those that follow a signal most."""
    counter = CountVectorizer(token_pattern=WORD)
    try:
        counts = counter.fit_transform(text[:LONGEST_FOR_WORDS] for text in documents)
    except ValueError:  # There is no word at all.
        return
    words, lengths = counter.get_feature_names_out(), np.ravel(counts.sum(axis=1)).astype(float)
    yield "text", "number of words", np.where(lengths > 0, lengths, np.nan)

    holds = (counts > 0).astype(float)
    in_old, in_new = (_holders(holds[side], clusters[side]) for side in (~is_new, is_new))
    all_new = (len(np.unique(clusters[is_new])) / len(np.unique(clusters))) ** in_new
    fresh = (in_old == 0) & (all_new < BY_CHANCE / len(words))
    if fresh.any():
        commonest = np.flatnonzero(fresh)[np.argsort(-in_new[fresh], kind="stable")]
        named = joined(*map(_quoted, words[commonest[:MOST_NAMED_WORDS]]), by=", ")
        more = ", …" if len(commonest) > MOST_NAMED_WORDS else ""
        yield "new words", joined("new word (", named, more, ")"), 1.0 * (holds @ fresh > 0)

    # A word that only one old cluster has is as unseen to that cluster as a new word is to a new row.
    unseen = np.where(is_new, counts @ ((in_old == 0) & ~fresh), counts @ (in_old <= 1))
    yield "text", "share of rare words", unseen / np.maximum(lengths, 1)

    shares = np.ravel(holds.mean(axis=0))
    usable = np.flatnonzero(~fresh & (np.minimum(shares, 1 - shares) * len(documents) >= FEWEST_HOLDERS))
    links = np.abs(holds[:, usable].T @ (signals - signals.mean(axis=0)))
    links /= np.sqrt(shares * (1 - shares))[usable, None]
    best = np.argsort(-links, axis=0, kind="stable")[: MOST_WORDS // signals.shape[1]]
    for at in usable[np.unique(best)]:
        yield "word", joined("word ", _quoted(words[at])), holds[:, at].toarray().ravel()


def _holders(holds: Any, clusters: Indices) -> Indices:
    """For each word, the number of clusters that have it."""
    members = sparse.csr_matrix((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
    return (members @ holds).getnnz(axis=0)


def _quoted(word: str) -> str:
    """Any word of free text may be someone's name."""
    return Private(repr(word[:MOST_QUOTED]))


def without_rounding(values: Floats, is_new: Array) -> Floats:
    """Each value of one table that would round to one of the other is given that value: precision is no shift."""
    values, known = values.copy(), ~np.isnan(values)
    old, new = known & ~is_new, known & is_new
    if not (old.any() and new.any()):
        return values
    # The coarser table goes first: one value changed in it would hide its precision.
    for side in sorted((old, new), key=lambda side: -_levels(values[side])[1].mean()):
        (levels, reach), others = _levels(values[side]), np.flatnonzero(known & ~side)
        nearest = np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, values[others])
        close = np.abs(values[others] - levels[nearest]) <= reach[nearest]
        values[others[close]] = levels[nearest[close]]
    return values


def _levels(values: Floats) -> tuple[Floats, Floats]:
    """The distinct values, and how far from each the number that it stands for may have been."""
    levels, spread = np.unique(values), float(np.std(values))
    slip = SIX_DIGITS * np.abs(levels) * (levels % 1 != 0)
    reaches = [np.minimum(slip, LARGEST_SLIP * spread) if spread else slip]
    on_grid = (d for d in range(MOST_DECIMALS + 1) if np.allclose(levels, levels.round(d), rtol=2e-7, atol=0))
    steps = [np.full(len(levels), 10.0 ** -next(on_grid, np.inf))]
    with np.errstate(over="ignore", invalid="ignore"):
        for kind in (np.float16, np.float32):
            if np.array_equal(stored := levels.astype(kind), levels):
                steps.append(np.abs(np.spacing(stored)).astype(float))
    reaches += [np.where(step <= COARSEST_STEP * spread, step / 2 * (1 + 1e-9), 0) for step in steps]
    return levels, np.max(reaches, axis=0)
