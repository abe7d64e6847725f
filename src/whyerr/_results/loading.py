"""Reading a saved result back, without pickle."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

from whyerr._core.errors import InputError
from whyerr._core.files import StrPath
from whyerr._results.base import FORMAT
from whyerr._results.codec import decode

KINDS = {
    "capacity": "Capacity",
    "certificate": "Certificate",
    "comparison": "Comparison",
    "decomposition": "Decomposition",
    "diagnosis": "Diagnosis",
    "excess_risk": "ExcessRisk",
    "extrapolation": "Extrapolation",
    "lab_excess_risk": "LabExcessRisk",
    "remedies": "Remedies",
    "selection": "Selection",
    "shift": "Shift",
    "sweep": "Sweep",
}


def load(path: StrPath) -> Any:
    """Read a result that `to_json` or `--json` saved. No code in the file is run.

    Returns
    -------
    Result
        A result of the kind that was saved.

    Examples
    --------
    >>> import whyerr
    >>> result = whyerr.winners_curse([[0, 1], [1, 1], [0, 0]] * 20)
    >>> text = result.to_json("selection.json")
    >>> whyerr.load("selection.json") == result
    True
    """
    name = repr(str(path))
    try:
        data = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is damaged, or is not JSON ({error}). Save the result again.") from error
    if not isinstance(data, dict) or type(data.get("format")) is not int or not isinstance(data.get("kind"), str):
        raise InputError(f"{name} is not a whyerr result: it has no format and kind. Give a file saved by to_json.")
    if data["format"] > FORMAT:
        raise InputError(f"{name} has format {data['format']}, but this whyerr reads up to {FORMAT}. Upgrade whyerr.")
    kind = data["kind"]
    if data["format"] < 1:
        raise InputError(f"{name} is damaged: there is no format {data['format']}. Save the result again.")
    if kind not in KINDS:
        raise InputError(f"{name} holds a result of the unknown kind {kind!r}. Upgrade whyerr, or save it again.")
    try:
        return decode(data, getattr(import_module(f"whyerr._results.{kind}"), KINDS[kind]), kind)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{name} is damaged: {error}. Save the result again.") from error
