"""A digest of any object by its content: the same in every process, and different if a fit could differ."""

import copyreg
import functools
import hashlib
import io
import logging
import sys
import threading
import types
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, stats

from whyerr._data.rows import library_of
from whyerr._engine.user_code import (
    Origins,
    Untraceable,
    code_files,
    globals_read,
    import_statements,
    is_compiled,
    modules_imported,
    namespace,
    top_package,
)
from whyerr._libraries.adapter import as_array

_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis), type(NotImplemented))
_CHUNK_BYTES = 2**23
_HANDLES = (type(threading.Lock()), type(threading.RLock()), io.IOBase)
# Python, pickle and scikit-learn put these on a class by themselves, some only after it has been used.
_BOOKKEEPING = {"__module__", "__doc__", "__slotnames__", "__annotations__", "__firstlineno__", "_abc_impl"}
_BOOKKEEPING |= {"__static_attributes__", "__dataclass_fields__", "__dataclass_params__", "__abstractmethods__"}
_BOOKKEEPING |= {"__orig_bases__", "__parameters__", "__annotate_func__", "__annotations_cache__"}
_MODULE_LABELS = {"__file__", "__path__", "__doc__", "__annotations__"}


class Unfingerprintable(Exception):
    """Part of the object cannot be read, so a change in it would go unseen."""


class Unreadable(Unfingerprintable):
    """The object itself holds that part, and does not merely reach it through a module."""


class Fingerprinter:
    """Data counts by its values, the user's code by what it says and can reach, and libraries by version or files.

    whyerr's own classes count by bare name and `fit_version`, so that moving or editing them keeps saved fits.
    Unlike a pickle, a digest does not depend on memory layout, on the order of sets, or on which equal objects are
    the same object. `versions` lists the versioned libraries that were met.
    """

    def __init__(self) -> None:
        self.versions: dict[str, str] = {}
        self._origins = Origins()
        self._files: dict[str, bytes] = {}
        self._modules: list[types.ModuleType] = []
        self._in_module = False
        self._known: dict[int, tuple[Any, bytes]] = {}
        self._known_in_cycle: dict[int, tuple[Any, bytes]] = {}
        self._open: dict[int, int] = {}
        self._back_references = 0

    def content_digest(self, thing: Any) -> str:
        # A digest that points back at an enclosing object leaves it out, so it holds only within this call.
        self._known_in_cycle.clear()
        self._in_module = False
        try:
            digest = self._of(thing)
            # Modules refer to each other freely, so they are read one after another, as the list grows.
            self._in_module = True
            modules = [self._of(self._module_content(module)) for module in self._modules]
        except RecursionError as error:
            raise Unfingerprintable("it is nested too deeply") from error
        except Untraceable as error:
            raise Unfingerprintable(str(error)) from error
        return hashlib.sha256(b"".join([digest, *sorted(modules)])).hexdigest()

    def _of(self, thing: Any) -> bytes:
        if type(thing) in _ATOMS:
            text = ascii(thing).encode()
            return b"%d:%b" % (len(text), text)
        if id(thing) in self._known:
            return self._known[id(thing)][1]
        if id(thing) in self._known_in_cycle:
            self._back_references += 1
            return self._known_in_cycle[id(thing)][1]
        if id(thing) in self._open:
            self._back_references += 1
            return b"^%d;" % (len(self._open) - self._open[id(thing)])
        self._open[id(thing)] = len(self._open)
        before = self._back_references
        try:
            hasher = hashlib.sha256(type(thing).__qualname__.encode())
            for piece in self._pieces(thing):
                hasher.update(piece)
        finally:
            del self._open[id(thing)]
        digest = b"#" + hasher.digest()
        if before == self._back_references:
            self._known[id(thing)] = (thing, digest)
        elif isinstance(thing, type | types.FunctionType):
            self._known_in_cycle[id(thing)] = (thing, digest)
        return digest

    def _pieces(self, thing: Any) -> Iterable[Any]:
        if type(thing) in (list, tuple):
            if set(map(type, thing)) <= set(_ATOMS):
                return [ascii(thing).encode()]
            return map(self._of, thing)
        if type(thing) in (set, frozenset):
            return sorted(map(self._of, thing))
        if type(thing) in (dict, types.MappingProxyType):
            return (self._of(part) for item in thing.items() for part in item)
        if type(thing) in (np.ndarray, np.memmap):
            return self._array_pieces(thing)
        if library_of(thing) in ("pandas", "polars") and type(thing).__name__ in ("DataFrame", "Series"):
            return self._frame_pieces(thing)
        return [self._of(self._content(thing))]

    def _array_pieces(self, array: np.ndarray) -> Iterable[Any]:
        yield self._of((_name_of(array.dtype), array.shape))
        rows = np.atleast_1d(array)
        step = max(1, _CHUNK_BYTES // max(1, rows[:1].nbytes))
        for start in range(0, len(rows), step):
            chunk = rows[start : start + step]
            if array.dtype.hasobject:
                yield from self._pieces(chunk.ravel().tolist())
            elif array.dtype.names:
                # The padding between fields holds whatever was in memory.
                yield from (piece for name in array.dtype.names for piece in self._array_pieces(chunk[name]))
            else:
                yield chunk.tobytes()

    def _frame_pieces(self, frame: Any) -> Iterable[Any]:
        yield library_of(frame).encode()
        if library_of(frame) == "pandas":
            yield from self._array_pieces(frame.index.to_numpy())
        for description, values in _columns_of(frame):
            yield self._of(description)
            yield from self._array_pieces(values)

    def _content(self, thing: Any) -> Any:
        """Simpler objects that stand for this one."""
        if sparse.issparse(thing):
            table = thing.tocsr()
            return thing.format, table.shape, table.data, table.indices, table.indptr
        if library_of(thing) == "torch" and hasattr(type(thing), "detach"):
            # Its pickle holds an address.
            return as_array(thing), thing.requires_grad
        if isinstance(thing, stats.rv_continuous | stats.rv_discrete):
            # It carries the state of NumPy's global generator, which a search never draws from.
            return type(thing), {name: value for name, value in thing.__getstate__().items() if name != "_random_state"}
        if isinstance(thing, types.CodeType):
            arguments = (thing.co_argcount, thing.co_posonlyargcount, thing.co_kwonlyargcount, thing.co_varnames)
            return thing.co_code, thing.co_exceptiontable, thing.co_consts, thing.co_names, thing.co_freevars, arguments
        if isinstance(thing, types.ModuleType):
            return self._module(thing)
        if isinstance(thing, type):
            return self._class(thing)
        if isinstance(thing, types.FunctionType):
            return self._function(thing)
        if isinstance(thing, types.MethodType):
            return thing.__func__, thing.__self__
        if isinstance(thing, property):
            return thing.fget, thing.fset
        if isinstance(thing, staticmethod | classmethod):
            return thing.__func__
        if isinstance(thing, logging.Logger) or thing is sys.stdout or thing is sys.stderr:
            return None
        if type(thing).__name__ == "cached_property":
            return thing.func
        return self._instance(thing)

    def _module(self, module: types.ModuleType) -> Any:
        if not self._origins.is_users(module.__name__):
            return self._library(module.__name__)
        if module not in self._modules:
            self._modules.append(module)
        return module.__name__, [each for each in self._modules if each.__name__ == module.__name__].index(module)

    def _module_content(self, module: types.ModuleType) -> Any:
        if is_compiled(module):
            return self._module(module), hashlib.sha256(Path(str(module.__file__)).read_bytes()).digest()
        values = {}
        for name, value in sorted(namespace(module).items()):
            # A package gains a name whenever a part of it is imported, which reading it can itself cause.
            if isinstance(value, types.ModuleType) and value.__name__ == f"{module.__name__}.{name}":
                self._module(value)
            elif name not in _MODULE_LABELS:
                values[name] = value
        return self._module(module), values

    def _class(self, kind: type) -> Any:
        if _is_whyerrs(kind):
            version = _fit_version(kind)
            return kind.__qualname__, version if isinstance(version, int) else None
        if not (self._origins.is_users(kind.__module__) or self._is_generated(kind)):
            return kind.__qualname__, self._library(kind.__module__)
        return kind.__qualname__, type(kind), kind.__bases__, _class_members(kind), _if_compiled(kind.__module__)

    def _is_generated(self, kind: type) -> bool:
        """A class that was built by a call names the module that did the building, whoever wrote its methods."""
        methods = (each for each in vars(kind).values() if isinstance(each, types.FunctionType))
        homes = (method.__globals__.get("__name__") for method in methods)
        return kind.__module__ in ("abc", "types", "builtins") and any(map(self._origins.is_users, homes))

    def _function(self, function: types.FunctionType) -> Any:
        home, code = function.__globals__.get("__name__"), function.__code__
        held = [function.__defaults__, function.__kwdefaults__, _closure_of(function), vars(function)]
        if self._origins.is_users(home):
            libraries = [name for name, _ in import_statements(function) if not self._origins.is_users(name)]
            imported = [*map(self._library, libraries), *modules_imported(function, self._origins)]
            return code, held, globals_read(function), imported
        # A library's decorator or factory may hold the user's values and functions.
        inner = "<locals>" in function.__qualname__ or self._origins.is_users(function.__module__)
        if top_package(home) == "whyerr":
            return function.__qualname__, held if inner else None
        return function.__qualname__, self._library(str(home)), (code, held) if inner else function.__module__

    def _instance(self, thing: Any) -> Any:
        if self._in_module and isinstance(thing, _HANDLES):
            return None
        if library_of(thing) == "numba" and hasattr(thing, "py_func"):
            # Its pickle holds a random identifier.
            return type(thing), thing.py_func, getattr(thing, "targetoptions", None)
        if _is_whyerrs(type(thing)) and isinstance(thing, tuple):
            return tuple(thing)
        try:
            reduced = _reduced(thing)
        except Exception as error:
            kind = Unfingerprintable if self._in_module else Unreadable
            raise kind(f"it holds a {type(thing).__name__}, whose content cannot be read") from error
        if not isinstance(reduced, str):
            return (reduced, _fit_version(thing)) if _is_whyerrs(type(thing)) else reduced
        # Pickle would save only its name.
        home = getattr(thing, "__module__", None) or type(thing).__module__
        if not self._origins.is_users(home):
            return reduced, None if top_package(home) == "whyerr" else self._library(home)
        state = getattr(thing, "__dict__", {}).items()
        kept = {name: value for name, value in state if name not in functools.WRAPPER_ASSIGNMENTS}
        return reduced, type(thing), kept, _if_compiled(home)

    def _library(self, module_name: str) -> tuple[str, str | bytes | None]:
        package = top_package(module_name)
        if package == "whyerr" or package in sys.stdlib_module_names:
            return module_name, None
        if self._origins.of(package) == "versioned":
            return module_name, self.versions.setdefault(package, version_of(package))
        if package not in self._files:
            self._files[package] = b"".join(hashlib.sha256(file.read_bytes()).digest() for file in code_files(package))
        return module_name, hashlib.sha256(self._files[package]).digest()


def _columns_of(frame: Any) -> Iterator[tuple[Any, np.ndarray]]:
    """The name, type and order of levels of each, with its values."""
    is_pandas = library_of(frame) == "pandas"
    if len(frame.shape) == 1:
        columns = [frame]
    elif not is_pandas:
        columns = frame.get_columns()
    elif set(frame.dtypes) == {np.dtype(float)} and frame.columns.inferred_type == "string":
        # The same, without a series for each column of a wide frame.
        yield from zip(((name, "float64", None) for name in frame.columns), frame.to_numpy().T, strict=True)
        return
    else:
        columns = [column for _, column in frame.items()]
    for column in columns:
        levels = getattr(column.dtype, "categories", None) if is_pandas else None
        order = None if levels is None else (levels.tolist(), column.dtype.ordered)
        yield (column.name, str(column.dtype), order), column.to_numpy()


@functools.lru_cache(maxsize=64)
def _name_of(dtype: np.dtype) -> str:
    return str(dtype)


def _is_whyerrs(definition: Any) -> bool:
    return top_package(definition.__module__) == "whyerr"


def _fit_version(thing: Any) -> Any:
    """One of whyerr's own estimators raises this attribute, or property, when its predictions change."""
    return getattr(thing, "fit_version", 1)


def _class_members(kind: type) -> dict[str, Any]:
    return {
        name: value
        for name, value in sorted(vars(kind).items())
        if name not in _BOOKKEEPING
        and not isinstance(value, types.MemberDescriptorType | types.GetSetDescriptorType)
        and type(value).__name__ not in ("RequestMethod", "_tuplegetter")
    }


def _closure_of(function: types.FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def _reduced(thing: Any) -> Any:
    """What pickle would save: the object's parts, or else its name."""
    reducer: Any = copyreg.dispatch_table.get(type(thing))
    reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
    if isinstance(reduced, str):
        return reduced
    build, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    return type(thing), build, arguments, state, list(items or ()), list(pairs or ())


def _if_compiled(module_name: str) -> types.ModuleType | None:
    module = sys.modules.get(module_name)
    return module if is_compiled(module) else None


def version_of(module_name: str) -> str:
    package = top_package(module_name)
    version = getattr(sys.modules.get(package), "__version__", None)
    if isinstance(version, str) or package in sys.stdlib_module_names:
        return str(version)
    return ",".join(metadata.version(name) for name in _distributions().get(package, ()))


@functools.cache
def _distributions() -> Any:
    return metadata.packages_distributions()
