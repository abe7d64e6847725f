"""Keeping a refit away from the user's saved weights, logs and trackers."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from whyerr._core.errors import InputError
from whyerr._engine.estimators.models import parts
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import attributes

_TRACKERS = ("aim", "clearml", "comet_ml", "dvclive", "mlflow", "neptune", "neptune_tensorflow_keras", "wandb")


@contextmanager
def private_files(model: Any, params: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Detach a copy from the user's files for one fit, and give the arguments of that fit.

    A callback that only records is left out. What training itself needs on disk goes to a temporary folder.
    """
    params = _without_recorders(dict(params))
    with ExitStack() as stack:

        def new_folder() -> str:
            return stack.enter_context(TemporaryDirectory(prefix="whyerr-", ignore_cleanup_errors=True))

        for part in parts(model):
            adapter = adapter_for(part)
            _refuse_trained_start(params, adapter.trained_model_keywords)
            params = {name: value for name, value in params.items() if _keyword(name) not in adapter.file_keywords}
            adapter.detach_files(part, new_folder)
            attributes(part).update(_without_recorders(attributes(part)))
        yield params


def _refuse_trained_start(params: Mapping[str, Any], keywords: tuple[str, ...]) -> None:
    for name, value in params.items():
        if _keyword(name) in keywords and value is not None:
            raise InputError(
                f"With {name}, every fit would go on from a trained model, which may have seen the rows that test it. "
                f"Leave {name} out. If that model was trained on other rows, load it inside whyerr.from_functions."
            )


def _keyword(name: str) -> str:
    return name.rpartition("__")[2]


def _without_recorders(settings: dict[str, Any], depth: int = 1) -> dict[str, Any]:
    """Wrappers keep callbacks as a setting, or among a dict of keywords. The user's containers are never changed."""
    changed: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(name, str) and name.endswith("callbacks"):
            given = value if isinstance(value, list | tuple) else [value]
            if any(map(_is_recorder, given)):
                changed[name] = [each for each in given if not _is_recorder(each)]
        elif depth and type(value) is dict and (inner := _without_recorders(value, depth - 1)) is not value:
            changed[name] = inner
    return settings | changed if changed else settings


def _is_recorder(callback: Any) -> bool:
    if str(getattr(callback, "__module__", "")).partition(".")[0] in _TRACKERS:
        return True
    return any(base.__name__ in adapter_for(callback).recording_callbacks for base in type(callback).__mro__)
