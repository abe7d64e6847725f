"""Which data should be bought?"""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal

from whyerr._acquire import words
from whyerr._acquire.columns import read_candidates, weigh_columns
from whyerr._acquire.pool import Pool
from whyerr._acquire.relabel import relabelling
from whyerr._acquire.results import Acquisition
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.files import StrPath
from whyerr._core.notes import worded
from whyerr._core.wording import listing
from whyerr._diagnose.actions import model_actions, with_code
from whyerr._diagnose.diagnose import Examination
from whyerr._study.options import Effort, model_and_options
from whyerr._study.study import Study

SHARE_OF_TIME_FOR_THE_MODEL = 0.5


def acquire(
    model: Any,
    X: Any,
    y: Any,
    *,
    budget: int,
    pool: Any = None,
    new_columns: Any = None,
    costs: Mapping[str, float] | None = None,
    loss: Any = "auto",
    pos_label: Any = None,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    cv: Any = None,
    chosen: Any = None,
    second_labels: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    effort: Effort = "standard",
    references: Any = None,
    reference_features: Any = None,
    max_seconds: float | None = None,
    confidence: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
    client: Any = None,
    checkpoint: StrPath | None = None,
) -> Acquisition:
    """Rank new labels, checked labels and new columns by the error that they remove, and name the rows to label.

    Each gain is a share of the model's present error. That of new labels is the forecast of `whyerr.diagnose`, for
    random rows like those in hand. That of checking labels is simulated, and assumes that the suspects are slips. That
    of a column is measured in pairs, and assumes that the rows where it is known are like the rest.

    Parameters
    ----------
    budget : the number of labels that you could buy, for new rows or for old ones.
    pool : unlabelled rows, with the columns of `X`. Without it, the gain from new rows is still forecast.
    new_columns : candidate columns for the rows of `X`, as a frame or a mapping from names, with NaN where unknown.
    costs : prices, by name: of one "label", of one "relabel", and of each whole column. Without them, the purchases
        are ranked by their gains alone.

    The other parameters are those of `whyerr.diagnose`.

    Returns
    -------
    Acquisition
        The `options`, best first, each with its `gain`. The positions in the pool `to_label`, with any `weights` for
        the refit, and those in `X` `to_relabel`. The `diagnosis`, and the `actions` that would change the model.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> X, y = whyerr.lab.sine(noise=0.01).sample(600)
    >>> result = whyerr.acquire(KNeighborsRegressor(1), X[:60], y[:60], pool=X[60:], budget=40, effort="quick")
    >>> result.options[0].kind, len(result.to_label)
    ('label', 40)
    """
    given = model
    model, options = model_and_options(locals())
    if not isinstance(budget, Integral) or isinstance(budget, bool) or budget < 1:
        raise InputError(f"budget must be a whole number of labels, from 1 up; got {budget!r}. Prices go in costs=.")
    budget, notes = int(budget), list[str]()
    with Study(model, X, y, options, with_blend=True) as study:
        design, origin = study.design, study.design.data.origin
        columns = read_candidates(new_columns, X, design.data.n_rows, notes)
        prices = _check_costs(costs, list(columns), budget, notes)
        unlabelled = None if pool is None else Pool(pool, X, budget, study)
        exam = Examination(study, model, as_given=model is given, share_of_time=SHARE_OF_TIME_FOR_THE_MODEL)
        selection = unlabelled and unlabelled.select(exam.evidence, exam.assessment)
        relabel, to_relabel = relabelling(exam, budget)
        of_columns = weigh_columns(exam, columns)
        diagnosis, treatment = exam.conclude(study.record(model))
    unlike, how = unlabelled.precautions if unlabelled else (), selection.why if selection else ""
    grouped, mixed = design.data.groups is not None, design.data.chosen is not None
    label = words.labelling(diagnosis, budget, unlike=bool(unlike), grouped=grouped, mixed=mixed, how=how)
    purchases, actions = words.ranked([label, relabel, *of_columns], prices), with_code(model_actions(treatment.steps))
    changes, to_label = words.changes_first(actions, purchases), selection.rows if selection else to_relabel[:0]
    pool_rows = unlabelled.origin.rows if unlabelled else None
    return Acquisition(
        **study.header(),
        headline=words.headline_of(purchases, changes),
        advice=words.advice_of(purchases, changes, actions),
        budget=budget,
        error=diagnosis.error,
        options=purchases,
        to_label=to_label.tolist(),
        to_relabel=to_relabel.tolist(),
        weights=None if selection is None or selection.weights is None else selection.weights.tolist(),
        sampling=selection.sampling if selection else None,
        actions=actions,
        change_first=bool(changes),
        diagnosis=diagnosis,
        pool_file_rows=None if pool_rows is None else pool_rows[to_label].tolist(),
        file_rows=None if origin.rows is None else origin.rows[to_relabel].tolist(),
        precautions=(*unlike, *diagnosis.precautions),
        notes=worded((*unlike, *diagnosis.notes, *notes, *(unlabelled.notes if unlabelled else ())))["notes"],
        run=study.record(model, budget=budget),
    )


def _check_costs(costs: Any, columns: Sequence[str], budget: int, notes: list[str]) -> dict[str, float] | None:
    """A price for one label, one relabel, and each whole column."""
    if costs is None or (isinstance(costs, Mapping) and not costs):
        return None
    if not isinstance(costs, Mapping):
        raise InputError(f"costs must map names to prices, as {{'label': 2, 'relabel': 1}} does; got {costs!r}.")
    if clashing := [name for name in columns if name in ("label", "relabel")]:
        raise InputError(f"costs cannot tell the column {clashing[0]!r} from the price of a label. Rename the column.")
    for name, price in costs.items():
        if str(name) not in (known := ["label", "relabel", *columns]):
            raise unknown_name("cost", str(name), known)
        if not isinstance(price, Real) or isinstance(price, bool) or not 0 <= float(price) < math.inf:
            raise InputError(f"The cost of {name!r} must be a number, zero or more; got {price!r}.")
    given = {str(name): float(price) for name, price in costs.items()}
    label = given.get("label", given.get("relabel", 1.0))
    if not given.keys() & {"label", "relabel"}:
        notes.append("costs has no price for a label, so that was taken to be 1.")
    if unpriced := [repr(name) for name in columns if name not in given]:
        notes.append(f"costs has no price for {listing(unpriced)}, so that was taken to be that of all the new labels.")
    return {"label": label, "relabel": label} | dict.fromkeys(columns, label * budget) | given
