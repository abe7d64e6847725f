"""The libraries that keep a user's experiments: MLflow's runs and Optuna's studies."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from whyerr._core.errors import InputError
from whyerr._libraries.adapter import Adapter, SearchTrial

LOSSES_KEY = "row_losses"


class MLflow(Adapter):
    """Its autolog would record every refit as a run of the user's."""

    package = "mlflow"
    # A model may inherit from its PythonModel and from a library that says more.
    is_foundation = True

    def pause_recording(self) -> AbstractContextManager[Any]:
        from mlflow.utils.autologging_utils import _AUTOLOGGING_GLOBALLY_DISABLED, disable_autologging

        # Leaving the block enables it, whatever it was before.
        return nullcontext() if _AUTOLOGGING_GLOBALLY_DISABLED else disable_autologging()


class Optuna(Adapter):
    package = "optuna"

    def trials(self, study: Any) -> list[SearchTrial] | None:
        if not hasattr(study, "directions"):
            return None
        sign = 1 if study.directions[0].name == "MINIMIZE" else -1
        trials = []
        for trial in study.get_trials(deepcopy=False):
            name = ", ".join(f"{key}={_shown(value)}" for key, value in trial.params.items())
            if trial.state.name != "COMPLETE" or _breaks_a_constraint(trial):
                trials.append(SearchTrial(name, None, None))
            elif LOSSES_KEY in trial.user_attrs:
                cost = sign * trial.value if len(study.directions) == 1 else None
                trials.append(SearchTrial(name, trial.user_attrs[LOSSES_KEY], cost))
            else:
                raise InputError(
                    f"Trial {trial.number} holds no loss for each row, and its score alone cannot show how much is "
                    f'luck. In the objective, call trial.set_user_attr("{LOSSES_KEY}", losses.tolist()).'
                )
        return trials


def _breaks_a_constraint(trial: Any) -> bool:
    if hasattr(trial, "constraints"):
        return not all(value <= 0 for value in trial.constraints.values())
    # Before version 5, only a sampler recorded them.
    return not all(value <= 0 for value in trial.system_attrs.get("constraints") or ())


def _shown(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else repr(value)
