"""Text that is shown to its owner, and kept out of what they save."""

import re
from typing import Self

WITHHELD = "(withheld)"


class Private(str):
    """Text that quotes the user's data or settings. A saved page or JSON file holds `shared` in its place.

    Formatting gives a plain string, so a sentence is covered only if the same result also holds the `Private` that it
    quotes. Otherwise build the sentence with `joined`.
    """

    shared: str

    def __new__(cls, text: str, shared: str = WITHHELD) -> Self:
        made = super().__new__(cls, text)
        made.shared = shared
        return made


def shared(text: str) -> str:
    return text.shared if isinstance(text, Private) else text


def either(text: str, public: str) -> str:
    """`text`, to be saved as `public`."""
    return text if text == public else Private(text, public)


def joined(*parts: str, by: str = "") -> str:
    return either(by.join(parts), by.join(map(shared, parts)))


def numbered(labels: list[str]) -> list[str]:
    """For a table or a plot, where withheld labels must still differ."""
    return [
        Private(label, f"(withheld {place})") if shared(label) == WITHHELD else label
        for place, label in enumerate(labels, 1)
    ]


def failure_text(error: object) -> str:
    """In the form by which saving knows another program's message, which may quote a cell or a key."""
    name = type(error).__name__
    kind = name if name.endswith(("Error", "Exception", "Warning")) else f"{name} Exception"
    return f"{kind}: {str(error).strip()}"


def words_of(name: str) -> list[str]:
    """Of a column's or a setting's name, in lower case, however they were joined."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def names_a_secret(name: str) -> bool:
    return any(_SECRET.fullmatch(word) for word in words_of(name))


_SECRET = re.compile(
    r"\w*(key|token|secret|password|passwd|passphrase|credential)|secrets|credentials|creds|pass|pwd?|pin|auth|"
    r"authorization|bearer|cookie|session|signature|salt|dsn|login|user|username|account"
)
