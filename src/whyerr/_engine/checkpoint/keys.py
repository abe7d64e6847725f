"""What determines a fit: its job's key covers the model and what is asked of it, and its own the rows and the seed."""

import dataclasses
import platform
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from whyerr._engine.checkpoint.fingerprint import Fingerprinter, Unfingerprintable, version_of
from whyerr._engine.data import Dataset
from whyerr._engine.fit.cloning import seed_for, unfitted
from whyerr._engine.fit.metadata import takes_time
from whyerr._engine.fit.models import check_model, is_factory
from whyerr._engine.fit.outputs import form_for
from whyerr._engine.fit.runner import Runner
from whyerr._engine.tasks import Job, Key, Source, Task

# Raise it when the same model, rows and seed give other predictions or remarks: every saved fit is then made again.
# For a change in one of whyerr's own estimators, raise that class's `fit_version` instead (it is 1 where absent).
FIT_VERSION = 1
ALWAYS_COVERED = ("python", "numpy", "scipy", "sklearn")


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
