"""The error and its parts on each segment of the rows."""

from dataclasses import dataclass
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.special import stdtr

from whyerr._core.arrays import Array, Indices
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.wording import Private, count, joined, number
from whyerr._data.privacy import identifies, private_levels, range_label
from whyerr._data.rows import to_numpy
from whyerr._diagnose.causes.held_out import HeldOut
from whyerr._diagnose.inference.assessment import PARTS, Assessment, assess
from whyerr._diagnose.results import Segment
from whyerr._stats.means import MeanLoss
from whyerr._study.evidence import Design, Evidence

FEWEST_ROWS = 30
FEWEST_IN_THE_REST = 10
MOST_SEGMENTS = 12
MOST_COLUMNS = 10  # A longer list is taken for values, and no table has so few rows.
BINS = 5
MATERIAL = 0.1
REST, MISSING = "(other)", "(missing)"


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`codes` gives each row of the table a position in `names`, or −1. The last name may be that of the rest."""

    names: list[str]
    codes: Indices
    notes: list[str]
    n_compared: int


def segment_rows(by: Any, design: Design) -> Segmentation:
    """Several columns are crossed. Small segments are merged."""
    if isinstance(frame := nw.from_native(by, eager_only=True, pass_through=True), nw.DataFrame):
        columns = {str(column.name): _column(column.to_native(), design) for column in frame.iter_columns()}
    elif isinstance(by, list | tuple) and 0 < len(by) <= MOST_COLUMNS and all(isinstance(name, str) for name in by):
        columns = {name: _column(name, design) for name in by}
    else:
        columns = {"": _column(by, design)}
    if not columns:
        raise InputError("by has no columns. Give a column's name, or one value for each row.")
    each_codes, each_names = zip(*(_levels(each, design.data.groups) for each in columns.values()), strict=True)
    codes, names = each_codes[0], each_names[0]
    if len(columns) > 1:
        crossed, codes = np.unique(np.column_stack(each_codes), axis=0, return_inverse=True)
        titled = [[joined(f"{name} ", level) for level in each] for name, each in zip(columns, each_names, strict=True)]
        names = [joined(*(each[code] for each, code in zip(titled, cell, strict=True)), by=", ") for cell in crossed]
    tested = np.bincount(codes[design.subsamples.scored], minlength=len(names))
    large = np.flatnonzero(tested >= FEWEST_ROWS)
    positions = np.full(len(names), len(large))
    positions[large] = np.arange(len(large))
    kept, notes = [names[code] for code in large], []
    n_small, in_small = int(np.count_nonzero(tested)) - len(large), int(tested[positions == len(large)].sum())
    if in_small >= FEWEST_IN_THE_REST:
        kept.append(REST)
    if n_small:
        fate = f"merged into {REST}" if in_small >= FEWEST_IN_THE_REST else "left out"
        notes.append(f"{count(n_small, 'segment')} with too few tested rows to judge (under {FEWEST_ROWS}): {fate}.")
    return Segmentation(kept, np.where(positions[codes] < len(kept), positions[codes], -1), notes, len(kept))


def _levels(column: pd.Series, groups: Indices | None) -> tuple[Indices, list[str]]:
    """Numbers and dates with many values are cut at their quintiles."""
    name = str(column.name or "")
    are_ids = column.dtype.kind in "iuf" and identifies(name, column.to_numpy(float, na_value=np.nan), groups)
    if column.dtype.kind in "iufM" and column.nunique() > MOST_SEGMENTS:
        bins = pd.qcut(column, BINS, labels=False, duplicates="drop")
        codes = bins.fillna(-1).to_numpy(np.intp)
        names = [range_label(in_bin, column.dropna(), _show) for _, in_bin in column.groupby(bins)]
        hidden = set(names) if are_ids else set()
        codes = np.where(codes < 0, -1, np.searchsorted(np.unique(codes[codes >= 0]), codes))
    else:
        codes, levels = pd.factorize(column.astype(object), sort=column.dropna().map(type).nunique() == 1)
        names = [str(level) for level in levels]
        is_text = column.dtype.kind not in "iufM"
        hidden = set(names) if are_ids else private_levels(name, column, groups) if is_text else set()
    names = [Private(each) if each in hidden else each for each in names]
    return np.where(codes < 0, len(names), codes), [*names, MISSING]


def worst_segments(segmentation: Segmentation, evidence: Evidence, held: HeldOut) -> Segmentation:
    """Of too many segments, those with the highest error, the worst first. The others join the rest."""
    names = segmentation.names[:-1] if segmentation.names[-1:] == [REST] else segmentation.names
    if len(names) <= MOST_SEGMENTS:
        return segmentation
    codes = segmentation.codes[evidence.subsamples.scored[held.at]] + 1
    totals, sizes = (np.bincount(codes, held.rows.weights * each, len(names) + 1) for each in (held.losses, 1))
    worst = np.argsort(-(totals / np.maximum(sizes, 1e-300))[1 : len(names) + 1], kind="stable")[:MOST_SEGMENTS]
    positions = np.full(len(names) + 1, MOST_SEGMENTS)
    positions[worst] = np.arange(MOST_SEGMENTS)
    note = (
        f"Of {len(names):,} segments, the {MOST_SEGMENTS} with the highest error are shown, and the others are in "
        f"{REST}. Some are there by bad luck: only one that stands out is surely worse."
    )
    kept = [*(names[code] for code in worst), REST]
    return Segmentation(kept, positions[segmentation.codes], [*segmentation.notes, note], len(names))


def _column(by: Any, design: Design) -> pd.Series:
    if isinstance(by, str | int):
        frame = nw.from_native(design.data.X, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            if isinstance(by, int) and isinstance(frame, np.ndarray) and frame.ndim == 2 and 0 <= by < frame.shape[1]:
                return pd.Series(frame[:, by])
            raise InputError(f"X has no column {by!r} to segment by. Give by= one value for each row instead.")
        if by not in frame.columns:
            raise unknown_name("column", by, frame.columns)
        by = frame.get_column(by).to_native()
    values = by if isinstance(by, pd.Series) else to_numpy(by, "by")
    if values.shape not in ((design.data.n_rows,), (design.data.n_rows, 1)):
        raise InputError(f"by must be a column's name, or one value for each of the {design.data.n_rows:,} rows.")
    column = pd.Series(values if values.ndim == 1 else values[:, 0], name=getattr(by, "name", None))
    return column.reset_index(drop=True).infer_objects()


def _show(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value.date())
    return str(int(value)) if value == round(value) and abs(value) < 1e15 else number(value, 4)


def assess_segments(segmentation: Segmentation, evidence: Evidence, whole: Assessment | None) -> tuple[Segment, ...]:
    """Each segment gets the whole analysis, on its own test rows. A known overall noise says nothing of a segment's.

    Without the `whole`, the predictions are a log's, and a segment has only its error.
    """
    confidence, codes, segments = evidence.confidence, segmentation.codes[evidence.subsamples.scored], []
    tested = np.zeros(len(codes), bool)
    tested[evidence.tested] = True
    losses, rows = (whole.rungs[0].losses, whole.rows) if whole else evidence.errors(evidence.on_rung(0))
    overall = whole.error(confidence).value if whole else rows.mean(losses)[0]
    for code, name in enumerate(segmentation.names):
        inside = codes == code
        if len(np.unique(evidence.rows.clusters[inside & tested])) < 2:
            continue
        try:
            segment = whole and assess(evidence, only=inside)
            error = segment.error(confidence) if segment else evidence.error_on(inside)
        except InputError:  # A scorer such as roc_auc is undefined on a segment of one class.
            continue
        parts: Any = segment.parts(confidence) if segment and evidence.metric.splits else dict.fromkeys(PARTS)
        apart = not error.low <= overall <= error.high
        level = (1 - confidence) / segmentation.n_compared
        standing = _standing(inside, evidence, MeanLoss.of(losses, rows, rate=False), level) if apart else None
        n_rows = int(np.sum(segmentation.codes == code))
        segments.append(Segment(name=name, n_rows=n_rows, error=error, stands_out=standing, **parts))
    return tuple(segments)


def _standing(inside: Array, evidence: Evidence, overall: MeanLoss, level: float) -> Literal["higher", "lower"] | None:
    """Whether the segment's error differs from the other rows', materially and at this two-sided level.

    A small sample of a skewed loss that happens to lack its large values looks both low and precise. So each side's
    standard error is at least what the whole table's spread gives to a sample of its size.
    """
    sides = []
    for chosen in (inside, ~inside):
        models = [model for model in evidence.only(chosen).on_rung(0) if len(model.at)]
        if not models:
            return None
        try:
            side = MeanLoss.of(*evidence.errors(models, evidence.rows.only(chosen)), rate=False)
        except InputError:
            return None
        by_size = overall.influence @ overall.influence / chosen.mean()
        sides.append((side.mean, max(side.influence @ side.influence, by_size), side.clusters))
    (here, variance, clusters), (there, other_variance, other_clusters) = sides
    if abs(here - there) <= MATERIAL * overall.mean:
        return None
    t = abs(here - there) / np.sqrt(variance + other_variance + 1e-300)
    if 2 * stdtr(max(min(clusters, other_clusters) - 1, 1), -t) >= level:
        return None
    return "higher" if here > there else "lower"
