"""The model that the command line's --model names."""

import os
from collections.abc import Mapping
from typing import Any

from whyerr._core.errors import InputError, unknown_name
from whyerr._data.encoding import fit_encoder
from whyerr._engine.fit.models import load_model
from whyerr._learners.blend import BlendClassifier, BlendRegressor
from whyerr._learners.builtin import SHORT_NAMES, builtin_model
from whyerr._learners.families import with_settings
from whyerr._learners.scorers import metric_of


def named_model(
    name: str,
    X: Any = None,
    *,
    classify: bool = False,
    loss: Any = "auto",
    pos_label: Any = None,
    settings: Mapping[str, Any] | None = None,
) -> Any:
    """The model that `--model name` gives on the command line, with the `settings` of `--set`.

    A short name, such as "forest", gives an unfitted model for a frame like `X`, which suits the task and the `loss`.
    Anything else is a saved model's path or a `file.py:name`, and loading that runs its code.

    Examples
    --------
    >>> import pandas as pd, whyerr
    >>> X = pd.DataFrame({"town": ["Ayr", "Oslo"] * 5, "rooms": range(10)})
    >>> whyerr.named_model("tree", X, settings={"max_depth": 2}).fit(X, X["rooms"] > 4).predict(X[:1]).tolist()
    [0.0]
    """
    if name not in SHORT_NAMES:
        if not os.path.exists(name) and not any(mark in name for mark in ":./\\"):
            raise unknown_name("model", name, SHORT_NAMES)
        return with_settings(load_model(name, keep_factory=not settings), settings or {})
    if X is None:
        raise InputError(f"The model {name!r} is built for the columns of a table. Give X.")
    if (encoder := fit_encoder(X, topics=False)) is None:
        raise InputError("The built-in models can use no column: all look like ids. Give your own --model.")
    if name == "blend":
        # Beside other models, it is handed their columns too.
        shared = {"loss": loss, "columns": list(X.columns) if hasattr(X, "columns") else None}
        blend = BlendClassifier(pos_label=pos_label, **shared) if classify else BlendRegressor(**shared)
        return with_settings(blend, settings or {})
    metric, flags = None if loss == "auto" else metric_of(loss), encoder.transform(X[:1]).categorical
    return builtin_model(name, classify=classify, categorical=flags, encoder=encoder, loss=metric, settings=settings)
