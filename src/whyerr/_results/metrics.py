"""A result's figures as a flat mapping, with names that trackers accept."""

import math
import re
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from whyerr._core.estimate import Estimate


def flatten(figures: Mapping[str, Any]) -> dict[str, float]:
    flat: dict[str, float] = {}
    for name, value in _leaves("", figures):
        name = re.sub(r"[^\w-]", "_", name)
        while name in flat:  # Two of the user's names may differ only in what was replaced.
            name += "_"
        flat[name] = value
    return {name: value for name, value in flat.items() if math.isfinite(value)}


def _leaves(name: str, figure: Any) -> Iterator[tuple[str, float]]:
    if isinstance(figure, Mapping):
        for key, item in figure.items():
            if not key.startswith("_") or name:
                yield from _leaves(f"{name}_{key}" if name else key, item)
    elif isinstance(figure, Estimate):
        yield from zip((name, f"{name}_low", f"{name}_high"), (figure.value, figure.low, figure.high), strict=True)
    elif isinstance(figure, Real):
        yield name, float(figure)
