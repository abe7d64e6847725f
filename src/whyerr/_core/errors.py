"""The two errors that users see, and help with wording them."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

MOST_NAMES_SHOWN = 12


class InputError(ValueError):
    """The input cannot be used as it is. The message names the cause and the mend."""


class UndefinedScore(InputError):
    """The rows lack a class that the score needs."""


class FitError(RuntimeError):
    """A fit or a worker failed. The message carries the model's own words."""

    def __init__(self, *message: object, model: str | None = None) -> None:
        super().__init__(*message)
        self.model = model  # the name of the model, if its own fit failed


def unknown_name(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one for a typo."""
    names = [str(each) for each in known]
    by_folded = {each.casefold(): each for each in names}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    shown = ", ".join(map(repr, names[:MOST_NAMES_SHOWN]))
    if len(names) > MOST_NAMES_SHOWN:
        shown += f" and {len(names) - MOST_NAMES_SHOWN} more"
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from {shown}.")


def require(module: str, purpose: str, package: str | None = None) -> ModuleType:
    """Import an optional module, or say what to install."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{purpose} needs {module}. Install it with: pip install {package or module}") from error
