"""Finds a task's fit among format 1's folders, which are only ever read."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whyerr._engine.checkpoint import keys
from whyerr._engine.checkpoint.fingerprint import Unfingerprintable
from whyerr._engine.checkpoint.legacy.fingerprint import VERSION, Digested, LegacyFingerprinter, Unverifiable
from whyerr._engine.checkpoint.legacy.sources import LegacySource, legacy_extract, legacy_models, legacy_sources
from whyerr._engine.fit.cautions import outer_booster
from whyerr._engine.fit.cloning import weights_in
from whyerr._engine.fit.models import check_model, is_factory
from whyerr._engine.fit.runner import Runner
from whyerr._engine.tasks import Job, Source, Task

# Format 1 put a digest of whyerr's source in every key. This is the release's.
_SOURCE = "b5e50850e62ff6704548b13c5dcb5cc04e58965fcdd6ef590e1674fa18aafdc1"
_RANKED_BY_PROBABILITIES = (
    "which saved this model's probabilities. Rows are now ranked by its decision_function, as in scikit-learn, and the "
    "two can differ"
)


class _Match(NamedTuple):
    folder: Path
    source: LegacySource
    installed_at: float


def _how_fitted_otherwise(job: Job) -> str | None:
    model = check_model(job.model)
    if keys.target_form(job):
        return "which handed this model its target in another form"
    if job.classes is not None and outer_booster(model) is not None:
        return "which chose this model's validation rows without regard to their classes"
    if not is_factory(job.model) and weights_in(model):
        return "which let this network start each fit from the same weights"
    return None


class LegacyFolders:
    """A fit serves if its folder's key can be rebuilt, that key covered all its code, and its rows are today's."""

    def __init__(self, root: Path, runner: Runner) -> None:
        self._runner = runner
        self._folders = {folder.name: folder for folder in root.glob("v1-*")}
        self._source_reader = LegacyFingerprinter()
        self._sources: dict[tuple[int, ...], list[tuple[Digested, LegacySource]]] = {}
        self._found: dict[Task, Path | None] = {}
        self._uncovered: set[str] = set()
        self._outdated: dict[Path, str] = {}
        # All keys are made before any fit, which could change the values that the model's code reads.
        serves = self._folders and keys.FIT_VERSION == 1
        self._matches = {name: self._serving(job) if serves else [] for name, job in runner.jobs.items()}

    def find(self, task: Task) -> Path | None:
        if task not in self._found:
            paths = (
                (match.folder / f"{'_'.join(map(str, task.sample))}.npz", match) for match in self._matches[task.job]
            )
            self._found[task] = next((path for path, match in paths if self._serves(path, match, task)), None)
        return self._found[task]

    def matches(self, jobs: Iterable[str]) -> dict[Path, str]:
        """The folders of these jobs."""
        return {match.folder: job for job in jobs for match in self._matches[job]}

    def why_unmatched(self, folder: Path) -> str:
        if folder in self._outdated:
            return f"made by whyerr {VERSION}, {self._outdated[folder]}"
        if keys.FIT_VERSION != 1:
            return f"made by whyerr {VERSION}, which fitted models differently"
        other = "another model, table, plan, seed or library version"
        if self._uncovered:
            uncovered = " or ".join(sorted(self._uncovered))
            return f"made by whyerr {VERSION}, whose keys do not cover {uncovered}, or else for {other}"
        return f"made by whyerr {VERSION} for {other}"

    def _serving(self, job: Job) -> list[_Match]:
        """The folders of the same call whose fits no longer serve are noted, with the reason."""
        matches = self._match(job)
        if job.output == "score":
            for match in self._match(replace(job, output="proba")):
                self._outdated[match.folder] = _RANKED_BY_PROBABILITIES
        if reason := _how_fitted_otherwise(job):
            self._outdated |= {match.folder: reason for match in matches}
            return []
        return matches

    def _match(self, job: Job) -> list[_Match]:
        reader = LegacyFingerprinter()
        try:
            models = [reader.digested(model) for model in legacy_models(keys.template_of(job))]
            request = reader.digested(_request(job))
            sources = self._digested_sources(job.source)
        except Unverifiable as error:
            self._uncovered.add(str(error))
            return []
        except Unfingerprintable:
            return []
        python, *libraries = map(keys.current_version, ("python", "numpy", "scipy", "sklearn"))
        installed_at, matches = max(reader.installed_at, self._source_reader.installed_at), []
        for model, (digested, source) in product(models, sources):
            content = (model, digested, request, self._runner.seed, self._runner.config), (python, _SOURCE, libraries)
            name = f"v1-{hashlib.sha256(reader.digested(content).digest).hexdigest()[:32]}"
            if name in self._folders:
                matches.append(_Match(self._folders[name], source, installed_at))
        return matches

    def _digested_sources(self, source: Source) -> list[tuple[Digested, LegacySource]]:
        # Each job has a source of its own, but most of them hold the same table and plan.
        held = tuple(map(id, getattr(source, "__dict__", {}).values()))
        if held not in self._sources:
            guesses = legacy_sources(source, self._runner.seed)
            self._sources[held] = [(self._source_reader.digested(guess.hashed), guess) for guess in guesses]
        return self._sources[held]

    def _serves(self, path: Path, match: _Match, task: Task) -> bool:
        try:
            if path.stat().st_mtime < match.installed_at:
                return False
            then = match.source.rows(tuple(map(int, task.sample)))
        except (OSError, IndexError, ValueError):
            return False
        split = keys.with_row_numbers(self._runner.jobs[task.job].source).split(task.sample)
        now = (split.X, *(split.X_test if isinstance(split.X_test, tuple) else [split.X_test]))
        return len(then) == len(now) and all(map(np.array_equal, then, now))


def was_refused(job: Job) -> bool:
    """Whether format 1 too would have found the model or its table unreadable."""
    try:
        LegacyFingerprinter().digested((keys.template_of(job), _request(job), keys.dataset_of(job.source)))
    except (Unfingerprintable, Unverifiable) as error:
        return isinstance(error, Unfingerprintable)
    return False


def _request(job: Job) -> tuple[Any, ...]:
    return job.output, job.classes, job.reseed, legacy_extract(job.extract), job.stages, job.shortcuts
