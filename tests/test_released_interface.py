"""Whatever a release made public stays: names, arguments, result fields, methods, commands, flags and choices.

Each file in `fixtures/released/` lists one release, a line for each thing with its traits. Never edit one. To list a
new release, run `python tests/test_released_interface.py > tests/fixtures/released/VERSION.txt`.
"""

import dataclasses
import inspect
import pkgutil
from importlib import import_module
from pathlib import Path

import click
import pytest

import whyerr
from whyerr import _results
from whyerr._cli.main import main
from whyerr._cli.options import SHORT_NAMES
from whyerr._core.losses import LOSS_NAMES
from whyerr.lab._figures.catalogue import FIGURES

RELEASES = sorted((Path(__file__).parent / "fixtures" / "released").glob("*.txt"))
SPECIAL_METHODS = {"__call__", "__float__", "__format__", "_repr_html_"}


def of_function(path, function):
    yield path, {"callable"}
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{path} > {'*' if each.kind is each.VAR_POSITIONAL else '**'}", {"optional"}
            continue
        traits = {"required" if each.default is each.empty else "optional"}
        if each.kind is not each.KEYWORD_ONLY:
            traits.add(f"position={position}")
        if each.kind is not each.POSITIONAL_ONLY:
            traits.add("keyword")
        yield f"{path} > {each.name}", traits


def of_members(path, cls):
    """What other libraries' base classes add varies with their versions, and is left out."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("whyerr")]
    fields = {each.name for each in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    for name in sorted({name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}):
        if name.startswith("_") and name not in SPECIAL_METHODS:
            continue
        member = getattr(cls, name, None)
        if name in fields:
            yield f"{path}.{name}", {"attribute", "field"}
        elif not inspect.isroutine(member):
            yield f"{path}.{name}", {"attribute"}
        elif member.__module__.startswith("whyerr"):
            yield from of_function(f"{path}.{name}", member)


def of_module(module):
    for name in sorted(module.__all__):
        path, thing = f"{module.__name__}.{name}", getattr(module, name)
        if inspect.ismodule(thing):
            yield from of_module(thing)
        elif inspect.isclass(thing) and issubclass(thing, Exception):
            yield path, {base.__name__ for base in thing.__mro__ if base.__module__ == "builtins"}
        else:
            yield from of_function(path, thing)
            yield from of_members(path, thing) if inspect.isclass(thing) else ()


def of_results():
    for entry in pkgutil.iter_modules(_results.__path__):
        module = import_module(f"{_results.__name__}.{entry.name}")
        for name, cls in vars(module).items():
            if dataclasses.is_dataclass(cls) and cls.__module__ == module.__name__:
                yield from of_members(f"result {name}", cls)


def of_command(path, command):
    yield path, {"command"}
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        traits = {"required" if each.required else "optional"}
        traits |= {f"choice={choice}" for choice in getattr(each.type, "choices", ())}
        if each.multiple or each.nargs == -1:
            traits.add("repeatable")
        if each in arguments:
            yield f"{path} > argument {arguments.index(each)}", traits
        else:
            for flag in (*each.opts, *each.secondary_opts):
                yield f"{path} > {flag}", traits | {"switch" if each.is_flag else "value"}
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from of_command(f"{path} {name}", command.get_command(None, name))


def of_names():
    """The choices of options that also take free text, which click does not list."""
    for kind, names in (("loss", LOSS_NAMES), ("model", SHORT_NAMES), ("figure", FIGURES)):
        yield from ((f"{kind} {name}", {"name"}) for name in names)


def interface():
    return dict([*of_module(whyerr), *of_results(), *of_command("$ whyerr", main), *of_names()])


def parse(text):
    return {path: set(traits.split()) for path, traits in (line.split(": ") for line in text.splitlines())}


def breaks(released, current):
    """Additions are allowed, and so is making an argument optional. A new argument must be optional."""
    gone = [f"{path} is gone" for path in released if path not in current]
    changed = [
        f"{path} lost {trait}"
        for path, traits in released.items()
        for trait in sorted(traits - current.get(path, traits) - {"required"})
    ]
    demanded = [
        f"{path} is new and required"
        for path, traits in current.items()
        if "required" in traits and path not in released and path.partition(" > ")[0] in released
    ]
    return gone + changed + demanded


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_nothing_released_is_gone(release):
    assert breaks(parse(release.read_text(encoding="utf-8")), interface()) == []


def test_the_current_version_is_listed():
    assert whyerr.__version__ in [path.stem for path in RELEASES]


@pytest.mark.parametrize(
    "function, expected",
    [
        (lambda a, b=1, *, c=2, new=3: None, []),
        (lambda a=0, b=1, c=2: None, []),
        (lambda a, b=1: None, ["f > c is gone"]),
        (lambda a, *, b=1, c=2: None, ["f > b lost position=1"]),
        (lambda a, new=0, b=1, *, c=2: None, ["f > b lost position=1"]),
        (lambda a, /, b=1, *, c=2: None, ["f > a lost keyword"]),
        (lambda a, b, *, c=2: None, ["f > b lost optional"]),
        (lambda a, b=1, *, c=2, new: None, ["f > new is new and required"]),
    ],
)
def test_a_break_is_told_from_an_addition(function, expected):
    released = dict(of_function("f", lambda a, b=1, *, c=2: None))
    assert breaks(released, dict(of_function("f", function))) == expected


if __name__ == "__main__":
    for path, traits in interface().items():
        print(f"{path}: {' '.join(sorted(traits))}")
