"""Finished fits on disk: a folder for each job's key, and in it a file for each sample's."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError
from whyerr._core.files import StrPath, check_writable
from whyerr._core.wording import count
from whyerr._engine.checkpoint import keys
from whyerr._engine.checkpoint.files import read_fit, read_header, stem_of, write_fit
from whyerr._engine.checkpoint.fingerprint import Fingerprinter, Unfingerprintable
from whyerr._engine.checkpoint.legacy.folders import LegacyFolders, was_refused
from whyerr._engine.checkpoint.reproduction import Refit, not_reproduced
from whyerr._engine.estimators.models import model_name
from whyerr._engine.fit.runner import Runner
from whyerr._engine.tasks import Job, Outcome, Task

FORMAT = 2
MANY_FITS = 8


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
        tables, rows = Fingerprinter(), {}
        for name, job in runner.jobs.items():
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
