"""The user's own model, from a saved file or an import path. Either way, loading it runs code."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import joblib

from whyerr._core.errors import InputError, unknown_name
from whyerr._core.files import StrPath, write_atomically
from whyerr._engine.fit.models import check_model, is_factory

FROM_A_FILE = "_whyerr_model_"


def load_model(where: StrPath, *, keep_factory: bool = False) -> Any:
    """The model in a joblib or pickle file, or at `package.module:name` or `file.py:name`.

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
