"""The user's model: what kind of thing it is, what it is made of, what it can give, and how it is loaded."""

import copy
import importlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import cloudpickle
import joblib
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.files import StrPath, write_atomically
from whyerr._core.wording import failure_text, joined
from whyerr._data.columns import is_fractional
from whyerr._engine.isolation import silenced
from whyerr._engine.tasks import Output
from whyerr._libraries import adapter_for, all_adapters
from whyerr._libraries.adapter import Bridge, attributes, is_search

_PLAIN_VALUES = (str, int, float, bool, type(None))
FROM_A_FILE = "_whyerr_model_"


def is_factory(model: Any) -> bool:
    """Whether this is a function that builds a new model at each call."""
    return callable(model) and not isinstance(model, type) and not hasattr(model, "fit")


def as_estimator(model: Any, factory: Any = None) -> Any:
    """The model, with a bridge in the place of a predictor that cannot be refitted as it is."""
    if not (isinstance(model, Pipeline) and model.steps):
        return adapter_for(model).as_estimator(model, factory)
    name, last = model.steps[-1]
    if (bridge := as_estimator(last)) is not last:
        model = copy.copy(model)
        model.steps = [*model.steps[:-1], (name, bridge)]
    return model


def check_model(model: Any) -> Any:
    """Refuse what is not a model. Returns one to inspect: the model, its bridge, or one that its factory built."""
    if isinstance(model, type):
        raise InputError(f"The model is the class {model.__name__}, not an instance of it. Pass {model.__name__}().")
    if (hasattr(type(model), "__array__") or isinstance(model, list | tuple)) and not hasattr(type(model), "fit"):
        raise InputError(
            f"The model is a {type(model).__name__}, as predictions are. For those, use "
            "whyerr.diagnose_predictions(predictions, y, X) or whyerr.compare_predictions({name: predictions}, y, X)."
        )
    model = as_estimator(model)
    if is_factory(model):
        factory, name = model, getattr(model, "__name__", type(model).__name__)
        try:
            with silenced():
                model = factory()
        except Exception as error:
            fault = f"The model {name} has no fit method, and calling it without arguments to build a model failed: "
            raise InputError(joined(fault, failure_text(error))) from error
        if isinstance(model, type):
            return check_model(model)
        model = as_estimator(model, factory)
    missing = [method for method in ("fit", "predict") if not _offers(model, method)]
    if missing:
        shown = repr(model[:40]) if isinstance(model, str) else f"of type {type(model).__name__}"
        raise InputError(
            f"The model ({shown}) has no {' or '.join(missing)} method. Pass an object with fit(X, y) and "
            "predict(X), such as a scikit-learn estimator, or a function that builds one. For a training loop, "
            "use whyerr.from_functions."
        )
    return model


def model_role(model: Any) -> Literal["classifier", "regressor"] | None:
    """What the model says it is; `None` for a plain object, which does not say."""
    model = check_model(model)
    for part in (model, final_model(model)):
        tags = _tags(part)
        role = (tags and tags.estimator_type) or getattr(part, "_estimator_type", None)
        if role in ("classifier", "regressor"):
            return role
    return None


def check_output(model: Any, output: Output) -> None:
    """Refuse a model that cannot give what the loss needs."""
    model = check_model(model)
    role, name = model_role(model), model_name(model)
    if output == "value" and role == "classifier":
        raise InputError(
            f"{name} is a classifier, but the loss is for numbers. Use a loss for classes, such as 'zero_one', "
            "'log' or 'brier', or use a regressor."
        )
    if output in ("label", "proba") and role == "regressor":
        raise InputError(
            f"{name} is a regressor, but the loss is for classes (zero-one, log or Brier loss). "
            "Use a loss for numbers, such as 'squared', or use a classifier."
        )
    if output == "proba" and not _offers(model, "predict_proba"):
        raise InputError(
            f"The loss needs probabilities, but {name} has no predict_proba method. Use 'zero_one' loss, or wrap "
            "the model in sklearn.calibration.CalibratedClassifierCV."
        )


def is_pairwise(model: Any) -> bool:
    tags = _tags(check_model(model))
    return tags is not None and tags.input_tags.pairwise


def final_model(model: Any) -> Any:
    """The estimator that makes the predictions, inside any pipelines and searches."""
    while True:
        if isinstance(model, Pipeline) and model.steps:
            model = model.steps[-1][1]
        elif is_search(model):
            model = model.estimator
        else:
            return model


def model_name(model: Any) -> str:
    if is_factory(model):
        return str(getattr(model, "__name__", "the model"))
    last = final_model(model)
    return last.title if isinstance(last, Bridge) else type(last).__name__


def fitted_columns(model: Any) -> Any:
    """The names of the columns that the model was fitted on; `None` if it was not fitted on named columns."""
    names = getattr(check_model(model), "feature_names_in_", None)
    made_up = {adapter.made_up_column_name for adapter in all_adapters()}
    return None if names is None or str(names[0]) in made_up else names


def parts(model: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """The model, then every estimator and splitter inside it, in a fixed order.

    This reads attributes, since `get_params` is slow, hides splitters and can draw from a generator. What a frozen
    estimator holds belongs to the caller, so it is left out.
    """
    seen = set() if seen is None else seen
    if id(model) in seen or isinstance(model, type):
        return
    seen.add(id(model))
    if isinstance(model, dict):
        inside = model.values()
    elif isinstance(model, list | tuple):
        inside = model  # type: ignore[assignment]
    elif hasattr(type(model), "fit") or hasattr(type(model), "get_n_splits") or "fit" in attributes(model):
        yield model
        if isinstance(model, FrozenEstimator):
            return
        inside = attributes(model).values()
    else:
        return
    for each in list(inside):
        if type(each) not in _PLAIN_VALUES:
            yield from parts(each, seen)


def needs_codes(model: Any, classes: Array) -> bool:
    """Whether it takes these classes only as 0, 1, 2 and so on. A part that `codes_labels` does so for its own."""
    coders = {id(part) for part in parts(model) if getattr(type(part), "codes_labels", False)}
    if id(final_model(model)) in coders:
        return False
    if any(adapter_for(part).needs_consecutive_labels for part in parts(model, coders)):
        return True
    return is_fractional(classes) and model_role(model) == "classifier"


def samplers_in(model: Any) -> list[Any]:
    """A pipeline's steps that change its training rows."""
    steps = model.steps if isinstance(model, Pipeline) else ()
    return [step for _, step in steps if adapter_for(step).resamples(step)]


def _offers(model: Any, method: str) -> bool:
    last = final_model(model)
    # A stack's default last estimator, and a step that a search fills in, exist only after fitting.
    if attributes(last).get("final_estimator", False) is None or (is_search(model) and isinstance(last, str | None)):
        return hasattr(type(model), method)
    return callable(getattr(model, method, None)) or callable(getattr(last, method, None))


def _tags(model: Any) -> Tags | None:
    try:
        return get_tags(model) if hasattr(model, "__sklearn_tags__") else None
    except AttributeError:
        return None


def load_model(where: StrPath, *, keep_factory: bool = False) -> Any:
    """The model in a joblib or pickle file, or at `package.module:name` or `file.py:name`. Loading it runs code.

    A class or a function is called without arguments. With `keep_factory` a function is returned as it is, to be
    called for every fit.
    """
    text = os.fspath(where)
    # A saved model or an import path may name a module in the working folder, as `python -m` would allow.
    _make_importable(Path.cwd())
    path = Path(text).expanduser()
    source, colon, name = text.rpartition(":")
    if path.suffix == ".py":
        raise InputError(f"Say which model in {text!r} to use, as in {text}:model.")
    if os.path.isfile(path):
        model = _unpickled(path)
    elif colon and source and all(part.isidentifier() for part in name.split(".")):
        model = _member(_imported(source), source, name)
    else:
        raise InputError(
            f"There is no model file {text!r}. Give a joblib or pickle file, package.module:name or file.py:name."
        )
    if isinstance(model, type):
        try:
            model = model()
        except Exception as error:
            raise InputError(
                f"{text} is a class that cannot be built without arguments ({error}). Name an instance instead."
            ) from error
    instance = check_model(model)
    return model if keep_factory and is_factory(model) else instance


def save_model(model: Any, path: StrPath) -> None:
    """For `joblib.load`. Classes from a model's own file are saved with it, since their module cannot be imported."""
    for module in [module for name, module in sys.modules.items() if name.startswith(FROM_A_FILE)]:
        cloudpickle.register_pickle_by_value(module)
    write_atomically(path, cloudpickle.dumps(model))


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def _unpickled(path: Path) -> Any:
    _make_importable(path.resolve().parent)
    try:
        return joblib.load(path)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"The model in {str(path)!r} needs code that cannot be found here ({error}). Install its library, or "
            "define its class in a module of its own and save it again."
        ) from error
    except Exception as error:
        raise InputError(
            f"Cannot load a model from {str(path)!r} ({type(error).__name__}: {error}). "
            "Save it with joblib.dump or pickle.dump."
        ) from error


def _imported(source: str) -> ModuleType:
    path = Path(source).expanduser()
    if source.endswith(".py") and not path.is_file():
        raise InputError(f"There is no file {source!r}. Check the path before the colon.")
    try:
        return _run_file(path.resolve()) if source.endswith(".py") else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot import {source!r} ({type(error).__name__}: {error}). Check that Python can import it from here."
        ) from error


def _run_file(path: Path) -> ModuleType:
    _make_importable(path.parent)
    # The file's own name might be that of a library.
    name = f"{FROM_A_FILE}{''.join(char if char.isalnum() else '_' for char in path.stem)}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    # Cached bytecode could miss an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _member(module: ModuleType, source: str, dotted: str) -> Any:
    member: Any = module
    for name in dotted.split("."):
        if not hasattr(member, name):
            raise unknown_name(f"name in {source}:", name, (each for each in dir(member) if not each.startswith("_")))
        member = getattr(member, name)
    return member
