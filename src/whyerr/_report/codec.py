"""Dataclasses to and from strict JSON data, and the copy of a result that is safe to save."""

import math
import re
import types
import typing
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass, replace
from datetime import datetime
from typing import Any, Literal

import numpy as np

from whyerr._core.wording import WITHHELD, Private, names_a_secret

# Field metadata for what is never saved, such as a model. Such a field needs a default.
UNSAVED = {"saved": False}
# Field metadata for what belongs to single rows. Its default is saved, but a file that holds more is read whole.
OF_ONE_ROW = {"shared": False}

_ADDRESS = re.compile(r"\b[a-zA-Z][\w+]{0,30}://[^\s'\"]+|[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)*\.[a-zA-Z]{2,}")
_NOTHING_LEFT = re.compile(r"\(withheld \d+\)|\(withheld\)")
_SETTING = re.compile(r"""\b(\w+)=('[^']*'|"[^"]*")""")


class FrozenMapping(Mapping[str, Any]):
    """A read-only mapping that, unlike `MappingProxyType`, can be pickled and copied."""

    def __init__(self, items: Mapping[str, Any]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


def encode(value: Any) -> Any:
    """Plain data. Infinity becomes a string, NaN becomes null, and a foreign object becomes its `repr`."""
    if _is_ours(value):
        return {field.name: encode(getattr(value, field.name)) for field in _saved_fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        return encode(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else repr(value)


def decode(data: Any, hint: Any, where: str) -> Any:
    """Rebuild a value of the annotated type. Raises `ValueError`, naming `where`, if the data does not fit it."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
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
    if origin is list and isinstance(data, list):
        return [decode(item, arguments[0], f"{where}[{i}]") for i, item in enumerate(data)]
    if origin is Mapping and isinstance(data, dict):
        return FrozenMapping({key: decode(item, arguments[1], f"{where}.{key}") for key, item in data.items()})
    if _is_array(hint) and isinstance(data, list):
        return _decode_array(data, where)
    if hint is float and (data is None or type(data) in (int, float) or data in ("inf", "-inf")):
        return math.nan if data is None else float(data)
    if hint is datetime and isinstance(data, str):
        return datetime.fromisoformat(data)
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


def shareable(result: Any) -> Any:
    """Without the fields of single rows, `Private` text and addresses.

    A part that must be rearranged first has a method `_for_saving`.
    """
    return _Redactor(result).copy(result)


class _Redactor:
    def __init__(self, result: Any) -> None:
        # A bare label, such as a level 17, is not sought in sentences, where it may mean something else.
        sought = (each for each in _private(result) if "'" in each or not _NOTHING_LEFT.fullmatch(each.shared))
        self.stand_ins = {str(each): each.shared for each in sought}
        longest_first = sorted(self.stand_ins, key=len, reverse=True)
        self.quoted = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})(?!\w)")
        self.serials: dict[str, int] = {}

    def copy(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, tuple):
            return tuple(map(self.copy, value))
        if isinstance(value, Mapping):
            return FrozenMapping({self.copy(key): self.copy(item) for key, item in value.items()})
        if not _is_ours(value):
            return value
        value = value._for_saving() if hasattr(value, "_for_saving") else value
        changes: dict[str, Any] = {}
        for field in fields(value):
            kept = field.metadata.get("saved", True) and field.metadata.get("shared", True)
            changes[field.name] = self.copy(getattr(value, field.name)) if kept else field.default
        return replace(value, **changes)

    def _text(self, text: str) -> str:
        text = text.shared if isinstance(text, Private) else text
        text = self.quoted.sub(lambda match: self.stand_ins[match[0]], text)
        # What follows is a last net, for text that nothing marked, such as that of a file from an earlier release.
        text = _SETTING.sub(lambda match: f"{match[1]}={WITHHELD}" if names_a_secret(match[1]) else match[0], text)
        return _ADDRESS.sub(self._numbered, text)

    def _numbered(self, match: re.Match[str]) -> str:
        return f"(address {self.serials.setdefault(match[0], len(self.serials) + 1)})"


def _private(value: Any) -> Iterator[Private]:
    if isinstance(value, Private):
        yield value
    elif isinstance(value, tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _private(item)
    elif _is_ours(value):
        for field in fields(value):
            yield from _private(getattr(value, field.name))


def _is_ours(value: Any) -> bool:
    return is_dataclass(value) and type(value).__module__.startswith("whyerr.")
