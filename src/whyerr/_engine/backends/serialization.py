"""Packing the runner for other processes, with the user's own classes and functions inside."""

import io
import pickle
import sys
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from whyerr._engine.origins import is_users


class Unsendable(Exception):
    """The model or its data cannot reach another process."""


class _ByValue(cloudpickle.Pickler):
    """Sends the user's code itself: a worker may be unable to import it, or may hold an older version."""

    registered: list[ModuleType]

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, type | FunctionType) and is_users(thing.__module__):
            module = sys.modules.get(thing.__module__)
            if (
                module is not None
                and str(vars(module).get("__file__") or ".py").endswith(".py")
                and module.__name__ in sys.modules
                and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
            ):
                cloudpickle.register_pickle_by_value(module)
                self.registered.append(module)
        return super().reducer_override(thing)


def pack(thing: Any, *, share_above: float = float("inf")) -> tuple[bytes, list[memoryview]]:
    """A pickle, and apart from it the memory of each array larger than `share_above` bytes, uncopied."""
    try:
        return _pack(thing, _ByValue, share_above)
    except Exception:
        # A module that holds a lock, say, can still be imported by name.
        try:
            return _pack(thing, cloudpickle.Pickler, share_above)
        except Exception as error:
            raise Unsendable(f"{type(error).__name__}: {error}") from error


def _pack(thing: Any, kind: type, share_above: float) -> tuple[bytes, list[memoryview]]:
    shared: list[memoryview] = []

    def keep_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes <= share_above:
            return True
        shared.append(buffer.raw())
        return False

    stream = io.BytesIO()
    pickler = kind(stream, protocol=5, buffer_callback=keep_inside)
    pickler.registered = []
    try:
        pickler.dump(thing)
    finally:
        for module in pickler.registered:
            cloudpickle.unregister_pickle_by_value(module)
    return stream.getvalue(), shared
