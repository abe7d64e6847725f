"""The runner as bytes for other processes, with the user's code as it is in memory now.

A worker may be unable to import that code, or may hold an older version, so none of it travels by name.
"""

import functools
import io
import os
import pickle
import re
import sys
import threading
import uuid
from collections import deque
from collections.abc import Sequence
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from whyerr._core.wording import failure_text
from whyerr._engine.fit.runner import Runner
from whyerr._engine.tasks import Job, Outcome, Task
from whyerr._engine.user_code import Origins, globals_read, is_compiled, modules_imported, namespace

_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
_CACHED = type(functools.cache(int))
_IMPORT_TOKEN = uuid.uuid4().hex
# The threads of a Dask worker share `sys.modules`.
_TURN = threading.Lock()


class Unsendable(Exception):
    """The model or its data cannot reach another process."""


class Payload:
    """A runner in a worker, with copies of the user's modules that stand in for the worker's own while it runs."""

    _runner: Runner

    def __init__(self) -> None:
        self.n_parts = 0
        self._modules: dict[str, ModuleType] = {}
        self._stream, self._arrays = io.BytesIO(), deque[memoryview]()
        self._unpickler = pickle.Unpickler(self._stream, buffers=iter(self._arrays.popleft, None))

    def read(self, body: bytes | memoryview, *arrays: memoryview) -> None:
        """The `Packer`'s next part."""
        self._arrays += arrays
        self._stream.write(body)
        self._stream.seek(0)
        with _TURN:
            sender, self._runner, jobs = self._unpickler.load()
            self._runner.jobs |= jobs
            for modules in iter(self._unpickler.load, None):
                # A worker that is a thread of the sender already has the originals.
                self._modules |= {} if sender == _process() else modules
        self._stream.truncate(self._stream.seek(0))
        self.n_parts += 1

    def run(self, batch: Sequence[Task]) -> list[Outcome]:
        with _TURN:
            before = {name: sys.modules[name] for name in self._modules if name in sys.modules}
            sys.modules.update(self._modules)
            try:
                return self._runner.run(batch)
            finally:
                for name in self._modules.keys() - before.keys():
                    sys.modules.pop(name, None)
                sys.modules.update(before)


class Packer:
    """Pickles a runner in parts. A later part holds the jobs added since, and only refers to tables already sent."""

    def __init__(self, runner: Runner, *, share_above: float = float("inf")) -> None:
        self._runner, self._sent = runner, dict[str, Job]()
        self._stream = io.BytesIO()
        self._shared = shared = list[memoryview]()

        def keep_inside(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes <= share_above:
                return True
            shared.append(buffer.raw())
            return False

        self._pickler = _ByValue(self._stream, protocol=5, buffer_callback=keep_inside)

    @property
    def unsent(self) -> dict[str, Job]:
        return {name: job for name, job in self._runner.jobs.items() if self._sent.get(name) is not job}

    def next_part(self) -> list[memoryview]:
        """Pickles, and after them the memory of each array larger than `share_above` bytes, uncopied."""
        pickler, jobs = self._pickler, self.unsent
        try:
            pickler.dump((_process(), self._runner, jobs))
            # Each module can bring more, through the imports in its functions.
            while pickler.unsent:
                modules, pickler.unsent = pickler.unsent, {}
                pickler.dump(modules)
            pickler.dump(None)
        except Exception as error:
            raise Unsendable(failure_text(error)) from error
        finally:
            while pickler.registered:
                cloudpickle.unregister_pickle_by_value(pickler.registered.pop())
        part = [memoryview(self._stream.getvalue()), *self._shared]
        self._stream.truncate(self._stream.seek(0))
        self._shared.clear()
        self._sent |= jobs
        return part


def _process() -> tuple[str, int]:
    return _IMPORT_TOKEN, os.getpid()


class _DeferredCall:
    """Unpickles as the result of a call."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


class _ByValue(cloudpickle.Pickler):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.registered: list[ModuleType] = []
        self.unsent: dict[str, ModuleType] = {}
        self._origins = Origins()
        self._shells: dict[int, _DeferredCall] = {}
        self._modules: set[ModuleType] = set()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, ModuleType):
            return self._module(thing) if self._travels(thing.__name__) else NotImplemented
        if isinstance(thing, type | FunctionType):
            return self._definition(thing)
        if isinstance(thing, np.ufunc) and (home := _compiled_home(thing)):
            return getattr, (home, thing.__name__)
        if type(thing) in _LOCKS and self._is_global(thing):
            return _new_lock, (type(thing).__name__,)
        # A wrapper or a compiled function names its own module; its type belongs to the tool that made it.
        owner = getattr(thing, "__module__", None) or type(thing).__module__
        if type(thing) in self.dispatch_table or not self._travels(owner):
            return NotImplemented
        if type(thing) is _CACHED:
            state = {name: value for name, value in vars(thing).items() if name != "cache_parameters"}
            return _cached, (thing.__wrapped__, thing.cache_parameters()), state
        reduced = thing.__reduce_ex__(5)
        if isinstance(reduced, str):
            raise pickle.PicklingError(f"{reduced} can be sent only by name, and a worker's copy might differ")
        return reduced

    def _travels(self, module_name: Any) -> bool:
        return self._origins.is_users(module_name) and not is_compiled(sys.modules.get(module_name))

    def _is_global(self, lock: Any) -> bool:
        """A module's lock guards that module, so the module's copy gets its own."""
        modules = [module for name, module in list(sys.modules.items()) if self._travels(name)]
        return any(value is lock for module in modules for value in getattr(module, "__dict__", {}).values())

    def _module(self, module: ModuleType) -> Any:
        self._note(module)
        return _same, (self._shell(vars(module)),), namespace(module), None, None, _fill

    def _note(self, module: ModuleType) -> None:
        if module not in self._modules and sys.modules.get(module.__name__) is module:
            self._modules.add(module)
            self.unsent[module.__name__] = module

    def _shell(self, names: dict[str, Any]) -> _DeferredCall:
        """The empty copy of a module, which its functions share as their globals."""
        labels = {name: names[name] for name in ("__name__", "__package__", "__file__") if name in names}
        return self._shells.setdefault(id(names), _DeferredCall(_new_module, labels))

    def _definition(self, thing: Any) -> Any:
        home = sys.modules.get(thing.__module__) if self._travels(thing.__module__) else None
        if home and home.__name__ in sys.modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(home)
            self.registered.append(home)
        reduced = super().reducer_override(thing)
        is_class = isinstance(thing, type)
        if reduced is NotImplemented or not self._travels(
            thing.__module__ if is_class else thing.__globals__.get("__name__")
        ):
            return reduced
        build, arguments, *rest = reduced
        if is_class:
            # Given its tracking id, cloudpickle would patch a class that the process already holds, not build one.
            arguments = [None if type(one) is str and re.fullmatch("[0-9a-f]{32}", one) else one for one in arguments]
        else:
            globals_read(thing)
            for module in modules_imported(thing, self._origins):
                self._note(module)
            arguments = [
                _DeferredCall(vars, self._shell(thing.__globals__)) if type(one) is dict else one for one in arguments
            ]
        return build, tuple(arguments), *rest


def _compiled_home(function: np.ufunc) -> ModuleType | None:
    """SciPy's functions do not name their module, so pickle may settle on a script of the user's that imports them."""
    compiled = filter(is_compiled, list(sys.modules.values()))
    return next((module for module in compiled if vars(module).get(function.__name__) is function), None)


def _new_module(labels: dict[str, Any]) -> ModuleType:
    module = ModuleType("")
    _fill(module, labels)
    return module


def _fill(module: ModuleType, names: dict[str, Any]) -> None:
    vars(module).update(names)


def _same(thing: Any) -> Any:
    return thing


def _new_lock(name: str) -> Any:
    return next(build() for kind, build in _LOCKS.items() if kind.__name__ == name)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
