"""Dataclasses to and from strict JSON data, guided by their type annotations."""

import math
import types
import typing
from collections.abc import Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from typing import Any, Literal

import numpy as np

# Field metadata for what is never saved, such as a model. Such a field needs a default.
UNSAVED = {"saved": False}

_NON_FINITE = {"inf": math.inf, "-inf": -math.inf}


class FrozenMapping(Mapping[str, Any]):
    """A read-only mapping that, unlike `MappingProxyType`, can be pickled and copied."""

    def __init__(self, items: Mapping[str, Any]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __iter__(self) -> typing.Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


def encode(value: Any) -> Any:
    """Plain data. Infinity becomes a string, NaN becomes null, and a foreign object becomes its `repr`."""
    if is_dataclass(value) and type(value).__module__.startswith("whyerr."):
        return {field.name: encode(getattr(value, field.name)) for field in _saved_fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        return encode(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else repr(value)


def decode(data: Any, hint: Any, where: str) -> Any:
    """Rebuild a value of the annotated type. Raises `ValueError`, naming `where`, if the data does not fit it."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any or hint is object:
        return tuple(decode(item, Any, where) for item in data) if isinstance(data, list) else data
    if origin in (types.UnionType, typing.Union):
        return _decode_union(data, arguments, where)
    if origin is Literal and data in arguments:
        return data
    if is_dataclass(hint) and isinstance(data, dict):
        return _decode_dataclass(data, hint, where)
    if origin is tuple and isinstance(data, list):
        hints = [arguments[0]] * len(data) if arguments[-1] is Ellipsis else arguments
        if len(hints) == len(data):
            return tuple(decode(item, each, f"{where}[{i}]") for i, (item, each) in enumerate(zip(data, hints)))  # noqa: B905
    if origin is Mapping and isinstance(data, dict):
        return FrozenMapping({key: decode(item, arguments[1], f"{where}.{key}") for key, item in data.items()})
    if _is_array(hint) and isinstance(data, list):
        return _decode_array(data, where)
    if hint is float and (data is None or type(data) in (int, float) or data in tuple(_NON_FINITE)):
        return math.nan if data is None else float(data)
    if hint in (int, str, bool) and type(data) is hint:
        return data
    raise ValueError(f"{where} holds {str(data)[:40]!r}, which does not belong there")


def _saved_fields(kind: Any) -> list[Field[Any]]:
    return [field for field in fields(kind) if field.metadata.get("saved", True)]


def _is_array(hint: Any) -> bool:
    origin = typing.get_origin(hint) or hint
    return origin is np.ndarray or getattr(origin, "__name__", "") == "NDArray"


def _decode_union(data: Any, options: tuple[Any, ...], where: str) -> Any:
    if data is None and type(None) in options:
        return None
    *others, last = (option for option in options if option is not type(None))
    for option in others:
        try:
            return decode(data, option, where)
        except ValueError:
            continue
    return decode(data, last, where)


def _decode_dataclass(data: dict[str, Any], kind: Any, where: str) -> Any:
    hints, values = typing.get_type_hints(kind), {}
    for field in _saved_fields(kind):
        if field.name in data:
            values[field.name] = decode(data[field.name], hints[field.name], f"{where}.{field.name}")
        elif field.default is MISSING and field.default_factory is MISSING:
            raise ValueError(f"{where}.{field.name} is missing")
    return kind(**values)


def _decode_array(data: list[Any], where: str) -> Any:
    try:
        array = np.array(data, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{where} is not a block of numbers") from error
    array.flags.writeable = False
    return array
