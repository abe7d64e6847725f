"""Finished fits, kept in memory or in a folder for each job's key, and the refits that check them."""

import hashlib
import io
import json
import secrets
import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._core.files import StrPath, check_writable, write_atomically
from whyerr._core.wording import count, foreign_message
from whyerr._engine.checkpoint import keys
from whyerr._engine.checkpoint.fingerprint import Fingerprinter, Unfingerprintable
from whyerr._engine.checkpoint.legacy.folders import LegacyFolders, was_refused
from whyerr._engine.fit.models import model_name
from whyerr._engine.fit.runner import Runner
from whyerr._engine.tasks import Fit, Job, Key, Outcome, Task

Refit = Callable[[list[Task]], Mapping[Task, Array]]

MOST_REFITS = 6
ROUNDING = 1e-10  # of the predictions' variance
SLACK = 1.5  # times the largest distance between two refits
RARE = 0.05  # Jitter may move this share of a step function's predictions in one fit, and none in the next.

MOST_BYTES = 100_000_000
_OVERHEAD = 20_000  # bytes for each fit, which bounds the number of tiny ones too
_FITS: OrderedDict[tuple[str, str], Fit] = OrderedDict()
_LOCK = threading.Lock()

FORMAT = 2
MANY_FITS = 8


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
        "remarks": outcome.remarks,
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


def _remark(stored: str) -> str:
    """A warning is stored as its kind, a colon and its message. whyerr's own remarks have no colon."""
    kind, colon, message = stored.partition(": ")
    return foreign_message(kind, message) if colon else stored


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


class Memory:
    """Stands in for a checkpoint, for the jobs that are `remembered`. It has the same keys, so it is never stale."""

    notes: tuple[str, ...] = ()

    def __init__(self, runner: Runner) -> None:
        self._keys: dict[str, tuple[str, keys.RowKeys]] = {}
        self._runner, self._tables = runner, Fingerprinter()

    def add(self, jobs: Mapping[str, Job]) -> None:
        runner, tables, rows = self._runner, self._tables, {}
        for name, job in jobs.items():
            if job.remembered:
                with suppress(Unfingerprintable):
                    if id(job.source) not in rows:
                        rows[id(job.source)] = keys.RowKeys(job.source, runner.seed, tables)
                    self._keys[name] = keys.job_key(job, runner.config).digest, rows[id(job.source)]

    def holds(self, task: Task) -> bool:
        return self._key(task) in _FITS

    def verify(self, tasks: Sequence[Task], refit: Refit) -> None:
        """There is nothing to check: these are whyerr's own models, which read only their rows."""

    def load(self, task: Task) -> Outcome | None:
        with _LOCK:
            if (key := self._key(task)) is None or key not in _FITS:
                return None
            _FITS.move_to_end(key)
            return Outcome(task, _copied(_FITS[key]))

    def save(self, outcome: Outcome) -> None:
        if outcome.fit is not None and (key := self._key(outcome.task)):
            with _LOCK:
                _FITS[key] = _copied(outcome.fit)
                held = sum(map(_size, _FITS.values()))
                while held > MOST_BYTES:
                    held -= _size(_FITS.popitem(last=False)[1])

    def _key(self, task: Task) -> tuple[str, str] | None:
        if task.job not in self._keys:
            return None
        job, rows = self._keys[task.job]
        return (job, digest) if (digest := rows.digest(task.sample)) else None


def _copied(fit: Fit) -> Fit:
    return replace(fit, predictions=fit.predictions.copy())


def _size(fit: Fit) -> int:
    return fit.predictions.nbytes + _OVERHEAD


class Checkpoint:
    """Runs may share a folder: a file appears in one step, and two writers of one name write the same fit."""

    def __init__(self, folder: StrPath, runner: Runner) -> None:
        try:
            self._root = Path(folder).expanduser().absolute()
            self._root.mkdir(parents=True, exist_ok=True)
        except (OSError, TypeError) as error:
            reason = "it is a file" if isinstance(error, FileExistsError) else getattr(error, "strerror", error)
            raise InputError(f"Cannot keep a checkpoint in {str(folder)!r}: {reason}. Give a folder.") from error
        check_writable(self._root / "checkpoint")
        self._legacy = LegacyFolders(self._root, runner)
        self._keys: dict[str, tuple[keys.JobKey, keys.RowKeys]] = {}
        self._troubles: list[str] = []
        self._made: set[Task] = set()
        self._damaged: set[Path] = set()
        self._jobs = runner.jobs
        self._verified: set[Path] = set()
        self._outdated: set[Path] = set()
        self._runner, self._tables = runner, Fingerprinter()

    def add(self, jobs: Mapping[str, Job]) -> None:
        runner, tables, rows = self._runner, self._tables, {}
        for name, job in jobs.items():
            try:
                if id(job.source) not in rows:
                    rows[id(job.source)] = keys.RowKeys(job.source, runner.seed, tables)
                self._keys[name] = keys.job_key(job, runner.config), rows[id(job.source)]
            except Unfingerprintable as error:
                self._troubles.append(_without_a_key(job, error))

    @property
    def notes(self) -> list[str]:
        """What could not be saved, and how many saved fits could not be used, and why."""
        unused = Counter(self._reasons_unused()) + Counter({"damaged on disk": len(self._damaged)})
        return [
            *dict.fromkeys(self._troubles),
            *(f"{count(n, 'saved fit')} in the checkpoint could not be used: {why}." for why, n in unused.items()),
        ]

    def holds(self, task: Task) -> bool:
        return self._saved(task) is not None

    def verify(self, tasks: Sequence[Task], refit: Refit) -> None:
        """Refit one or two of these tasks from each folder that is new to this run, and set aside any that fails."""
        folders: dict[Path, dict[Task, Path]] = defaultdict(dict)
        for task in tasks:
            # Remembered jobs are whyerr's own models, which read only their rows.
            if task not in self._made and not self._jobs[task.job].remembered and (path := self._saved(task)):
                folders[path.parent][task] = path
        probes = {folder: self._probes(files) for folder, files in folders.items() if folder not in self._verified}
        failed = not_reproduced({task: fit for each in probes.values() for task, fit in each.items()}, refit)
        for folder, stored in probes.items():
            if stored:
                self._verified.add(folder)
            if differing := failed & stored.keys():
                self._set_aside(folder, min(differing).job)
        if failed:  # An older folder may hold the same tasks.
            self.verify(tasks, refit)

    def _probes(self, files: dict[Task, Path]) -> dict[Task, Array]:
        """The largest sample shows most of the model. The oldest fit shows a change that came between two runs."""
        oldest = sorted(files, key=lambda task: _modified(files[task]))
        largest = sorted(oldest, key=lambda task: -self._jobs[task.job].source.size(task.sample))
        probes = {}
        for order in (largest, oldest) if len(files) >= MANY_FITS else (largest,):
            for task in order:
                if (outcome := self.load(task)) and outcome.fit:
                    probes[task] = outcome.fit.predictions
                    break
        return probes

    def _set_aside(self, folder: Path, job: str) -> None:
        """Renamed, so that no later run mixes its fits with new ones. Format 1's folders are only ever read."""
        self._outdated.add(folder)
        self._troubles.append(
            f"The checkpoint's fits of {model_name(self._jobs[job].model)} were made again, because refits no longer "
            "reproduce them. Something that the model reads has changed, such as a file."
        )
        if folder == self._folder(job):
            with suppress(OSError):
                folder.rename(folder.with_name(f"outdated-{secrets.token_hex(4)}-{folder.name}"))
                self._outdated.remove(folder)

    def load(self, task: Task) -> Outcome | None:
        path = self._saved(task)
        outcome = read_fit(path, task) if path else None
        if path and outcome is None:
            self._damaged.add(path)
        return outcome

    def save(self, outcome: Outcome) -> None:
        """A full disk costs the saving of a fit, never the run."""
        self._made.add(outcome.task)
        if outcome.task.job not in self._keys:
            return
        reason = "their rows cannot be fingerprinted"
        if path := self._path(outcome.task):
            details = {"fit_version": keys.FIT_VERSION, "versions": self._keys[outcome.task.job][0].versions}
            try:
                write_fit(path, outcome, details)
                return
            except (InputError, OSError) as error:
                reason = getattr(error.__cause__ or error, "strerror", None) or "the folder cannot be written to"
        trouble = f"Some fits could not be saved to the checkpoint ({reason}), so a new run would repeat them."
        self._troubles.append(trouble)

    def _folder(self, job: str) -> Path:
        return self._root / f"v{FORMAT}-{self._keys[job][0].digest}"

    def _path(self, task: Task) -> Path | None:
        rows = self._keys[task.job][1].digest(task.sample) if task.job in self._keys else None
        return self._folder(task.job) / f"{stem_of(task.sample)}-{rows}.npz" if rows else None

    def _saved(self, task: Task) -> Path | None:
        path = self._path(task)
        if path and not path.is_file():
            path = self._legacy.find(task)
        return None if path is None or path.parent in self._outdated else path

    def _reasons_unused(self) -> Iterator[str]:
        """A reason for each saved fit that stands where this run had to make one. Others are no concern of this run."""
        if not self._made:
            return
        ours = {self._folder(job): job for job in self._keys} | self._legacy.matches(self._keys)
        alike = {job: self._folder(job) for job in self._keys}
        for folder in sorted(set(self._root.glob("v*-*/")) - self._outdated):
            files = sorted(set(folder.glob("fit_*.npz")) - self._damaged)
            made = [task for task in self._made if folder not in ours or alike.get(task.job) == alike[ours[folder]]]
            stems, written = {stem_of(task.sample) for task in made}, set(map(self._path, made))
            displaced = [file for file in files if file.stem.partition("-")[0] in stems and file not in written]
            if folder in ours:
                yield from ["made from other rows or with another seed"] * len(displaced)
            elif displaced:
                yield from [self._why_foreign(displaced[0])] * len(files)

    def _why_foreign(self, file: Path) -> str:
        if file.parent.name.startswith("v1-"):
            return self._legacy.why_unmatched(file.parent)
        header = read_header(file)
        if header.get("fit_version", keys.FIT_VERSION) != keys.FIT_VERSION:
            return "made by a version of whyerr that fits models differently"
        for name, version in header.get("versions", {}).items():
            if version != keys.current_version(name):
                return f"made with {name.replace('sklearn', 'scikit-learn')} {version}"
        return "made for another model, or before a change in its code or settings"


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:  # Another run has just set its folder aside.
        return 0.0


def _without_a_key(job: Job, error: Unfingerprintable) -> str:
    """A refusal comes before the time is spent, but must not stop a program that has run until now."""
    if was_refused(job):
        raise InputError(
            f"{model_name(job.model)} cannot be checkpointed, because it cannot be fingerprinted: {error}. Saved fits "
            "could then be mistaken for another model's. Remove that part, or run without a checkpoint."
        ) from error
    return f"The fits of {model_name(job.model)} are not checkpointed, because a change in it could go unseen: {error}."
