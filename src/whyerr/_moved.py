"""Lets fitted models that earlier versions saved open. A pickle names the module in which each class then stood."""

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Only what can be inside a fitted model. When such a class moves again, mend its entry or add one.
MOVED = {
    "whyerr._core.losses.quantile": "whyerr._core.losses.signed",
    "whyerr._libraries.adapters.keras.bridges": "whyerr._libraries.adapters.keras",
    "whyerr._math.penalties.dense": "whyerr._learners.penalties.dense",
    "whyerr._math.penalties.line": "whyerr._learners.penalties.line",
    "whyerr._math.penalties.markov": "whyerr._learners.penalties.line",
    "whyerr._math.penalties.symbol": "whyerr._learners.penalties.symbol",
    "whyerr._math.penalties.tuning": "whyerr._learners.penalties.dense",
    "whyerr._math.polynomials": "whyerr.lab._polynomial",
    "whyerr._models.adapters": "whyerr._changes.corrected",
    "whyerr._models.builtin": "whyerr._learners.builtin",
    "whyerr._models.features": "whyerr._learners.features",
    "whyerr._models.penalty": "whyerr._learners.penalties",
    "whyerr._models.penalty_kernel": "whyerr._learners.penalties",
    "whyerr._models.polynomial": "whyerr.lab._polynomial",
    "whyerr._models.smooth": "whyerr._learners.builtin",
    "whyerr._models.text": "whyerr._data.media",
    "whyerr._models.tuning.decisions": "whyerr._changes.changes",
    "whyerr._models.tuning.feature_changes": "whyerr._changes.feature_changes",
}


class _FormerModules:
    """Imports a former module as one that looks its names up in the present one, and a former package as empty."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_package = name.startswith("whyerr.") and any(former.startswith(f"{name}.") for former in MOVED)
        loader: Any = self
        return ModuleSpec(name, loader, is_package=is_package) if is_package or name in MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in MOVED:
            vars(module)["__getattr__"] = partial(getattr, import_module(MOVED[module.__name__]))


def install() -> None:
    """As the last finder, so that it is asked only for what is not on disk."""
    sys.meta_path.append(_FormerModules())
