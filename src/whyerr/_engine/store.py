"""Finished fits, kept in memory or in a folder, under the keys that determine them.

A job's key covers the model and what is asked of it. A fit's own covers its rows and its seed.
"""

import dataclasses
import platform
import secrets
import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._core.files import StrPath, check_writable
from whyerr._core.notes import Note, Remark, Unused
from whyerr._engine.data import Dataset
from whyerr._engine.fingerprint import Fingerprinter, Unfingerprintable, Unreadable, version_of
from whyerr._engine.fit.cloning import seed_for, unfitted
from whyerr._engine.fit.models import check_model, is_factory, model_name
from whyerr._engine.fit.outputs import form_for
from whyerr._engine.fit.runner import Runner
from whyerr._engine.fit.training import takes_time
from whyerr._engine.saved_fits import Format1, Refit, not_reproduced, read_fit, read_header, stem_of, write_fit
from whyerr._engine.tasks import Fit, Job, Key, Outcome, Source, Task

# Raise it when the same model, rows and seed give other predictions or remarks: every saved fit is then made again.
# For a change in one of whyerr's own estimators, raise that class's `fit_version` instead (it is 1 where absent).
FIT_VERSION = 1
ALWAYS_COVERED = ("python", "numpy", "scipy", "sklearn")
MOST_BYTES = 100_000_000
_OVERHEAD = 20_000  # bytes for each fit, which bounds the number of tiny ones too
_FITS: OrderedDict[tuple[str, str], Fit] = OrderedDict()
_LOCK = threading.Lock()

FORMAT = 2
MANY_FITS = 8


class JobKey(NamedTuple):
    """`versions` is within the digest; it is kept to explain a mismatch."""

    digest: str
    versions: dict[str, str]


class Keys:
    """The keys of one run's jobs, and of their rows. A table or a source that several jobs share is read once."""

    def __init__(self, runner: Runner) -> None:
        self.jobs: dict[str, JobKey] = {}
        self._rows: dict[str, RowKeys] = {}
        self._runner, self._tables = runner, Fingerprinter()

    def add(self, jobs: Mapping[str, Job]) -> dict[str, Unfingerprintable]:
        """Gives the reason for each of these jobs that can have no key."""
        errors, by_source = {}, {}
        for name, job in jobs.items():
            try:
                if id(job.source) not in by_source:
                    by_source[id(job.source)] = RowKeys(job.source, self._runner.seed, self._tables)
                self.jobs[name], self._rows[name] = job_key(job, self._runner.config), by_source[id(job.source)]
            except Unfingerprintable as error:
                errors[name] = error
        return errors

    def of_rows(self, task: Task) -> str | None:
        """`None` if the task's job or rows have no key."""
        return self._rows[task.job].digest(task.sample) if task.job in self._rows else None


def job_key(job: Job, config: Mapping[str, Any]) -> JobKey:
    versions = {name: current_version(name) for name in ALWAYS_COVERED}
    fingerprinter = Fingerprinter()
    template = job.model if is_factory(job.model) else unfitted(job.model)
    data = dataset_of(job.source)
    target_form = data and form_for(check_model(job.model), data.y_form)
    request = job.output, job.classes, job.reseed, job.extract, job.stages, job.shortcuts, target_form
    timed = (data.time,) if data and data.time is not None and takes_time(check_model(job.model)) else ()
    digest = fingerprinter.content_digest((FIT_VERSION, versions, template, request, config, *timed))
    return JobKey(digest[:32], versions | fingerprinter.versions)


def current_version(name: str) -> str:
    return platform.python_version() if name == "python" else version_of(name)


class RowKeys:
    """The digest of each sample's rows and seed. A table is read once, and a sample then counts by row numbers."""

    def __init__(self, source: Source, seed: int, tables: Fingerprinter) -> None:
        data = dataset_of(source)
        self._table = None if data is None else (tables.content_digest(data.X), data.pairwise)
        self._source, self._seed = _with_row_numbers(source), seed
        self._digests: dict[Key, str | None] = {}

    def digest(self, sample: Key) -> str | None:
        """`None` if the rows cannot be drawn or read."""
        if sample not in self._digests:
            try:
                split = self._source.split(sample)
                rows = (split.X, split.y, split.X_test, split.weights, split.groups, split.fit_params)
                content = (self._table, rows, seed_for(self._seed, sample), *([True] if split.keeps_seeds else []))
                self._digests[sample] = Fingerprinter().content_digest(content)[:32]
            except Exception:  # A source that fails does so again in the fit, which reports it properly.
                self._digests[sample] = None
        return self._digests[sample]


def dataset_of(source: Source) -> Dataset | None:
    return next(iter(_datasets(source).values()), None)


def _with_row_numbers(source: Any) -> Source:
    """The same source, with each row of its table replaced by that row's number."""
    for name, data in _datasets(source).items():
        numbered = dataclasses.replace(data, X=np.arange(data.n_rows), pairwise=False)
        return dataclasses.replace(source, **{name: numbered})
    return source


def _datasets(source: Any) -> dict[str, Dataset]:
    fields = dataclasses.fields(source) if dataclasses.is_dataclass(source) else ()
    return {field.name: value for field in fields if isinstance(value := getattr(source, field.name), Dataset)}


class Memory:
    """Stands in for a checkpoint, for the jobs that are `remembered`. It has the same keys, so it is never stale."""

    notes: tuple[Note, ...] = ()

    def __init__(self, runner: Runner) -> None:
        self._keys = Keys(runner)

    def add(self, jobs: Mapping[str, Job]) -> None:
        self._keys.add({name: job for name, job in jobs.items() if job.remembered})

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
        return (self._keys.jobs[task.job].digest, rows) if (rows := self._keys.of_rows(task)) else None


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
        self._format_1 = Format1(self._root)
        self._keys = Keys(runner)
        self._troubles: list[Note] = []
        self._made: set[Task] = set()
        self._damaged: set[Path] = set()
        self._jobs = runner.jobs
        self._verified: set[Path] = set()
        self._outdated: set[Path] = set()

    def add(self, jobs: Mapping[str, Job]) -> None:
        self._troubles += [_without_a_key(jobs[name], error) for name, error in self._keys.add(jobs).items()]

    @property
    def notes(self) -> list[Note]:
        """What could not be saved, and how many saved fits could not be used, and why."""
        damaged = self._damaged | self._format_1.damaged
        unused = Counter(self._reasons_unused(damaged)) + Counter({Unused.DAMAGED(): len(damaged)})
        return [*dict.fromkeys(self._troubles), *(Remark.UNUSED_FITS(n, why) for why, n in unused.items())]

    def holds(self, task: Task) -> bool:
        return self._saved(task) is not None

    def verify(self, tasks: Sequence[Task], refit: Refit) -> None:
        """Set aside the saved fits of these tasks that refits do not reproduce, and adopt older ones that they do."""
        self._check(tasks, refit)
        if self._format_1.folders:
            self._adopt(tasks, refit)

    def _check(self, tasks: Sequence[Task], refit: Refit) -> None:
        """Refit one or two tasks from each folder that is new to this run."""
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

    def _adopt(self, tasks: Sequence[Task], refit: Refit) -> None:
        """Copy format 1's fits under today's keys."""
        missing: dict[str, list[Task]] = defaultdict(list)
        for task in tasks:
            if self._path(task) and not self.holds(task):
                missing[task.job].append(task)
        for job, wanted in missing.items():
            for outcome in self._format_1.fits(wanted, self._jobs[job].source, refit):
                self._write(outcome)
                self._verified.add(self._folder(job))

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
        """Renamed, so that no later run mixes its fits with new ones."""
        self._outdated.add(folder)
        self._troubles.append(Remark.NOT_REPRODUCED(model_name(self._jobs[job].model)))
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
        self._made.add(outcome.task)
        if outcome.task.job in self._keys.jobs:
            self._write(outcome)

    def _write(self, outcome: Outcome) -> None:
        """A full disk costs the saving of a fit, never the run."""
        reason = "their rows cannot be fingerprinted"
        if path := self._path(outcome.task):
            details = {"fit_version": FIT_VERSION, "versions": self._keys.jobs[outcome.task.job].versions}
            try:
                write_fit(path, outcome, details)
                return
            except (InputError, OSError) as error:
                reason = getattr(error.__cause__ or error, "strerror", None) or "the folder cannot be written to"
        self._troubles.append(Remark.NOT_SAVED(reason))

    def _folder(self, job: str) -> Path:
        return self._root / f"v{FORMAT}-{self._keys.jobs[job].digest}"

    def _path(self, task: Task) -> Path | None:
        rows = self._keys.of_rows(task)
        return self._folder(task.job) / f"{stem_of(task.sample)}-{rows}.npz" if rows else None

    def _saved(self, task: Task) -> Path | None:
        path = self._path(task)
        return path if path and path.is_file() and path.parent not in self._outdated else None

    def _reasons_unused(self, damaged: set[Path]) -> Iterator[Note]:
        """A reason for each saved fit that stands where this run had to make one. Others are no concern of this run."""
        if not self._made:
            return
        folders = {job: self._folder(job) for job in self._keys.jobs}
        for folder in sorted(set(self._root.glob("v*-*/")) - self._outdated):
            files = sorted(set(folder.glob("fit_*.npz")) - damaged - self._format_1.adopted)
            is_ours = folder in folders.values()
            made = [task for task in self._made if not is_ours or folders.get(task.job) == folder]
            stems, written = {stem_of(task.sample) for task in made}, set(map(self._path, made))
            displaced = [file for file in files if file.stem.partition("-")[0] in stems and file not in written]
            if is_ours:
                yield from [Unused.OTHER_ROWS()] * len(displaced)
            elif displaced:
                yield from [self._why_foreign(displaced[0])] * len(files)

    def _why_foreign(self, file: Path) -> Note:
        if file.parent in self._format_1.folders:
            return Unused.FORMAT_1()
        header = read_header(file)
        if header.get("fit_version", FIT_VERSION) != FIT_VERSION:
            return Unused.OTHER_FITTING()
        for name, version in header.get("versions", {}).items():
            if version != current_version(name):
                return Unused.OTHER_LIBRARY(name.replace("sklearn", "scikit-learn"), version)
        return Unused.OTHER_MODEL()


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:  # Another run has just set its folder aside.
        return 0.0


def _without_a_key(job: Job, error: Unfingerprintable) -> Note:
    """The job is refused where the user can simply take the unreadable part out of the model."""
    if isinstance(error, Unreadable):
        raise InputError(
            f"{model_name(job.model)} cannot be checkpointed, because it cannot be fingerprinted: {error}. Saved fits "
            "could then be mistaken for another model's. Remove that part, or run without a checkpoint."
        ) from error
    return Remark.NOT_CHECKPOINTED(model_name(job.model), str(error))
