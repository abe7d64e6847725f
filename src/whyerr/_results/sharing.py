"""The copy of a result that is saved: every page, JSON file and set of metrics is made from it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from whyerr._core.private import WITHHELD, Private, names_a_secret
from whyerr._results.codec import FrozenMapping

# Field metadata for what belongs to single rows. Its default is saved, but a file that holds more is read whole.
OF_ONE_ROW = {"shared": False}

_MESSAGE = re.compile(r"(\w*(?:Error|Exception|Warning)): .*?( \(in [\d,]+ fits?\))?\.?\Z", re.DOTALL)
_UNSAID = r"\1, whose message is not saved\2."
_ADDRESS = re.compile(r"\b[a-zA-Z][\w+]{0,30}://[^\s'\"]+|[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)*\.[a-zA-Z]{2,}")
_NOTHING_LEFT = re.compile(r"\(withheld \d+\)|\(withheld\)")
_SETTING = re.compile(r"""\b(\w+)=('[^']*'|"[^"]*")""")


def shareable(result: Any) -> Any:
    """Without the fields of single rows, `Private` text, other programs' messages, and addresses.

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
        if "notes" in changes:
            changes["notes"] = tuple(_MESSAGE.sub(_UNSAID, note) for note in changes["notes"])
        return replace(value, **changes)

    def _text(self, text: str) -> str:
        text = text.shared if isinstance(text, Private) else text
        text = self.quoted.sub(lambda found: self.stand_ins[found[0]], text)
        # What follows is a last net, for text that nothing marked, such as that of a file from an earlier release.
        text = _SETTING.sub(lambda found: f"{found[1]}={WITHHELD}" if names_a_secret(found[1]) else found[0], text)
        return _ADDRESS.sub(self._numbered, text)

    def _numbered(self, found: re.Match[str]) -> str:
        return f"(address {self.serials.setdefault(found[0], len(self.serials) + 1)})"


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
    return is_dataclass(value) and type(value).__module__.startswith("whyerr._results.")
