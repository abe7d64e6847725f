"""The refit engine: every fit of a model goes through it."""

from whyerr._engine.data import Dataset, prepare
from whyerr._engine.engine import Engine
from whyerr._engine.fit.cautions import fewest_useful_rows, pin_size_dependent_settings
from whyerr._engine.fit.metadata import absorb_fit_params
from whyerr._engine.fit.models import check_model, check_output, model_role
from whyerr._engine.fit.shortcuts import can_stage
from whyerr._engine.isolation import one_thread
from whyerr._engine.tasks import Fit, Job, Key, Output, Schedule, Source, Split, Task

__all__ = [
    "Dataset",
    "Engine",
    "Fit",
    "Job",
    "Key",
    "Output",
    "Schedule",
    "Source",
    "Split",
    "Task",
    "absorb_fit_params",
    "can_stage",
    "check_model",
    "check_output",
    "fewest_useful_rows",
    "model_role",
    "one_thread",
    "pin_size_dependent_settings",
    "prepare",
]
