"""A model and the code that builds it, from one description, so that the two cannot disagree."""

import copy
from collections.abc import Callable, Iterator
from typing import Any


class Given:
    """An object that the reader of the code already has, such as `model[:-1]`. Without `source`, they do not."""

    def __init__(self, thing: Any, source: str | None) -> None:
        self.thing, self.source = thing, source

    def part(self, thing: Any, suffix: str) -> "Given":
        """Something inside it, which the code reaches by this suffix."""
        return Given(thing, self.source and self.source + suffix)


class Call:
    """A call of a public scikit-learn class or function. Its arguments are literals, sequences, calls or `Given`s."""

    def __init__(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
        self.function, self.arguments, self.keywords = function, arguments, keywords


class Reset:
    """A given model with other settings."""

    def __init__(self, model: Given, settings: dict[str, Any]) -> None:
        self.model, self.arguments, self.keywords = model, (model,), settings


def build(part: Any) -> Any:
    if isinstance(part, Call | Reset):
        keywords = {name: build(each) for name, each in part.keywords.items()}
        if isinstance(part, Reset):
            return build(part.model).set_params(**keywords)
        return part.function(*map(build, part.arguments), **keywords)
    if isinstance(part, Given):
        return copy.deepcopy(part.thing)
    return type(part)(map(build, part)) if isinstance(part, tuple | list) else copy.copy(part)


def code(part: Call | Given | Reset) -> str | None:
    """One line, with its imports, that leaves the new model in `model`. None if it needs what the reader lacks."""
    inside = list(_parts(part))
    if any(isinstance(each, Given) and each.source is None for each in inside):
        return None
    functions = [each.function if isinstance(each, Call) else each for each in inside]
    modules = sorted({_module(function) for function in functions if callable(function)})
    # In brackets, a long list still runs when it is printed over several lines.
    names = ", ".join(modules) if len(modules) < 3 else f"({', '.join(modules)})"
    imports = f"from sklearn import {names}; " if modules else ""
    return f"{imports}model = {_source(part)}"


def _parts(part: Any) -> Iterator[Any]:
    yield part
    inside = (*part.arguments, *part.keywords.values()) if isinstance(part, Call | Reset) else part
    for each in inside if isinstance(inside, tuple | list) else ():
        yield from _parts(each)


def _module(function: Any) -> str:
    return function.__module__.split(".")[1]


def _source(part: Any) -> str:
    if isinstance(part, Call):
        return f"{_source(part.function)}({', '.join([*map(_source, part.arguments), *_keywords(part.keywords)])})"
    if isinstance(part, Reset):
        return f"{_source(part.model)}.set_params({', '.join(_keywords(part.keywords))})"
    if isinstance(part, Given):
        return str(part.source)
    if isinstance(part, tuple):
        return f"({', '.join(map(_source, part))}{',' * (len(part) == 1)})"
    if isinstance(part, list):
        return f"[{', '.join(map(_source, part))}]"
    return f"{_module(part)}.{part.__name__}" if callable(part) else repr(part)


def _keywords(keywords: dict[str, Any]) -> list[str]:
    return [
        f"{name}={_source(each)}" if name.isidentifier() else f"**{{{name!r}: {_source(each)}}}"
        for name, each in keywords.items()
    ]
