"""The refit engine: every fit of a model goes through it."""

# ruff: noqa: F401
from whyerr._engine.data import Dataset, prepare
from whyerr._engine.engine import Engine
from whyerr._engine.fit.cautions import pin_size_dependent_settings
from whyerr._engine.fit.models import check_model, check_output, model_role
from whyerr._engine.fit.shortcuts import can_stage
from whyerr._engine.fit.training import absorb_fit_params
from whyerr._engine.isolation import one_thread
from whyerr._engine.tasks import Fit, Job, Key, Output, Schedule, Split, Task
