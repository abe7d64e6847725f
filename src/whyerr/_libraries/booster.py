"""What the adapters of the boosting libraries share."""

from collections.abc import Iterator, Mapping
from typing import Any

from whyerr._core.arrays import Array
from whyerr._libraries.adapter import Adapter


class BoosterAdapter(Adapter):
    """Each tuple of names holds every alias, since an alias that is given wins over the usual name."""

    seed_names: tuple[str, ...] = ()
    thread_names: tuple[str, ...] = ()
    patience_names: tuple[str, ...] = ()
    validation_keywords = ("eval_set", "eval_X")

    def settings(self, part: Any) -> Mapping[str, Any]:
        """The settings, read without changing the part."""
        return part.get_params()

    def rounds_are_nested(self, part: Any, param: str) -> bool:
        """Whether `param` counts rounds, and the first of them are what a shorter fit would give."""
        raise NotImplementedError

    def first_rounds(self, n_rounds: int) -> dict[str, Any]:
        """The keywords that make a prediction stop after so many rounds."""
        raise NotImplementedError

    def reseed(self, part: Any, seed: int) -> bool:
        given = part.get_params()
        part.set_params(**{name: seed for name in self.seed_names if name in given})
        return True

    def confine(self, part: Any) -> None:
        given = part.get_params()
        part.set_params(n_jobs=1, **{name: 1 for name in self.thread_names if name in given})

    def needs_validation_rows(self, part: Any) -> bool:
        if not hasattr(part, "get_params"):
            return False
        settings = self.settings(part)
        return any((settings.get(name) or 0) > 0 for name in self.patience_names) or any(
            type(callback).__name__ == "EarlyStopping" for callback in settings.get("callbacks") or ()
        )

    def has_stages(self, part: Any, param: str) -> bool:
        return self.defines(part) and not self.needs_validation_rows(part) and self.rounds_are_nested(part, param)

    def staged(self, fitted: Any, X: Any, y: Array, method: str, values: list[int]) -> Iterator[tuple[int, Any]]:
        return ((value, getattr(fitted, method)(X, **self.first_rounds(value))) for value in values)
