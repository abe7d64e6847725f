"""The questions that whyerr asks of a model's library, with the answers for a plain object."""

import copy
import inspect
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from inspect import signature
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import ClassifierTags, RegressorTags, Tags

from whyerr._core.arrays import Array
from whyerr._core.notes import Note
from whyerr._libraries.family import Family
from whyerr._libraries.traces import Trace
from whyerr._stats.capacity import Structure

GENERATORS = (np.random.RandomState, np.random.Generator, random.Random)
SEED_NAMES = ("random_state", "random_seed", "seed")

Role = Literal["classifier", "regressor"] | None


@dataclass(frozen=True)
class Pin:
    """Attributes that hold a size-dependent choice fixed, and the note that tells the reader."""

    attributes: Mapping[str, Any]
    note: Note


@dataclass(frozen=True, eq=False)
class ValidationRows:
    X: Any
    y: Array
    weights: Array | None


class Aim(NamedTuple):
    """The loss that a regressor should be trained on. `value` is the quantile, or Tweedie's power."""

    name: Literal["squared", "absolute", "poisson", "gamma", "tweedie", "quantile"]
    value: float | None = None


class SearchTrial(NamedTuple):
    """One trial of a tuning study. `cost` is what the study minimised. One that cannot win has no `row_losses`."""

    name: str
    row_losses: Any
    cost: float | None


class Adapter:
    """Serves any object with `fit` and `predict`, by scikit-learn's customary names for its attributes.

    A library's adapter overrides what differs. A `part` is one estimator or splitter: the callers walk through
    pipelines, searches and ensembles, and ask each part's own adapter.
    """

    # The library's top-level import name.
    package = ""
    # Other libraries inherit from this one, and their adapters then take precedence.
    is_foundation = False
    families: tuple[Family, ...] = ()

    def defines(self, part: Any) -> bool:
        """Whether the class is the library's own. A user's subclass may predict in some other way."""
        return package_of(type(part)) == self.package

    def family_from_settings(self, part: Any) -> Family | None:
        """The family of a part whose class does not tell."""
        return None

    def quantile(self, part: Any) -> Any:
        """The quantile of the target that the part is trained to predict, if it is trained for one."""
        return None

    def aimed_at(self, part: Any, aim: Aim) -> dict[str, Any]:
        """The settings that train a regressor on this loss, if it has any."""
        return {}

    # The settings that name columns of categories or text, each with the value that names none.
    column_settings: ClassVar[Mapping[str, Any]] = {}

    def clonable_settings(self, part: Any) -> dict[str, Any]:
        """Settings in another form, where scikit-learn's `clone` fails on the form that they have."""
        return {}

    # The settings that weight classes, each with the value that turns it off.
    class_weights: ClassVar[Mapping[str, Any]] = {"class_weight": None}

    def ignored_columns(self, part: Any, names: list[Any]) -> list[Any]:
        """Those of the columns, by name or position, that the part's own settings leave out."""
        return []

    def factors(self, part: Any, names: list[Any]) -> list[Any]:
        """The columns of numbers that it reads as categories, apart from those in a setting such as `cat_features`."""
        return []

    # Settings and copies

    # `get_params` draws from a generator given as `random_state`.
    get_params_draws = False
    # `get_params` leaves out the settings that were not given.
    hides_unset_settings = False
    # The arguments of `fit` that are settings under another name, so that a sweep can move them.
    fit_settings: ClassVar[Mapping[str, str]] = {}

    def as_estimator(self, model: Any, factory: Any) -> Any:
        """The model, or a `Bridge` for one that cannot be refitted as it is. `factory` built it, unless `None`."""
        return model

    def unset_settings(self, part: Any) -> Iterable[str]:
        """Names that `set_params` takes and `get_params` may not list."""
        return ()

    def default_of(self, part: Any, name: str) -> Any:
        """What to set in order to undo a setting, or `Parameter.empty`. None undoes an extra keyword."""
        return getattr(inspect.signature(type(part).__init__).parameters.get(name), "default", None)

    def shown_settings(self, part: Any) -> dict[str, Any]:
        """The settings that describe a part."""
        return part.get_params(deep=False) if "deep" in signature(part.get_params).parameters else part.get_params()

    def trainable_weights(self, thing: Any) -> list[Any] | None:
        """The weights that training would change in a built network; `None` for anything else."""
        return None

    def clone(self, part: Any) -> Any:
        """A copy, without fitted state where that can be told from the settings."""
        return clone(part) if hasattr(part, "get_params") else copy.deepcopy(part)

    def refusal(self, part: Any) -> str | None:
        """Why refits of this part would not be independent, and what to give instead."""
        return None

    def note(self, part: Any) -> Note | None:
        """What a reader of the result should know about how this part is fitted."""
        return None

    # Seeds and threads

    # It draws the weights of networks from a global generator, which `seed_globals` sets.
    has_generator = False

    def reseed(self, part: Any, seed: int) -> bool:
        """Replace each of a copy's seeds, and say whether it has any."""
        seeds: dict[str, Any] = {}
        for name, value in attributes(part).items():
            if isinstance(value, GENERATORS):
                build = np.random.default_rng if isinstance(value, np.random.Generator) else type(value)
                seeds[name] = build(seed)
                if name == "random_state" and hasattr(part, "get_params"):
                    seeds[name] = seed
            elif (name in SEED_NAMES or name.endswith("_random_state")) and (
                value is None or (isinstance(value, int | np.integer) and not isinstance(value, bool))
            ):
                seeds[name] = seed
        attributes(part).update(seeds)
        return bool(seeds)

    def is_seeded(self, part: Any) -> bool:
        """Whether it fits alike every time as it stands."""
        return any(attributes(part).get(name) is not None for name in SEED_NAMES)

    def seed_globals(self, seed: int) -> None:
        """Seed the library's global generator. Called before every fit, once the library has been imported."""

    def pause_recording(self) -> AbstractContextManager[Any]:
        """Keeps whyerr's own fits out of the user's log of runs."""
        return nullcontext()

    def borrow_globals(self) -> AbstractContextManager[Any]:
        """Surrounds each batch of fits, once the library has been imported, and puts its global state back."""
        return nullcontext()

    def confine(self, part: Any) -> None:
        """Keep a copy to one thread, and off the terminal."""
        if isinstance(attributes(part).get("n_jobs"), int):
            part.n_jobs = 1

    # The user's files

    # The classes of callback that save, restore or log, and that a fit from scratch can do without.
    recording_callbacks: tuple[str, ...] = ()
    # The arguments of `fit` that do the same.
    file_keywords: tuple[str, ...] = ()
    # The arguments of `fit` that give a trained model to go on from.
    trained_model_keywords: tuple[str, ...] = ()

    def detach_files(self, part: Any, new_folder: Callable[[], str]) -> None:
        """Turn off a copy's saving and resuming. What training needs on disk goes to a `new_folder()`."""

    # Sample sizes

    def pin(self, part: Any, n_rows: int) -> Pin | None:
        """What makes the part behave on smaller samples as it would on `n_rows`."""
        return None

    # Early stopping

    # The arguments of `fit` by which a caller gives validation rows.
    validation_keywords: tuple[str, ...] = ()
    # Patterns of the warnings that `with_validation` provokes, about which the user can do nothing.
    validation_warnings: tuple[str, ...] = ()

    def validation_fraction(self, part: Any) -> float:
        """The fraction of its training rows that the part holds out by itself."""
        settings = attributes(part)
        stops = settings.get("early_stopping", settings.get("n_iter_no_change") is not None) is True
        fraction = settings.get("validation_fraction")
        return fraction if stops and isinstance(fraction, float) and 0 < fraction < 1 else 0.0

    def needs_validation_rows(self, part: Any, params: Mapping[str, Any]) -> bool:
        """Whether, with these arguments of `fit`, it stops early on given rows. If so, define `with_validation`."""
        return False

    def with_validation(self, part: Any, params: dict[str, Any], rows: ValidationRows) -> dict[str, Any]:
        """The keywords `params` of `fit`, with the validation rows added."""
        raise NotImplementedError

    # Training

    def resamples(self, step: Any) -> bool:
        """Whether this step of a pipeline changes the training rows, and no others. It does so in `fit_resample`."""
        return False

    def needs_routing(self, part: Any) -> bool:
        """Whether its `fit` takes weights only while scikit-learn's metadata routing is on."""
        return False

    def failed_training(self, fitted: Any) -> str | None:
        """What to check, if a fitted network's training loss was not finite."""
        return None

    # Labels and outputs

    # The labels in each sample must be 0, 1, 2 and so on.
    needs_consecutive_labels = False
    # The library's own models need y in the shape and type that it came in.
    takes_target_as_given = False
    # Classes may come as a column for each. The model is still handed labels.
    takes_one_hot_target = False
    # The name that it makes up for the first column of an array.
    made_up_column_name: str | None = None

    def is_network(self, model: Any) -> bool:
        """Whether this is a bare network, with probabilities in place of labels. Asked of every adapter."""
        return False

    def fresh_network(self, copy: Any) -> Any:
        """A bare network with fresh weights, from a copy of one; or raise `InputError`."""
        raise NotImplementedError

    # Stages

    def has_stages(self, part: Any, param: str) -> bool:
        """Whether a fit with the largest value of `param` holds the smaller ones inside it. If so, define `staged`."""
        return False

    def staged(self, fitted: Any, X: Any, y: Array, method: str, values: list[int]) -> Iterator[tuple[int, Any]]:
        """What `method` would return for `X` at each value, after training on `y`. Values left out are refitted."""
        raise NotImplementedError

    # Fitted models. The methods are asked only about classes that the library `defines`.

    # scikit-learn's `check_is_fitted` can be trusted.
    reports_fitted = False

    def chosen_model(self, fitted: Any) -> Any:
        """The model to which a fitted search leaves its predictions; `None` for anything else."""
        return None

    def structure(self, fitted: Any) -> Structure | None:
        """The size of a fitted model; `None` for a kind that cannot be read."""
        return None

    def traces(self, fitted: Any, X: Any) -> Iterator[Trace]:
        """What a fitted part keeps of its training rows, beside `X`. Asked about subclasses too, and free to raise."""
        return iter(())

    # Tuning studies

    def trials(self, study: Any) -> list[SearchTrial] | None:
        """Every trial, in the order of their numbers; `None` for what is no study."""
        return None


class BoosterAdapter(Adapter):
    """Each tuple of names holds every alias, since an alias that is given wins over the usual name."""

    seed_names: tuple[str, ...] = ()
    thread_names: tuple[str, ...] = ()
    patience_names: tuple[str, ...] = ()
    validation_keywords = ("eval_set", "eval_X")

    def unset_settings(self, part: Any) -> Iterable[str]:
        aims = (Aim("quantile", 0.5), Aim("tweedie", 1.5)) if hasattr(part, "predict") else ()
        return [name for aim in aims for name in self.aimed_at(part, aim)]

    def settings(self, part: Any) -> Mapping[str, Any]:
        """The settings, read without changing the part."""
        return part.get_params()

    def rounds_are_nested(self, part: Any, param: str) -> bool:
        """Whether `param` counts rounds, and the first of them are what a shorter fit would give."""
        raise NotImplementedError

    def first_rounds(self, n_rounds: int) -> dict[str, Any]:
        """The keywords that make a prediction stop after so many rounds."""
        raise NotImplementedError

    def is_seeded(self, part: Any) -> bool:
        return True  # Their default seeds are fixed.

    def reseed(self, part: Any, seed: int) -> bool:
        given = part.get_params()
        part.set_params(**{name: seed for name in self.seed_names if name in given})
        return True

    def confine(self, part: Any) -> None:
        given = part.get_params()
        part.set_params(n_jobs=1, **{name: 1 for name in self.thread_names if name in given})

    def needs_validation_rows(self, part: Any, params: Mapping[str, Any]) -> bool:
        if not hasattr(part, "get_params"):
            return False
        settings = {**self.settings(part), **{name: value for name, value in params.items() if value is not None}}
        return any((settings.get(name) or 0) > 0 for name in self.patience_names) or any(
            "EarlyStopping" in type(callback).__name__ for callback in settings.get("callbacks") or ()
        )

    def has_stages(self, part: Any, param: str) -> bool:
        return self.defines(part) and not self.needs_validation_rows(part, {}) and self.rounds_are_nested(part, param)

    def staged(self, fitted: Any, X: Any, y: Array, method: str, values: list[int]) -> Iterator[tuple[int, Any]]:
        return ((value, getattr(fitted, method)(X, **self.first_rounds(value))) for value in values)


class Bridge(BaseEstimator):
    """It holds the way to build a model, never a built one. `library` names the package whose adapter serves it."""

    library: ClassVar[str] = "whyerr"
    role: Role

    def __sklearn_clone__(self) -> Self:
        # The recipe may hold modules, which cannot be deep-copied, and no fit changes it.
        twin = copy.copy(self)
        twin.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = self.__sklearn_clone__()
        attributes(twin).update(
            copy.deepcopy({name: each for name, each in vars(self).items() if name.endswith("_")}, memo)
        )
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = self.role
        tags.classifier_tags = ClassifierTags() if self.role == "classifier" else None
        tags.regressor_tags = RegressorTags() if self.role == "regressor" else None
        return tags

    def _classifies(self) -> bool:
        return self.role == "classifier"

    def __repr__(self, *_: Any) -> str:
        return f"{self.title}({', '.join(self._shown_arguments())})"

    @property
    def title(self) -> str:
        """What the user knows the model as."""
        raise NotImplementedError

    def _shown_arguments(self) -> list[str]:
        raise NotImplementedError


def attributes(part: Any) -> dict[str, Any]:
    return getattr(part, "__dict__", {})


def is_search(model: Any) -> bool:
    """Whether it chooses its estimator's settings. One that tunes only a threshold leaves them as they are."""
    names = attributes(model).keys()
    return hasattr(type(model), "fit") and {"estimator", "cv", "refit"} <= names and "thresholds" not in names


def package_of(kind: type) -> str:
    """The library of a class. A `Bridge` counts with the library that it stands for."""
    package = str(kind.__module__).partition(".")[0]
    return getattr(kind, "library", package) if package == "whyerr" else package


def as_array(values: Any) -> Array:
    """Also from a tensor that records gradients, lives on another device, or holds a type that NumPy lacks."""
    if "bfloat16" in str(getattr(values, "dtype", "")):
        values = values.float() if hasattr(values, "detach") else np.asarray(values).astype(np.float32)
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
