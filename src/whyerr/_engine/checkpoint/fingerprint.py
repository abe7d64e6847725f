"""A digest of any object by its content: the same in every process, and different if a fit could differ."""

import copyreg
import hashlib
import logging
import platform
import sys
import types
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, stats

from whyerr._engine.checkpoint.user_code import class_content, code_content, function_content, module_content
from whyerr._engine.inputs.rows import library_of
from whyerr._engine.origins import is_users

ALWAYS_COVERED = ("numpy", "scipy", "sklearn")
_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis), type(NotImplemented))
_CHUNK_BYTES = 2**23


class Unfingerprintable(Exception):
    """Part of the object cannot be read, so a change in it would go unseen."""


class Fingerprinter:
    """Libraries count by name and version, the user's own code by what it says, and data by its values.

    Unlike a pickle, a digest does not depend on memory layout, on the order of sets, or on which equal objects are
    the same object. A table that several jobs share is read once.
    """

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, bytes]] = {}
        self._known_in_cycle: dict[int, tuple[Any, bytes]] = {}
        self._open: dict[int, int] = {}
        self._back_references = 0

    def digest(self, thing: Any) -> str:
        """Of the object together with Python, whyerr and the numerical libraries."""
        surroundings = (platform.python_version(), _own_source(), [version_of(name) for name in ALWAYS_COVERED])
        return self.content_digest((thing, surroundings))

    def content_digest(self, thing: Any) -> str:
        # A digest that points back at an enclosing object leaves it out, so it holds only within this call.
        self._known_in_cycle.clear()
        try:
            return hashlib.sha256(self._of(thing)).hexdigest()
        except RecursionError as error:
            raise Unfingerprintable("it is nested too deeply") from error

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
        return [self._of(_content(thing))]

    def _array_pieces(self, array: np.ndarray) -> Iterable[Any]:
        yield self._of((str(array.dtype), array.shape))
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
        is_pandas = library_of(frame) == "pandas"
        if len(frame.shape) == 1:
            columns = [frame]
        else:
            columns = [column for _, column in frame.items()] if is_pandas else frame.get_columns()
        yield library_of(frame).encode()
        if is_pandas:
            yield from self._array_pieces(frame.index.to_numpy())
        for column in columns:
            levels = getattr(column.dtype, "categories", None) if is_pandas else None
            order = None if levels is None else (levels.tolist(), column.dtype.ordered)
            yield self._of((column.name, str(column.dtype), order))
            yield from self._array_pieces(column.to_numpy())


def _content(thing: Any) -> Any:
    """Simpler objects that stand for this one."""
    if sparse.issparse(thing):
        table = thing.tocsr()
        return thing.format, table.shape, table.data, table.indices, table.indptr
    if isinstance(thing, stats.rv_continuous | stats.rv_discrete):
        # It carries the state of NumPy's global generator, which a search never draws from.
        return type(thing), {name: value for name, value in thing.__getstate__().items() if name != "_random_state"}
    if isinstance(thing, types.CodeType):
        return code_content(thing)
    if isinstance(thing, types.ModuleType):
        return module_content(thing) if is_users(thing.__name__) else (thing.__name__, version_of(thing.__name__))
    if isinstance(thing, type):
        return class_content(thing) if is_users(thing.__module__) else _named(thing)
    if isinstance(thing, types.FunctionType):
        if is_users(thing.__globals__.get("__name__")):
            return function_content(thing)
        # A library's decorator or factory may hold the user's values and functions.
        inner = "<locals>" in thing.__qualname__ or is_users(thing.__module__)
        return _named(thing), function_content(thing, with_globals=False) if inner else None
    if isinstance(thing, types.MethodType):
        return thing.__func__, thing.__self__
    if isinstance(thing, property):
        return thing.fget, thing.fset
    if isinstance(thing, staticmethod | classmethod):
        return thing.__func__
    if isinstance(thing, logging.Logger) or thing is sys.stdout or thing is sys.stderr:
        return None
    if "__wrapped__" in getattr(thing, "__dict__", ()):
        return type(thing), thing.__wrapped__
    if type(thing).__name__ == "cached_property":
        return thing.func
    return _reduced(thing)


def _reduced(thing: Any) -> Any:
    """What pickle would save."""
    try:
        reducer: Any = copyreg.dispatch_table.get(type(thing))
        reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
    except Exception as error:
        raise Unfingerprintable(f"it holds a {type(thing).__name__}, whose content cannot be read") from error
    if isinstance(reduced, str):
        module = getattr(thing, "__module__", None) or type(thing).__module__
        own = module in sys.modules and is_users(module)
        return reduced, sys.modules[module] if own else (module, version_of(module))
    build, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    return type(thing), build, arguments, state, list(items or ()), list(pairs or ())


def _named(thing: Any) -> tuple[str, str, str]:
    return thing.__module__, thing.__qualname__, version_of(thing.__module__)


def version_of(module_name: str) -> str:
    package = module_name.partition(".")[0]
    version = getattr(sys.modules.get(package), "__version__", None)
    if isinstance(version, str) or package in sys.stdlib_module_names:
        return str(version)
    return ",".join(metadata.version(name) for name in _distributions().get(package, ()))


@cache
def _distributions() -> Any:
    return metadata.packages_distributions()


@cache
def _own_source() -> str:
    """An installation from a clone can change without its version changing."""
    package = Path(__file__).parents[1]
    hasher = hashlib.sha256()
    for layer in ("_core", "_math", "_engine", "_models", "_analysis"):
        for file in sorted((package / layer).rglob("*.py")):
            hasher.update(file.read_bytes())
    return hasher.hexdigest()
