"""What every result can do."""

import json
from dataclasses import dataclass, field, fields
from types import ModuleType
from typing import Any, ClassVar, Self

from whyerr._core.files import StrPath, write_atomically
from whyerr._results.codec import UNSAVED, encode
from whyerr._results.metrics import flatten
from whyerr._results.sharing import shareable

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Run:
    """What is needed to repeat an analysis. On the command line, `source` names the file and its columns' roles."""

    model: str | None = None
    target: str | None = None
    n_rows: int | None = None
    n_columns: int | None = None
    table_digest: str | None = None
    source: str | None = None
    seed: int | None = None
    settings: tuple[tuple[str, str], ...] = ()
    versions: tuple[tuple[str, str], ...] = ()
    _private: tuple[str, ...] = field(default=(), compare=False, repr=False, metadata=UNSAVED)
    """`Private` text that the result's sentences may quote."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """A frozen answer to one question.

    Subclasses are declared with `@dataclass(frozen=True, kw_only=True, repr=False)`. Their `kind` names the modules
    that define (`_results`), word (`_render.summaries`) and draw (`_render.plots`) them.
    """

    kind: ClassVar[str]
    gated: ClassVar[str] = "error"
    """The one of its `metrics` that `--fail-above` tests."""
    precautions: tuple[str, ...] = ()
    """What was found in the table, and done about it. They head the summary, and are the first of the `notes`."""
    notes: tuple[str, ...] = ()
    run: Run | None = None

    def metrics(self) -> dict[str, float]:
        """The main figures, for a tracker such as MLflow. What is absent or not finite is left out.

        Returns
        -------
        dict
            Finite floats. An estimate gives its name, and that name with `_low` and `_high`.

        Examples
        --------
        >>> import whyerr
        >>> result = whyerr.winners_curse([[0, 1], [1, 1], [0, 0]] * 20)
        >>> [name for name in result.metrics() if name.startswith("corrected")]
        ['corrected', 'corrected_low', 'corrected_high']
        """
        return flatten(self._shareable()._figures())

    def _shareable(self) -> Self:
        return shareable(self)

    def _figures(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, exactly as `to_json` saves it.

        Returns
        -------
        dict
            The `format`, the `kind` and the fields.

        Examples
        --------
        >>> import whyerr
        >>> result = whyerr.winners_curse([[0, 1], [1, 1], [0, 0]] * 20)
        >>> result.to_dict()["kind"]
        'selection'
        """
        return {"format": FORMAT, "kind": self.kind, **encode(self._shareable())}

    def to_json(self, path: StrPath | None = None) -> str:
        """Strict JSON, also written to `path` if one is given. `whyerr.load` reads it back.

        Returns
        -------
        str
            The JSON.

        Examples
        --------
        >>> import json
        >>> import whyerr
        >>> result = whyerr.winners_curse([[0, 1], [1, 1], [0, 0]] * 20)
        >>> json.loads(result.to_json())["winner"]
        0
        """
        return _saved(json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n", path)

    def to_html(self, path: StrPath | None = None) -> str:
        """A self-contained page, also written to `path` if one is given.

        Returns
        -------
        str
            The page.

        Examples
        --------
        >>> import whyerr
        >>> result = whyerr.winners_curse([[0, 1], [1, 1], [0, 0]] * 20)
        >>> "</html>" in result.to_html()
        True
        """
        return _saved(_show().page(self._shareable()), path)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw on matplotlib axes (new ones by default) and return them.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> import whyerr
        >>> result = whyerr.winners_curse([[0, 1], [1, 1], [0, 0]] * 20)
        >>> result.plot().figure.savefig("selection.png")
        """
        return _show().plot(self, ax, **options)

    def __repr__(self) -> str:
        return _show().text(self)

    def _repr_html_(self) -> str:
        return _show().fragment(self)


def _saved(text: str, path: StrPath | None) -> str:
    if path is not None:
        write_atomically(path, text)
    return text


def _show() -> ModuleType:
    import whyerr._render.show as show

    return show
