"""The model to be changed, taken apart so that steps can be added, and the code that builds each change."""

import ast
import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import pipeline
from sklearn.pipeline import Pipeline

from whyerr._changes.corrected import CorrectedClassifier, CorrectedRegressor
from whyerr._core.wording import edited, joined
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.models import check_model, is_factory
from whyerr._learners.families import predictor, wrapped_name
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import Bridge
from whyerr._libraries.functions import FunctionModel
from whyerr._report.summary import Code
from whyerr._study.evidence import Design

_PACKAGES = ("numpy", "whyerr")


class Sourced:
    """An object that the reader of the code already has, such as `model[:-1]`. Without `source`, they do not.

    `by` is the public class that its source calls, if any.
    """

    def __init__(self, thing: Any, source: str | None, by: type | None = None) -> None:
        self.thing, self.source, self.by = thing, source, by

    def part(self, thing: Any, suffix: str) -> "Sourced":
        """Something inside it, which the code reaches by this suffix."""
        return Sourced(thing, self.source and self.source + suffix)


class Call:
    """A call of a public class or function. Its arguments are literals, sequences, calls or `Sourced`s."""

    def __init__(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
        self.function, self.arguments, self.keywords = function, arguments, keywords


class Reset:
    """A given model with other settings."""

    def __init__(self, model: Sourced, settings: dict[str, Any]) -> None:
        self.model, self.arguments, self.keywords = model, (model,), settings


def build(part: Any) -> Any:
    if isinstance(part, Call | Reset):
        keywords = {name: build(each) for name, each in part.keywords.items()}
        if isinstance(part, Reset):
            return build(part.model).set_params(**keywords)
        return part.function(*map(build, part.arguments), **keywords)
    if isinstance(part, Sourced):
        return copy.deepcopy(part.thing)
    return type(part)(map(build, part)) if isinstance(part, tuple | list) else copy.copy(part)


@dataclass(frozen=True)
class Script:
    """`statements` that leave a model in the variable `model`, and the `modules` that they need.

    A module is one of `_PACKAGES`, or else one of scikit-learn's.
    """

    statements: tuple[str, ...] = ()
    modules: frozenset[str] = frozenset()

    def __add__(self, later: "Script") -> "Script":
        return Script(self.statements + later.statements, self.modules | later.modules)

    @property
    def reads_model(self) -> bool:
        """Whether it starts from the reader's `model`, and not from a new one."""
        names = (each for first in self.statements[:1] for each in ast.walk(ast.parse(first)))
        return any(isinstance(each, ast.Name) and each.id == "model" and type(each.ctx) is ast.Load for each in names)

    @property
    def line(self) -> str:
        return joined(*self._imports(bracketed=True), *self.statements, by="; ")

    @property
    def text(self) -> str:
        """For a file: each statement starts a line, and a long one goes on over several."""
        statements = (edited(each, lambda text: "\n".join(Code("", text).lines)) for each in self.statements)
        return joined(*self._imports(bracketed=False), *statements, "", by="\n")

    def _imports(self, *, bracketed: bool) -> list[str]:
        imports = [f"import {name}" for name in _PACKAGES if name in self.modules]
        if modules := sorted(self.modules.difference(_PACKAGES)):
            # In brackets, a long list still runs when it is printed over several lines.
            names = f"({', '.join(modules)})" if bracketed and len(modules) > 2 else ", ".join(modules)
            imports.append(f"from sklearn import {names}")
        return imports


UNCHANGED = Script()


def script_of(part: Call | Sourced | Reset) -> Script | None:
    """None if it needs what the reader lacks."""
    inside = list(_parts(part))
    if any(isinstance(each, Sourced) and each.source is None for each in inside):
        return None
    functions = [each.function if isinstance(each, Call) else getattr(each, "by", each) for each in inside]
    modules = frozenset(_module(function) for function in functions if callable(function))
    return Script((joined("model = ", _source(part)),), modules)


def chained(first: Script | None, second: Script | None) -> Script | None:
    return None if first is None or second is None else first + second


def _parts(part: Any) -> Iterator[Any]:
    yield part
    inside = (*part.arguments, *part.keywords.values()) if isinstance(part, Call | Reset) else part
    for each in inside if isinstance(inside, tuple | list) else ():
        yield from _parts(each)


def _module(function: Any) -> str:
    package, *inside = ("numpy" if isinstance(function, np.ufunc) else function.__module__).split(".")
    return package if package in _PACKAGES else inside[0]


def _source(part: Any) -> str:
    if isinstance(part, Call):
        return _call(_source(part.function), part.arguments, part.keywords)
    if isinstance(part, Reset):
        return _call(f"{_source(part.model)}.set_params", (), part.keywords)
    if isinstance(part, Sourced):
        return part.source or ""
    if isinstance(part, tuple):
        return f"({', '.join(map(_source, part))}{',' if len(part) == 1 else ''})"
    if isinstance(part, list):
        return f"[{', '.join(map(_source, part))}]"
    return f"{_module(part)}.{part.__name__}" if callable(part) else repr(part)


def _call(function: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    named = (
        joined(name, "=", _source(each)) if name.isidentifier() else joined(f"**{{{name!r}: ", _source(each), "}")
        for name, each in keywords.items()
    )
    return joined(function, "(", joined(*map(_source, arguments), *named, by=", "), ")")


def clonable(model: Sourced) -> Sourced:
    if (last := predictor(model.thing)) is None:
        return model
    settings = adapter_for(last.estimator).clonable_settings(last.estimator)
    return _reset(model, {last.prefix + name: value for name, value in settings.items()})


def _reset(model: Sourced, settings: dict[str, Any]) -> Sourced:
    reset = Reset(model, settings)
    return Sourced(build(reset), model.source and _source(reset), model.by) if settings else model


@dataclass(frozen=True, eq=False)
class Original:
    """An unfitted copy of the model, and how code refers to it, if it can. A plain object is `adapted`."""

    model: Any
    source: str | None
    classify: bool
    adapted: Sourced | None = None
    as_given: Sourced = field(default_factory=lambda: Sourced(None, None))
    """For whyerr's own wrappers, which also take what needs a bridge, and the function that builds a model."""
    from_factory: bool = False

    @classmethod
    def of(cls, model: Any, *, factory: Any, classify: bool, as_given: bool = True) -> "Original":
        """Code cannot start from the user's variable unless the model is `as_given`, and needed no bridge."""
        native = hasattr(model, "get_params") and hasattr(model, "__sklearn_tags__")
        last = model[-1] if isinstance(model, Pipeline) else model
        bridged = isinstance(last, Bridge) and not isinstance(last, FunctionModel)
        source = None if bridged or not as_given else "model()" if factory else "model"
        if native:
            given = Sourced(model, source or ("model" if as_given else None))
            return cls(model, source, classify, None, given, bool(factory))
        kind = CorrectedClassifier if classify else CorrectedRegressor
        adapted = Sourced(kind(factory or model), source and f"whyerr.{kind.__name__}(model)", kind)
        return cls(model, source, classify, adapted, Sourced(factory or model, source and "model"), bool(factory))

    @classmethod
    def for_design(cls, model: Any, design: Design, *, as_given: bool = True) -> "Original":
        factory, classify = model if is_factory(model) else None, design.data.classes is not None
        return cls.of(unfitted(check_model(model)), factory=factory, classify=classify, as_given=as_given)

    @property
    def whole(self) -> Sourced:
        return Sourced(self.model, self.source)

    @property
    def estimator(self) -> Sourced:
        """The whole, in a form that scikit-learn's wrappers take."""
        return self.adapted or clonable(self.whole)

    @property
    def head(self) -> Sourced | None:
        """The steps of a pipeline before its `last`."""
        core = self._core[1]
        if not isinstance(core.thing, Pipeline) or not core.thing.steps[: self._cut]:
            return None
        return core.part(core.thing[: self._cut], f"[:{self._cut}]")

    @property
    def last(self) -> Sourced:
        """The predictor, with any steps from a sampler on. Other steps may put numbers ahead of a bare one."""
        core = self._core[1]
        if not isinstance(core.thing, Pipeline):
            named = {} if self.adapted else adapter_for(core.thing).column_settings
            return self.adapted or _reset(
                core, {k: none for k, none in named.items() if core.thing.get_params().get(k)}
            )
        if self._cut == -1:
            return clonable(core.part(core.thing[-1], "[-1]"))
        return core.part(core.thing[self._cut :], f"[{self._cut}:]")

    @property
    def _cut(self) -> int:
        steps = [step for _, step in self._core[1].thing.steps]
        return next((i for i, step in enumerate(steps) if adapter_for(step).resamples(step)), -1)

    def ending_in(self, *steps: Any) -> Any:
        """The model with these steps in the place of its last one."""
        return self.made_of(*([self.head] if self.head else []), *steps)

    def made_of(self, *steps: Any) -> Any:
        """The model with these steps in the place of all of its own, inside any wrapper."""
        made, key = Call(pipeline.make_pipeline, *steps) if len(steps) > 1 else steps[0], self._core[0]
        return Reset(self.whole, {key: made}) if key else made

    @cached_property
    def _core(self) -> tuple[str, Sourced]:
        """A pipeline inside wrappers, with its key in `set_params`, since only it can read the table. Or the model."""
        names, inner = [], self.whole
        while self.adapted is None and (name := wrapped_name(inner.thing)):
            names.append(name)
            inner = inner.part(getattr(inner.thing, name), f".{name}")
        return ("__".join(names), inner) if isinstance(inner.thing, Pipeline) else ("", self.whole)
