"""Fits on disk: the file of one fit, the refits that check it, and the folders of format 1."""

import hashlib
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from whyerr._core.arrays import Array
from whyerr._core.files import write_atomically
from whyerr._core.notes import Note, Remark
from whyerr._engine.tasks import Fit, Key, Outcome, Source, Task

Refit = Callable[[list[Task]], Mapping[Task, Array]]

MOST_REFITS = 6
ROUNDING = 1e-10  # of the predictions' variance
SLACK = 1.5  # times the largest distance between two refits
RARE = 0.05  # Jitter may move this share of a step function's predictions in one fit, and none in the next.


def stem_of(sample: Key) -> str:
    """How the name of a sample's file begins."""
    name = "_".join(["fit", *(str(int(each)) for each in sample)])
    return name if len(name) <= 100 else f"fit_{hashlib.sha256(name.encode()).hexdigest()[:32]}"


def write_fit(path: Path, outcome: Outcome, details: Mapping[str, Any]) -> None:
    assert outcome.fit is not None
    header = {
        "identity": _identity(path, outcome.task.sample),
        "sha256": _checksum(outcome.fit.predictions),
        "seconds": outcome.fit.seconds,
        "remarks": [(each.kind.name, *each.facts) for each in outcome.remarks],
        **details,
    }
    content = io.BytesIO()
    np.savez(content, header=np.frombuffer(json.dumps(header).encode(), np.uint8), predictions=outcome.fit.predictions)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content.getvalue())


def read_fit(path: Path, task: Task) -> Outcome | None:
    """The saved fit, or `None` if its file is torn, damaged or not what its name says."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            header, predictions = json.loads(archive["header"].tobytes()), archive["predictions"]
        if header["identity"] != _identity(path, task.sample) or header["sha256"] != _checksum(predictions):
            return None
        return Outcome(task, Fit(predictions, float(header["seconds"])), tuple(map(_remark, header["remarks"])))
    except Exception:  # Damage can surface as nearly any error of the zip, JSON or array readers.
        return None


def _remark(stored: list[str] | str) -> Note:
    """Earlier releases stored text, in which a colon marks a warning, whose message must stay private."""
    if isinstance(stored, list):
        return Remark[stored[0]](*stored[1:])
    kind, colon, message = stored.partition(": ")
    return Remark.WARNING(kind, message) if colon else Remark.AS_STORED(stored)


def read_header(path: Path) -> dict[str, Any]:
    """Empty if the file is damaged."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return dict(json.loads(archive["header"].tobytes()))
    except Exception:
        return {}


def _identity(path: Path, sample: Key) -> dict[str, object]:
    folder, rows = path.parent.name, path.stem.partition("-")[2]
    identity = {"format": int(folder[1:].partition("-")[0]), "job": folder, "sample": [int(each) for each in sample]}
    return identity | {"rows": rows} if rows else identity


def _checksum(predictions: np.ndarray) -> str:
    layout = f"{predictions.dtype.str}{predictions.shape}".encode()
    return hashlib.sha256(layout + predictions.tobytes()).hexdigest()


def not_reproduced(stored: Mapping[Task, Array], refit: Refit) -> set[Task]:
    """The tasks whose stored predictions lie further from new fits than new fits lie from each other.

    One refit settles a match for a deterministic model. A task that `refit` leaves out has failed, and does not match.
    """
    refits: dict[Task, list[Array]] = {task: [] for task in stored}
    doubtful, matched = list(stored), set()
    for _ in range(MOST_REFITS):
        fresh = refit(doubtful) if doubtful else {}
        for task, predictions in fresh.items():
            refits[task].append(predictions)
        matched |= {task for task in fresh if _is_among(stored[task], refits[task])}
        doubtful = [task for task in fresh if task not in matched and not _is_ruled_out(stored[task], refits[task])]
    return set(stored) - matched


def _is_among(stored: Array, refits: Sequence[Array]) -> bool:
    if any(each.shape != stored.shape for each in refits):
        return False
    scatter = max((_distance(*pair) for pair in combinations(refits, 2)), default=0.0)
    rounding = ROUNDING * float(np.var(_finite(stored))) if stored.size else 0.0
    return min(_distance(stored, each) for each in refits) <= SLACK * scatter + rounding


def _is_ruled_out(stored: Array, refits: Sequence[Array]) -> bool:
    """Whether more refits would be wasted: the last three agree exactly, and many of their predictions are new."""
    last = refits[-1]
    if last.shape != stored.shape:
        return True
    is_steady = len(refits) >= 3 and all(_distance(last, each) == 0 for each in refits[-3:])
    return is_steady and bool(np.mean(last != stored) > RARE)


def _distance(first: Array, second: Array) -> float:
    """The mean squared difference of numbers, or the share of labels that differ."""
    gaps = _finite(first) - _finite(second) if first.dtype.kind == "f" else first != second
    return float(np.sum(np.square(gaps, dtype=np.float64))) / max(first.size, 1)


def _finite(values: Array) -> Array:
    return np.nan_to_num(values, posinf=0, neginf=0)


class Format1:
    """The folders that whyerr 0.1.0 wrote, which are only ever read. A job adopts one that its refits reproduce.

    Their keys cannot be rebuilt. `adopted` and `damaged` hold the files that were found to be so.
    """

    def __init__(self, root: Path) -> None:
        self.folders = sorted(root.glob("v1-*/"))
        self.adopted: set[Path] = set()
        self.damaged: set[Path] = set()
        self._rejected: set[tuple[str, Path]] = set()

    def fits(self, tasks: Sequence[Task], source: Source, refit: Refit) -> Iterator[Outcome]:
        """The saved fits of these tasks, which belong to one job."""
        job, made = tasks[0].job, defaultdict[Task, list[Array]](list)
        matches = []
        for folder in self.folders:
            held = [task for task in tasks if _file(folder, task).is_file()]
            if not held or (job, folder) in self._rejected:
                continue
            if self._is_reproduced(folder, held, source, _replaying(refit, made)):
                matches.append(folder)
            else:
                self._rejected.add((job, folder))
        for task in tasks:
            saved = [outcome for folder in matches if (outcome := self._read(folder, task))]
            predictions = [outcome.fit.predictions for outcome in saved if outcome.fit]
            # Two models can agree on the refits and differ elsewhere.
            if saved and all(np.array_equal(each, predictions[0]) for each in predictions):
                self.adopted |= {_file(folder, task) for folder in matches}
                yield saved[0]

    def _is_reproduced(self, folder: Path, tasks: list[Task], source: Source, refit: Refit) -> bool:
        """Tries a sample of each order of size, since each is drawn in its own way, and the last sample too.

        The smallest comes first, and rules out another model's folder at little cost.
        """
        intact = [task for task in sorted(tasks) if self._read(folder, task)]
        by_size = {int(source.size(task.sample)).bit_length(): task for task in reversed(intact)}
        for task in dict.fromkeys([*(by_size[size] for size in sorted(by_size)), *intact[-1:]]):
            outcome = self._read(folder, task)
            if not (outcome and outcome.fit) or not_reproduced({task: outcome.fit.predictions}, refit):
                return False
        return bool(intact)

    def _read(self, folder: Path, task: Task) -> Outcome | None:
        path = _file(folder, task)
        outcome = read_fit(path, task)
        if outcome is None and path.is_file():
            self.damaged.add(path)
        return outcome


def _file(folder: Path, task: Task) -> Path:
    return folder / f"{stem_of(task.sample)}.npz"


def _replaying(refit: Refit, made: dict[Task, list[Array]]) -> Refit:
    """Gives the refits in `made` before it makes more, so that all folders are held against the same ones."""
    unread = {task: list(predictions) for task, predictions in made.items()}

    def replay(tasks: list[Task]) -> dict[Task, Array]:
        earlier = {task: unread[task].pop(0) for task in tasks if unread.get(task)}
        fresh = refit([task for task in tasks if task not in earlier])
        for task, predictions in fresh.items():
            made[task].append(predictions)
        return {**earlier, **fresh}

    return replay
