"""Finished fits on disk: one file for each, in a folder named by its job's fingerprint."""

import hashlib
import io
import json
from pathlib import Path

import numpy as np

from whyerr._core.errors import InputError
from whyerr._core.files import StrPath, check_writable, write_atomically
from whyerr._engine.checkpoint.fingerprint import Fingerprinter, Unfingerprintable
from whyerr._engine.estimators.cloning import unfitted
from whyerr._engine.estimators.models import is_factory, model_name
from whyerr._engine.fit.runner import Runner
from whyerr._engine.tasks import Fit, Job, Outcome, Task

FORMAT = 1


class Checkpoint:
    """Runs may share a folder: a file appears in one step, and two writers of one name write the same fit."""

    def __init__(self, folder: StrPath, runner: Runner) -> None:
        self.trouble: str | None = None
        try:
            root = Path(folder).expanduser().absolute()
            root.mkdir(parents=True, exist_ok=True)
        except (OSError, TypeError) as error:
            reason = "it is a file" if isinstance(error, FileExistsError) else getattr(error, "strerror", error)
            raise InputError(f"Cannot keep a checkpoint in {str(folder)!r}: {reason}. Give a folder.") from error
        check_writable(root / "checkpoint")
        fingerprinter = Fingerprinter()
        self._folders = {
            name: root / f"v{FORMAT}-{_fingerprint(job, runner, fingerprinter)}" for name, job in runner.jobs.items()
        }

    def holds(self, task: Task) -> bool:
        return task.job in self._folders and self._path(task).is_file()

    def load(self, task: Task) -> Outcome | None:
        """The saved fit, or `None` if its file is torn, damaged or not what its name says."""
        try:
            with self._path(task).open("rb") as file, np.load(file, allow_pickle=False) as archive:
                header, predictions = json.loads(archive["header"].tobytes()), archive["predictions"]
            if header["identity"] != self._identity(task) or header["sha256"] != _checksum(predictions):
                return None
            return Outcome(task, Fit(predictions, float(header["seconds"])), tuple(map(str, header["remarks"])))
        except Exception:  # Damage can surface as nearly any error of the zip, JSON or array readers.
            return None

    def save(self, outcome: Outcome) -> None:
        """A full disk costs the saving of a fit, never the run."""
        assert outcome.fit is not None
        header = {
            "identity": self._identity(outcome.task),
            "sha256": _checksum(outcome.fit.predictions),
            "seconds": outcome.fit.seconds,
            "remarks": outcome.remarks,
        }
        content = io.BytesIO()
        np.savez(
            content, header=np.frombuffer(json.dumps(header).encode(), np.uint8), predictions=outcome.fit.predictions
        )
        path = self._path(outcome.task)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content.getvalue())
        except (InputError, OSError) as error:
            reason = getattr(error.__cause__ or error, "strerror", None) or "the folder cannot be written to"
            self.trouble = f"Some fits could not be saved to the checkpoint ({reason}), so a new run would repeat them."

    def _identity(self, task: Task) -> dict[str, object]:
        return {"format": FORMAT, "job": self._folders[task.job].name, "sample": [int(each) for each in task.sample]}

    def _path(self, task: Task) -> Path:
        name = "_".join(["fit", *(str(int(each)) for each in task.sample)])
        if len(name) > 100:
            name = f"fit_{hashlib.sha256(name.encode()).hexdigest()[:32]}"
        return self._folders[task.job] / f"{name}.npz"


def _fingerprint(job: Job, runner: Runner, fingerprinter: Fingerprinter) -> str:
    model = job.model if is_factory(job.model) else unfitted(job.model)
    asked = (job.output, job.classes, job.reseed, job.extract, job.stages, job.shortcuts)
    try:
        return fingerprinter.digest((model, job.source, asked, runner.seed, runner.config))[:32]
    except Unfingerprintable as error:
        raise InputError(
            f"{model_name(job.model)} cannot be checkpointed, because it cannot be fingerprinted: {error}. Saved fits "
            "could then be mistaken for another model's. Remove that part, or run without a checkpoint."
        ) from error


def _checksum(predictions: np.ndarray) -> str:
    layout = f"{predictions.dtype.str}{predictions.shape}".encode()
    return hashlib.sha256(layout + predictions.tobytes()).hexdigest()
