"""One fit as one file: a NumPy archive of its predictions and a JSON header, without pickle."""

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from whyerr._core.files import write_atomically
from whyerr._engine.tasks import Fit, Key, Outcome, Task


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
        return Outcome(task, Fit(predictions, float(header["seconds"])), tuple(map(str, header["remarks"])))
    except Exception:  # Damage can surface as nearly any error of the zip, JSON or array readers.
        return None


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
