"""Signs that a table would make any measured error misleading. No model is fitted."""

import re

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import rankdata

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.wording import count, percent
from whyerr._models.encoding import EncodedTable

FEWEST_ROWS = 20
SAMPLED_ROWS = 5000
MOST_ROWS_FOR_SUBJECTS = 100_000
MOST_COLUMNS = 1000
MOST_WITNESSES = 20
MOST_NOTES_OF_A_KIND = 3
MANY_DUPLICATES = 0.05
STILL_APART = 0.9
FEWEST_SUBJECTS = 15
FAR_APART = 5.0  # times the range of a column's other values
ALIKE = 0.25  # the rank correlation of one row's target with the next's

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_]|^(row.?(names?|num|number)?|index|unnamed.*)$)|[a-z]I[dD]$"
)
_SUBJECT_NAME = re.compile(r"(?i)^(subject|patient|participant|person|user|customer|household)([\W_]?(no|nr|number))?$")


def table_notes(
    encoded: EncodedTable, y: Array, *, classify: bool, grouped: bool, copies: Indices | None = None
) -> list[str]:
    """Notes on row ids, columns that give the target away, stand-ins for gaps, duplicates, and unannounced groups
    or time order.
    """
    values = encoded.values
    if sparse.issparse(values) or len(values) < FEWEST_ROWS:
        return []
    y = np.asarray(y).ravel()
    target = (pd.factorize(y)[0] if classify else y).astype(np.float64)
    sample = np.random.default_rng(0).permutation(len(target))[:SAMPLED_ROWS]
    ids, leaks, subjects = [], [], []
    for j, name in enumerate(encoded.names[:MOST_COLUMNS]):
        column, kind = values[:, j], encoded.kinds[j]
        if kind != "date" and _is_whole(column[sample]):
            if _is_row_id(name, column):
                ids.append(
                    f"The column {name!r} looks like a row id. If the rows are sorted, a model can read the target "
                    "from it, which will not work on new rows. Consider dropping it (--drop)."
                )
            elif not grouped and (n_subjects := _count_subjects(encoded, j, target)):
                subjects.append(
                    f"The column {name!r} repeats like a subject's id ({count(n_subjects, 'value')}). If the model "
                    "will meet new subjects, the error here is too low: name that column in groups= or --group."
                )
        if kind != "topic" and _predicts_alone(
            column[sample], target[sample], coded=kind == "category", classify=classify
        ):
            leaks.append(
                f"The column {name!r} alone predicts the target almost perfectly. If it is derived from the target, "
                "or will not be known when you predict, drop it (--drop)."
            )
    found = [note for notes in (leaks, ids, subjects) for note in notes[:MOST_NOTES_OF_A_KIND]]
    found += _placeholder_notes(encoded, sample, None if classify else target)
    found += [] if grouped else _order_notes(encoded, target, classify=classify, by_subject=bool(subjects))
    if copies is None:
        return found + _duplicate_notes(values, target)
    return [
        *found,
        f"{describe_duplicates(copies)}. Copies were kept on one side of every split, so the error is that on new "
        "rows, and more rows means new ones.",
    ]


def describe_duplicates(labels: Indices) -> str:
    """`labels` are equal for equal rows."""
    repeats = len(labels) - len(np.unique(labels))
    are = "is an exact duplicate" if repeats == 1 else "are exact duplicates"
    return f"{_some_rows(repeats, len(labels))} {are} of an earlier row"


def _some_rows(some: int, n_rows: int) -> str:
    return f"{count(some, 'row')} ({percent(some / n_rows) if some >= n_rows / 100 else 'under 1%'})"


def find_copies(encoded: EncodedTable, y: Array) -> Indices | None:
    """A label for each distinct row, if many rows repeat although the table is too fine to repeat by chance.

    It is too fine if one column tells most distinct rows apart. So it is if they stay apart without any third of the
    columns, and shuffled columns hardly repeat: where rows repeat by chance, many more rows nearly do.
    """
    values = encoded.values
    if sparse.issparse(values):
        return None
    target = y.astype(np.float64)
    columns = (target, *values.T[:MOST_COLUMNS])
    enough = (1 - MANY_DUPLICATES) * len(target)
    if any(len(pd.unique(column)) > enough for column in columns[:3]):
        return None
    copies, distinct = pd.factorize(_digest(values, target, shuffled=False))
    if len(distinct) > enough:
        return None
    if any(len(pd.unique(column)) > max(len(distinct) / 2, FEWEST_ROWS) for column in columns):
        return copies
    thirds = (np.arange(values.shape[1]) % 3 != third for third in range(3))
    apart = all(
        len(pd.unique(_digest(values[:, kept], target, shuffled=False))) > STILL_APART * len(distinct)
        for kept in thirds
    )
    return copies if apart and len(distinct) > FEWEST_ROWS and _repeats_beyond_chance(values, target) else None


def _placeholder_notes(encoded: EncodedTable, sample: Indices, target: Floats | None) -> list[str]:
    columns = {
        repr(name): encoded.values[sample, j]
        for j, name in enumerate(encoded.names[:MOST_COLUMNS])
        if encoded.kinds[j] == "number"
    }
    places: dict[float, list[str]] = {}
    for name, column in (({} if target is None else {"the target": target[sample]}) | columns).items():
        for value in _placeholders(column[~np.isnan(column)]):
            places.setdefault(value, []).append(name)
    notes = []
    for value, names in list(places.items())[:MOST_NOTES_OF_A_KIND]:
        more = len(names) - MOST_NOTES_OF_A_KIND
        where = ", ".join(names[:MOST_NOTES_OF_A_KIND]) + f" and {count(more, 'more column')}" * (more > 0)
        notes.append(
            f"The number {value:.15g} repeats in {where}, apart from the other values. If it stands for a gap, every "
            f"figure here is distorted: make it NaN, or give --missing={value:.15g}."
        )
    return notes


def _placeholders(column: Floats) -> list[float]:
    """An end of the range that repeats, and lies far from the rest, or is the only negative number. Zero is real."""
    found = []
    for value in {column.min(), column.max()} - {0.0} if len(column) else ():
        if np.count_nonzero(column == value) < max(3, 0.005 * len(column)):
            continue
        others = np.unique(column[column != value])
        if len(others) < 4:
            continue
        nines = value == round(value) and set(f"{abs(value):.0f}") == {"9"}
        low, high = others[0], others[-1]
        far = max(low - value, value - high) > (0.9 if nines else FAR_APART) * (high - low)
        lone_negative = value < 0 <= low and (nines or value == -1) and len(others) >= FEWEST_ROWS
        found += [float(value)] * bool(far or lone_negative)
    return sorted(found)


def _order_notes(encoded: EncodedTable, target: Floats, *, classify: bool, by_subject: bool) -> list[str]:
    """Rows look ordered in time if they are sorted by a date, or if neighbours, by a date or as given, are alike."""
    risk = "If the model will predict later rows from earlier ones, the error here is too low:"
    for j, name in enumerate(encoded.names):
        if encoded.kinds[j] != "date" or name.endswith(("(month)", "(weekday)", "(hour)")):
            continue
        known = ~np.isnan(encoded.values[:, j])
        dates = encoded.values[known, j]
        if len(pd.unique(dates)) < FEWEST_ROWS:
            continue
        steps = np.diff(dates)
        shuffled = np.random.default_rng(0).permutation(len(dates))
        in_order = target[known][shuffled[np.argsort(dates[shuffled], kind="stable")]]
        if max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.95 or _neighbours_alike(in_order, classify=classify):
            return [f"The rows look ordered in time by {name!r}. {risk} name that column in time= or --time."]
    # A table that is merely sorted by its target seldom turns back.
    fewer, more = sorted(np.sum(sign * np.diff(target) > 0) for sign in (1, -1))
    if not by_subject and fewer >= max(FEWEST_ROWS, more / 2) and _neighbours_alike(target, classify=classify):
        return [
            f"Neighbouring rows have like targets, as if ordered in time or by group. {risk} give time= or --time. "
            "If it will meet new groups, give groups= or --group."
        ]
    return []


def _neighbours_alike(target: Floats, *, classify: bool) -> bool:
    target = target[:MOST_ROWS_FOR_SUBJECTS]
    if np.ptp(target) == 0:
        return False
    if classify:
        by_chance = np.sum((np.bincount(target.astype(np.intp)) / len(target)) ** 2)
        likeness = (np.mean(target[1:] == target[:-1]) - by_chance) / (1 - by_chance)
    else:
        ranks = rankdata(target) - (len(target) + 1) / 2
        likeness = ranks[1:] @ ranks[:-1] / (ranks @ ranks)
    return bool(likeness > max(ALIKE, 4 / np.sqrt(len(target))))


def _is_whole(column: Floats) -> bool:
    return bool(np.mean(column == np.round(column)) > 0.95)


def _is_row_id(name: str, column: Floats) -> bool:
    if len(pd.unique(column[:SAMPLED_ROWS])) < len(column[:SAMPLED_ROWS]) or len(pd.unique(column)) < len(column):
        return False
    return bool(_ID_NAME.search(name)) or bool(np.ptp(column) < 1.5 * len(column))


def _predicts_alone(column: Floats, target: Floats, *, coded: bool, classify: bool) -> bool:
    """Whether rows that are neighbours in this column differ in target far less than rows picked at random."""
    column = np.nan_to_num(column, nan=np.inf)
    order = np.argsort(column, kind="stable")
    column, target = column[order], target[order]
    tied = column[1:] == column[:-1]
    only_ties = coded or tied.mean() > 0.9
    pairs = np.flatnonzero(tied) if only_ties else np.arange(len(tied))
    if len(pairs) < max(len(target) / 2, FEWEST_ROWS - 5) or np.ptp(target[pairs]) == 0:
        return False
    if classify:
        sizes = np.unique(target[pairs], return_counts=True)[1]
        # Even a perfect threshold has one change of class at each boundary.
        changes = np.sum(target[pairs] != target[pairs + 1]) - (0 if only_ties else len(sizes) - 1)
        by_chance = len(pairs) - (sizes**2).sum() / len(pairs)
        return bool(by_chance >= 2 * len(sizes) + 5 and changes <= 0.03 * by_chance)
    # Ranks too, so that a long tail cannot hide a monotone copy of the target.
    scales = [target] if only_ties or len(np.unique(target)) < len(target) / 2 else [target, rankdata(target)]
    return any(np.mean((each[pairs] - each[pairs + 1]) ** 2) / 2 < 0.01 * each[pairs].var() for each in scales)


def _count_subjects(encoded: EncodedTable, j: int, target: Floats) -> int:
    """The number of subjects if column j looks like their id, else 0."""
    column, name = encoded.values[:, j], encoded.names[j]
    codes, levels = pd.factorize(column, sort=True)
    sizes = np.bincount(codes[codes >= 0])
    if not 5 <= len(levels) <= len(column) / 1.3:
        return 0
    if _ID_NAME.search(name) or _SUBJECT_NAME.search(name):
        return len(levels)
    # Without a telling name, ask for many groups of like size, each with a character of its own.
    if len(levels) < max(FEWEST_SUBJECTS, len(column) / 200) or sizes.std() > 0.6 * sizes.mean():
        return 0
    # A few round amounts are no ids.
    if len(levels) < 100 and np.ptp(levels) > 20 * len(levels):
        return 0
    n_kept = max(int(len(levels) * min(MOST_ROWS_FOR_SUBJECTS / len(column), 1)), FEWEST_SUBJECTS)
    rows = np.flatnonzero((codes >= 0) & (codes < n_kept))
    others = [k for k in range(min(len(encoded.names), MOST_WITNESSES)) if k != j and encoded.kinds[k] != "date"]
    witnesses = [target[rows], *(encoded.values[rows, k] for k in others)]
    return len(levels) if any(_jumps_between_levels(codes[rows], each) for each in witnesses) else 0


def _jumps_between_levels(codes: Indices, witness: Floats) -> bool:
    """Whether much of the variance lies between adjacent levels: true of ids, but not of a quantity such as age."""
    known = ~np.isnan(witness)
    # A level with one row shows no character of its own, and the sparse tail of a count is full of them.
    known &= np.bincount(codes, known)[codes] > 1
    codes, witness = pd.factorize(codes[known], sort=True)[0], witness[known]
    sizes = np.bincount(codes)
    if not FEWEST_SUBJECTS <= len(sizes) < len(codes) / 1.3 or np.ptp(witness) == 0:
        return False
    means = np.bincount(codes, witness) / sizes
    within = np.sum((witness - means[codes]) ** 2) / (len(codes) - len(sizes))
    by_chance = within * (1 / sizes[1:] + 1 / sizes[:-1])
    jumps = (np.diff(means) ** 2 - by_chance) / 2
    significant = jumps.mean() > 4 * jumps.std() / np.sqrt(len(jumps)) or jumps.mean() > 3 * by_chance.mean()
    return bool(significant and np.mean(jumps > 0) > 0.25 and jumps.mean() > 0.25 * witness.var())


def _repeats_beyond_chance(values: Floats, target: Floats) -> int:
    """How many rows repeat an earlier one, or 0 if that is few or no more than chance gives."""
    # Rows that differ in their first columns differ, which spares a wide table the rest.
    if values.shape[1] > MOST_WITNESSES and not _count_repeats(values[:, :MOST_WITNESSES], target, shuffled=False):
        return 0
    repeats = _count_repeats(values, target, shuffled=False)
    # A few coarse columns repeat by chance, which is harmless; shuffling each column measures how often.
    many = repeats >= max(MANY_DUPLICATES * len(target), 5)
    return repeats if many and repeats >= 10 * _count_repeats(values, target, shuffled=True) else 0


def _duplicate_notes(values: Floats, target: Floats) -> list[str]:
    if not (repeats := _repeats_beyond_chance(values, target)):
        return []
    return [
        f"{_some_rows(repeats, len(target))} repeat an earlier row exactly, target included. "
        "If they are copies, models are tested on rows they have seen and the error is too low: remove them."
    ]


def _count_repeats(values: Floats, target: Floats, *, shuffled: bool) -> int:
    return len(target) - len(pd.unique(_digest(values, target, shuffled=shuffled)))


def _digest(values: Floats, target: Floats, *, shuffled: bool) -> Array:
    rng = np.random.default_rng(0)
    digest = np.zeros(len(target), dtype=np.uint64)
    for column in (target, *values.T):
        cells = rng.permutation(column) if shuffled else np.ascontiguousarray(column)
        digest = pd.util.hash_array(digest ^ pd.util.hash_array(cells))
    return digest
